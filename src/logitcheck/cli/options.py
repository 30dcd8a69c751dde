"""Options and argument types that several commands share."""

import math
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from logitcheck.model.operations import ENGINE_ORDERS, OPS, ORDER_RULE, is_order
from logitcheck.model.precision import DTYPE_NAMES

Command = TypeVar("Command", bound=Callable[..., Any])

INPUT = click.Path(exists=True)
INPUT_FILE = click.Path(exists=True, dir_okay=False)
OUTPUT = click.Path(dir_okay=False, writable=True, path_type=Path)
# Lets -1.5 through as an argument. Any other unknown option then fails as a number.
NEGATIVE_NUMBERS = {"ignore_unknown_options": True}


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def numbers(words: Sequence[str]) -> list[float]:
    """As people paste them: with commas, brackets or a typographic minus."""
    text = " ".join(words).replace("−", "-").strip()
    # 1,2,3 is three numbers. In 2,4; 1,1 or 1,000, 1,001 the comma belongs to the number.
    inside = re.search(r"(?<![\d.])\d+,\d", text)
    if (inside and re.search(r"[;\s]", text)) or re.search(r"\d,0\d", text):
        raise click.UsageError(
            "a comma inside a number is ambiguous; write a decimal point, and 1000 for 1,000"
        )
    spaced = text.translate(str.maketrans(",;[]", "    "))
    values = []
    for word in spaced.split():
        try:
            values.append(float(word))
        except ValueError:
            kind = "an option" if word.startswith("--") else "a number or a file"
            raise click.UsageError(f"{word!r} is not {kind}") from None
    return values


def positive(context: click.Context, parameter: click.Parameter, value: float | None) -> Any:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter("must be finite and above 0")
    return value


def tolerance(context: click.Context, parameter: click.Parameter, value: float | None) -> Any:
    return value and positive(context, parameter, value)


def _order(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    order = ENGINE_ORDERS.get(text.lower()) or tuple(text.replace(",", " ").split())
    if not is_order(order):
        raise click.BadParameter(
            f"give one of {', '.join(ENGINE_ORDERS)}; or with commas, {ORDER_RULE}"
        )
    return order


def order(meaning: str) -> Callable[[Command], Command]:
    text = f"{meaning}: an engine's name, or the steps with commas."
    return click.option("--order", callback=_order, metavar="STEPS", help=text)


_cuts = together(
    click.option("--top-k", type=int, help="Keep the k largest logits; 0 is off."),
    click.option("--top-p", type=float, help="Keep the shortest run that reaches this mass."),
    click.option("--min-p", type=float, help="Keep what is this probable relative to the best."),
)
filters = together(_cuts, order("The order of the filters"))
chain = together(
    _cuts,
    click.option("--logit-bias", metavar="INDEX:VALUE,...", help="Add these to the logits."),
    click.option("--history", metavar="INDEXES|FILE", help="What the penalties count."),
    click.option("--repetition-penalty", type=float, help="Divide or multiply those logits by it."),
    click.option("--presence-penalty", type=float, help="Subtract it from each, once."),
    click.option("--frequency-penalty", type=float, help="Subtract it for each occurrence."),
    click.option("--penalty-window", type=int, help="Count only the last so many."),
)
no_download = click.option(
    "--no-download", is_flag=True, help="Never install a toolchain; or LOGITCHECK_NO_DOWNLOAD=1."
)
ops = click.option(
    "--op",
    type=click.Choice(OPS),
    metavar="OP",
    multiple=True,
    help=f"Only this: {', '.join(OPS)}.",
)
dtypes = click.option(
    "--dtype", type=click.Choice(DTYPE_NAMES), multiple=True, help="Only this dtype."
)
select = click.option("--select", multiple=True, metavar="GLOB", help="Only these; * crosses /.")


key = click.option("--key", metavar="NAME", help="Which array of a file holds the logits.")
columns = click.option(
    "--columns", metavar="A,B,C:F", help="The logits' columns in a table: names, or numbers from 1."
)


def refuse_overwriting(outputs: Iterable[Path | None], inputs: Iterable[str | Path | None]) -> None:
    """Links and other spellings of one file count as that file."""
    taken = [Path(path) for path in inputs if path]
    for path in filter(None, outputs):
        if path.exists() and not path.is_file():  # such as /dev/null
            continue
        if any(_is_same(path, other) for other in taken):
            raise click.UsageError(
                f"{path} is named twice: writing it would lose an input or another output"
            )
        taken.append(path)


def _is_same(path: Path, other: Path) -> bool:
    if path.exists():
        return os.path.exists(other) and path.samefile(other)
    return os.path.realpath(path) == os.path.realpath(other)
