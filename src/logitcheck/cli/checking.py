"""The commands that drive ports: run, fuzz and serve."""

import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from logitcheck.files import read_text, write_text
from logitcheck.names import BUNDLED_PORTS, DTYPE_NAMES, FEATURES, GRADES, OPS
from logitcheck.problems import CannotCheck
from logitcheck.text import printable

from . import options
from .options import INPUT, INPUT_FILE, OUTPUT, together

if TYPE_CHECKING:
    from logitcheck.checks.checker import Options
    from logitcheck.harness.ports import Port
    from logitcheck.verdicts.results import PortResult

_CALL_OPTIONS = ("array", "rank", "axis_arg", "temperature_arg", "order", "no_masks", "device")
_REPORTS = {"json": "json_report", "junit": "junit", "html": "html"}

_naming = together(
    click.argument("names", metavar="[PORT]...", nargs=-1),
    click.option("--cmd", multiple=True, metavar="COMMAND", help="A program that speaks the wire."),
    click.option("--call", multiple=True, metavar="MODULE:FUNCTION", help="A Python function."),
    options.ops,
    options.dtypes,
    options.no_download,
)
_calling = together(
    click.option(
        "--array",
        type=click.Choice(["numpy", "torch", "jax", "list"]),
        help="--call: what the function takes.",
    ),
    click.option("--rank", type=click.IntRange(1, 2), help="--call: 2 passes a row as (1, n)."),
    click.option("--axis-arg", metavar="NAME", help="--call: its name for the axis, or none."),
    click.option("--temperature-arg", metavar="NAME", help="--call: its name for T, or none."),
    options.order("--call: its fixed order of filters"),
    click.option("--no-masks", is_flag=True, default=None, help="--call: never pass -inf."),
    click.option("--device", metavar="NAME", help="--call: where arrays go, such as cuda."),
)
_judging = together(
    click.option("--grade", type=click.Choice(GRADES), help="Default: port.toml's, or stable."),
    click.option(
        "--require",
        type=click.Choice([*OPS, *DTYPE_NAMES, *FEATURES]),
        metavar="OP|DTYPE|FEATURE",
        multiple=True,
        help="Exit 2 unless the port supports this.",
    ),
    click.option(
        "--timeout",
        default=30.0,
        callback=options.positive,
        metavar="SECONDS",
        show_default=True,
        help="For one reply.",
    ),
    click.option("--json", type=OUTPUT, help="Write a JSON report."),
    click.option("--junit", type=OUTPUT, help="Write JUnit XML."),
    click.option("--html", type=OUTPUT, help="Write a self-contained page."),
    click.option(
        "--summary",
        type=OUTPUT,
        envvar="GITHUB_STEP_SUMMARY",
        show_envvar=True,
        help="Append a Markdown summary.",
    ),
)


def _ports(given: dict[str, Any], default: Sequence[str] = BUNDLED_PORTS) -> "list[Port]":
    from logitcheck.calling import CallOptions, op_in_name
    from logitcheck.harness import ports

    calling = {name: given[name] for name in _CALL_OPTIONS if given[name] is not None}
    if calling and not given["call"]:
        raise click.UsageError(f"--{next(iter(calling)).replace('_', '-')} goes with --call")
    found = [*map(ports.named, given["names"]), *map(ports.command, given["cmd"])]
    for target in given["call"]:
        # One --op says what the function computes. Several only select.
        op = given["ops"][0] if len(given["ops"]) == len(given["call"]) == 1 else None
        op = op if op != op_in_name(target) else None
        found.append(ports.function(target, CallOptions(op, dtypes=given["dtypes"], **calling)))
    return found or [ports.bundled(name) for name in default]


def _options(given: dict[str, Any]) -> "Options":
    from logitcheck.checks.checker import Options

    download, measure = not given["no_download"], bool(given["html"])
    return Options(given["grade"], given["require"], given["timeout"], download, measure)


@contextmanager
def _progress(cases: int) -> Iterator[Callable[[int], None]]:
    if not sys.stderr.isatty():
        yield lambda done: None
        return
    lock = threading.Lock()
    steps = max(cases // 500, 1)
    with click.progressbar(
        length=cases, label="cases", file=sys.stderr, update_min_steps=steps
    ) as bar:

        def advance(done: int) -> None:
            with lock:
                bar.update(done)

        yield advance
        bar.update(cases)


def _report(results: "list[PortResult]", given: dict[str, Any]) -> None:
    from logitcheck.reports import markdown, terminal
    from logitcheck.verdicts.results import exit_status

    try:
        click.echo(terminal.report(results))
    finally:  # a closed pipe must not cost the files
        for option, module in _REPORTS.items():
            if given[option]:
                report = import_module(f"logitcheck.reports.{module}").report
                write_text(given[option], report(results))
        if given["summary"]:
            with given["summary"].open("a", encoding="utf-8") as summary:
                summary.write(markdown.report(results))
    sys.exit(exit_status(results))


@click.command()
@_naming
@options.select
@click.option("--vectors", type=INPUT, multiple=True, help="Vectors in place of the bundled ones.")
@click.option("--logits", type=INPUT_FILE, help="Your own rows: .npy .npz .safetensors .json .csv")
@click.option("--key", metavar="NAME", help="--logits: which array of the file.")
@click.option("--temperature", type=float, callback=options.positive, help="--logits: T.")
@click.option("--targets", "--target", metavar="FILE|INDEX", help="--logits: for cross_entropy.")
@click.option("--known-failures", type=INPUT_FILE, help="Cases that are expected to fail.")
@click.option("--write-known-failures", type=OUTPUT, help="List this run's failures in a file.")
@_judging
@_calling
def run(**given: Any) -> None:
    """Check ports against the vectors, or against your own logits.

    A PORT is python, typescript, go, cpp, or a folder with a port.toml. The default is those four.
    """
    from logitcheck.checks import run as running
    from logitcheck.checks import sources
    from logitcheck.verdicts import known

    own = {name: given[name] for name in ("key", "temperature", "targets")}
    if given["logits"] and given["vectors"]:
        raise click.UsageError("give --logits or --vectors, not both")
    if not given["logits"] and (extra := [name for name in own if own[name] is not None]):
        raise click.UsageError(f"--{extra[0]} goes with --logits")
    listing, reports = given["known_failures"], [given[name] for name in _REPORTS]
    inputs = [given["logits"], given["targets"] and Path(given["targets"]), *given["vectors"]]
    options.refuse_overwriting([*reports, given["write_known_failures"]], inputs)
    options.refuse_overwriting(reports, [listing])

    ports = _ports(given)
    selection = sources.Selection(given["ops"], given["dtypes"], given["globs"])
    if given["logits"]:
        source = sources.logits(given["logits"], selection, **own)
        click.echo(f"read {printable(source.description)}", err=True)
    else:
        source = sources.vectors(given["vectors"], selection)
    listed = known.parse(read_text(listing), str(listing)) if listing else []
    with _progress(source.count * len(ports)) as advance:
        results = running.run(ports, source, _options(given), listed, advance)
    if file := given["write_known_failures"]:
        if any(result.obstacles for result in results):
            click.echo(f"{file} is not written, since a port was not checked", err=True)
        else:
            write_text(file, known.listing(results))
    _report(results, given)


@click.command()
@_naming
@click.option("--cases", type=click.IntRange(1), default=2000, show_default=True, help="Per port.")
@click.option("--seed", default="0", metavar="N|random", show_default=True, help="Of the cases.")
@click.option("--save", type=OUTPUT, help="Add each shrunk failure to this vector file.")
@_judging
@_calling
def fuzz(**given: Any) -> None:
    """Check ports on generated cases, and shrink the first failure of each."""
    from logitcheck.cases import building, vectorfile
    from logitcheck.checks import fuzz as fuzzing
    from logitcheck.checks.sources import Selection

    if given["seed"] != "random" and not given["seed"].removeprefix("-").isdecimal():
        raise click.UsageError("--seed takes an integer, or the word random")
    seed = int.from_bytes(os.urandom(4)) if given["seed"] == "random" else int(given["seed"])
    options.refuse_overwriting([given[name] for name in _REPORTS], [given["save"]])
    if given["save"] and given["save"].exists():
        vectorfile.load([given["save"]])  # refuse a broken file before the search, not after
    ports, selection = _ports(given), Selection(given["ops"], given["dtypes"])
    with _progress(given["cases"] * len(ports)) as advance:
        found = [
            fuzzing.fuzz(port, selection, _options(given), given["cases"], seed, advance)
            for port in ports
        ]
    click.echo(f"seed {seed}")
    if given["save"] and (failing := [case for _, case in found if case]):
        building.add(failing, given["save"])
        click.echo(f"saved in {given['save']}; run it with --vectors")
    _report([result for result, _ in found], given)


@click.command()
@_naming
@_calling
def serve(**given: Any) -> None:
    """Be a port, on stdin and stdout."""
    ports = _ports(given, default=())
    if len(ports) != 1:
        raise CannotCheck("serve takes one port")
    launch = ports[0].launch(download=not given["no_download"])
    if launch.cwd:
        os.chdir(launch.cwd)
    os.execvpe(launch.argv[0], launch.argv, launch.env or os.environ)
