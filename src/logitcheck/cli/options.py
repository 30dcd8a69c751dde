"""Options and argument types that several commands share."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import click

from logitcheck.model.operations import ENGINE_ORDERS, OPS, STEPS, is_order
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
    spaced = " ".join(words).translate(str.maketrans(",;[]−", "    -"))
    values = []
    for word in spaced.split():
        try:
            values.append(float(word))
        except ValueError:
            kind = "an option" if word.startswith("--") else "a number or a file"
            raise click.UsageError(f"{word!r} is not {kind}") from None
    if any("," in word.strip(",[]") for word in words) and len(words) > 1 and "." not in spaced:
        raise click.UsageError("a comma inside a number is ambiguous; write a decimal point")
    return values


def positive(context: click.Context, parameter: click.Parameter, value: float | None) -> Any:
    if value is not None and not 0 < value < math.inf:
        raise click.BadParameter("must be finite and above 0")
    return value


def _order(context: click.Context, parameter: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    order = ENGINE_ORDERS.get(text.lower()) or tuple(text.replace(",", " ").split())
    if not is_order(order):
        raise click.BadParameter(
            f"give one of {', '.join(ENGINE_ORDERS)}, or each of {','.join(STEPS)} once"
        )
    return order


def order(meaning: str) -> Callable[[Command], Command]:
    text = f"{meaning}: an engine's name, or the four steps with commas."
    return click.option("--order", callback=_order, metavar="STEPS", help=text)


filters = together(
    click.option("--top-k", type=int, help="Keep the k largest logits; 0 is off."),
    click.option("--top-p", type=float, help="Keep the shortest run that reaches this mass."),
    click.option("--min-p", type=float, help="Keep what is this probable relative to the best."),
    order("The order of the filters"),
)
no_download = click.option(
    "--no-download", is_flag=True, help="Never install a toolchain; or LOGITCHECK_NO_DOWNLOAD=1."
)
ops = click.option("--op", type=click.Choice(OPS), multiple=True, help="Only this operation.")
dtypes = click.option(
    "--dtype", type=click.Choice(DTYPE_NAMES), multiple=True, help="Only this dtype."
)
select = click.option("--select", multiple=True, metavar="GLOB", help="Only these; * crosses /.")


def refuse_overwriting(outputs: Sequence[Path | None], inputs: Sequence[str | Path | None]) -> None:
    taken = {Path(path).resolve() for path in inputs if path}
    for path in filter(None, outputs):
        if path.resolve() in taken:
            raise click.UsageError(f"{path} is named twice, and writing it would lose the other")
        if path.is_file() or not path.exists():
            taken.add(path.resolve())
