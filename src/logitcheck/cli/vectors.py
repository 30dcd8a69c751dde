"""`logitcheck vectors`."""

from pathlib import Path
from typing import Any

import click

from logitcheck.host.errors import CannotCheck
from logitcheck.host.files import read_text
from logitcheck.host.folders import VECTORS
from logitcheck.model.operations import OPS, REDUCTIONS
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.runs import Run

from . import options
from .options import INPUT, OUTPUT

_FOLDER = click.Path(file_okay=False, path_type=Path)


@click.group()
def vectors() -> None:
    """Validate, build, export or add vectors."""


@vectors.command()
@click.argument("paths", type=INPUT, nargs=-1)
@click.option("--vectors", "more", type=INPUT, multiple=True, help="The same as a PATH.")
@click.option("--changed", is_flag=True, help="Prove only the files that have not passed before.")
def validate(paths: tuple[str, ...], more: tuple[str, ...], changed: bool) -> None:
    """Check the schema, the ids, the clause links and every stored value.

    PATHS are files or folders. The default is the bundled vectors.
    """
    from logitcheck.vectors import proofs, validation, vectorfile

    places = list(map(Path, paths + more)) or [VECTORS]
    files = vectorfile.find(places)
    # A suite from an earlier release rightly lacks the clauses that came later.
    sums = (file for path in places if (file := path / vectorfile.DIGESTS).is_file())
    whole = any(each.read_bytes() == (VECTORS / vectorfile.DIGESTS).read_bytes() for each in sums)
    texts = {file: read_text(file) for file in files}
    proofs.require_proved(texts, afresh=not changed)
    count = validation.count_of_suite(texts, whole_spec=whole)
    click.echo(f"{count:,} cases in {len(files):,} files are valid")


@vectors.command()
@click.argument("folder", type=_FOLDER, default=VECTORS)
def build(folder: Path) -> None:
    """Generate the suite with Arb, into FOLDER or over the bundled vectors."""
    from logitcheck.vectors import building

    click.echo(f"wrote {building.build(folder):,} cases to {folder}")


@vectors.command()
@click.argument("folder", type=_FOLDER)
@click.option("--vectors", type=INPUT, multiple=True, help="In place of the bundled ones.")
@options.ops
@options.dtypes
@options.select
def export(folder: Path, **selectors: Any) -> None:
    """Write the vectors with long rows in full, for use with no Python."""
    from logitcheck.checks.sources import source_of
    from logitcheck.model.cases import Stored
    from logitcheck.vectors import building

    cases = [each for each in source_of(Run(**selectors)).batches() if isinstance(each, Stored)]
    if not cases:
        raise CannotCheck("the selectors match no case")
    building.export(cases, folder)
    click.echo(f"wrote {len(cases):,} cases to {folder}")


@vectors.command(context_settings=options.NEGATIVE_NUMBERS)
@click.argument("file", type=OUTPUT)
@click.argument("logits", nargs=-1, required=True)
@click.option(
    "--op",
    type=click.Choice(OPS),
    metavar="OP",
    default="softmax",
    help="As for run. Default: softmax.",
)
@click.option("--dtype", type=click.Choice(DTYPE_NAMES), default="float64", show_default=True)
@click.option("--temperature", type=float, default=1.0, show_default=True)
@click.option("--target", type=int, help="For cross_entropy.")
@click.option("--probabilities", metavar="NUMBERS", help="For soft labels: one for each logit.")
@click.option("--upstream", metavar="NUMBERS", help="For a gradient: as many as the result has.")
@click.option("--weight", metavar="NUMBERS", help="For a loss: one for each logit.")
@click.option("--ignore-index", type=int, help="For a loss, as are the next four.")
@click.option("--label-smoothing", type=float)
@click.option("--reduction", type=click.Choice(REDUCTIONS))
@click.option("--z-loss", type=float)
@click.option("--softcap", type=float)
@options.chain
@options.order("The order of the steps")
@click.option("--uniforms", metavar="NUMBERS", help="For sample: a variate for each draw.")
@click.option("--draws", type=click.IntRange(1, 10**7), help="For sample. Default: 10000.")
@click.option("--row", type=click.IntRange(0), help="Which row, if LOGITS is a file of several.")
@options.key
@options.columns
@click.option("--name", help="The id's third part. Default: a hash of the input.")
@click.option("--note", default="A case added by a user.", help="What a failure would mean.")
def add(file: Path, logits: tuple[str, ...], note: str, **settings: Any) -> None:
    """Add a case to the vector file FILE, with its true result and intervals.

    LOGITS are numbers, or a file that `run --logits` reads. They are rounded to the dtype, and
    -inf is a mask.
    """
    from logitcheck.inputs import chain
    from logitcheck.vectors import building

    from .lab import one_row

    if file.suffix != ".json":
        raise click.UsageError(f"the vector file comes first, ending in .json, not {file}")
    row, key, columns, name = map(settings.pop, ("row", "key", "columns", "name"))
    for each in ("probabilities", "upstream", "weight", "uniforms"):
        settings[each] = (settings[each] and options.numbers([settings[each]])) or None
    for each, read in (("logit_bias", chain.read_bias), ("history", chain.read_history)):
        settings[each] = settings[each] and read(settings[each])
    if row is not None and (lines := settings["history"]) and isinstance(lines[0], list):
        settings["history"] = lines[row : row + 1]
    given = chain.by_row({name: value for name, value in settings.items() if value is not None}, 1)
    settings = given | given.pop("per_row", [{}])[0]
    case = building.user_case(one_row(logits, row, key, columns), settings, name, note)
    building.add([case], file)
    click.echo(f"added {case.id} to {file}" + (f"; it expects {case.error}" if case.error else ""))
