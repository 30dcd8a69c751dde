"""`logitcheck explain` and `logitcheck diagnose`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from logitcheck.host.errors import CannotCheck
from logitcheck.host.files import write_text
from logitcheck.model.operations import FILTERS
from logitcheck.reports.text import printable

from . import options
from .options import INPUT_FILE, OUTPUT

if TYPE_CHECKING:
    from logitcheck.model.arrays import Floats


def one_row(
    words: tuple[str, ...], row: int | None, key: str | None, columns: str | None
) -> "Floats":
    """Numbers from the command line, or a row of the one file named there."""
    import numpy as np

    if len(words) == 1 and os.path.isfile(words[0]):
        from logitcheck.inputs.tables import read_row

        source, logits = read_row(Path(words[0]), row, key, columns)
        click.echo(f"read {printable(source)}: a row of {len(logits):,} logits", err=True)
        return logits
    if row is not None or key or columns:
        raise click.UsageError("--row, --key and --columns go with a file")
    return np.array(options.numbers(words))


@click.command(context_settings=options.NEGATIVE_NUMBERS)
@click.argument("words", metavar="LOGITS...", nargs=-1)
@click.option("--logits", "file", type=INPUT_FILE, help="The same as a file in place of LOGITS.")
@click.option("--row", type=click.IntRange(0), help="Which row of a file that has several.")
@options.key
@options.columns
@click.option(
    "--temperature", "-T", type=float, multiple=True, help="Repeat it to compare. Default: 1."
)
@click.option("--target", type=int, help="Show the loss for this candidate, counted from 0.")
@options.filters
@click.option("--html", type=OUTPUT, help="Write a self-contained temperature lab.")
@options.no_download
def explain(words: tuple[str, ...], file: str | None, **given: Any) -> None:
    """Work a softmax through, step by step.

    LOGITS are numbers, or a file that `run --logits` reads. -inf is a mask.
    """
    from logitcheck.lab.explain import explain as explained
    from logitcheck.lab.settings import Settings
    from logitcheck.reference import LogitError

    if bool(words) == bool(file):
        raise click.UsageError("give logits or one file, as in: logitcheck explain 2.4 1.1 0.2")
    words = words or (str(file),)
    options.refuse_overwriting([given["html"]], words[:1])
    logits = one_row(words, given["row"], given["key"], given["columns"])
    filters = {k: given[k] for k in FILTERS if given[k] is not None}
    each = [Settings(t, **filters) for t in given["temperature"] or [1.0]]
    try:
        click.echo(explained(logits, each, given["target"]))
    except LogitError as error:
        raise CannotCheck(f"{error} ({error.code})") from None
    if given["html"]:
        from logitcheck.lab.page import lab

        page = lab(logits, each, given["target"], download=not given["no_download"])
        write_text(given["html"], page)


@click.command()
@click.argument("before", type=INPUT_FILE)
@click.argument("after", type=INPUT_FILE)
@click.option(
    "--before-request", type=INPUT_FILE, help="Its request body, or a generation_config.json."
)
@click.option("--after-request", type=INPUT_FILE, help="The same. Default: as the other.")
@options.key
@options.columns
@click.option("--json", type=OUTPUT, help="Write the causes and their figures as JSON.")
def diagnose(before: str, after: str, json: Path | None, **given: Any) -> None:
    """Find why the output for one prompt changed.

    BEFORE and AFTER are each a saved response with top log-probabilities, from the OpenAI chat or
    completions API, llama-server or Ollama; or a capture, which is a JSON object with `logits`
    and the sampler's settings.
    """
    from logitcheck.lab import telling
    from logitcheck.lab.sides import diagnosed

    requests = [given[name] and Path(given[name]) for name in ("before_request", "after_request")]
    diagnosis, files = diagnosed(
        [Path(before), Path(after)], requests, given["key"], given["columns"]
    )
    options.refuse_overwriting([json], [*files, *requests])
    click.echo(telling.as_text(diagnosis))
    if json:
        write_text(json, telling.as_json(diagnosis))
