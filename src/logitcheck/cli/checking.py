"""The commands that drive ports: run, fuzz and serve."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from logitcheck.host.errors import CannotCheck
from logitcheck.host.files import append_text, locked, read_text, write_text
from logitcheck.host.folders import VECTORS
from logitcheck.model.operations import REDUCTIONS
from logitcheck.model.precision import DTYPE_NAMES, GRADES
from logitcheck.model.runs import FOR_ATTENTION, FOR_FUNCTIONS, FOR_LOGITS, NEEDS, Run, flag_of
from logitcheck.reports.text import inert, printable

from . import options
from .options import INPUT, INPUT_FILE, OUTPUT, together

if TYPE_CHECKING:
    from logitcheck.checks.sending import Watching
    from logitcheck.harness.ports import Port
    from logitcheck.verdicts.results import PortResult

_CODE = ".py .so .c .h .cc .cpp .hpp .cu .go .rs .js .mjs .ts .sh .toml".split()  # noqa: SIM905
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
        metavar="TYPE",
        help="--call: numpy, torch, jax, list, or a module:function that converts a NumPy array.",
    ),
    click.option("--rank", type=click.IntRange(1, 4), help="--call: the only rank that it takes."),
    click.option("--axis-arg", metavar="NAME", help="--call: its name for the axis, or none."),
    click.option("--temperature-arg", metavar="NAME", help="--call: its name for T, or none."),
    click.option("--arg", multiple=True, metavar="SETTING=NAME", help="--call: its name for one."),
    click.option("--result-index", type=int, metavar="N", help="--call: which item of its tuple."),
    options.order("--call: its fixed order of steps, or that for --logits"),
    click.option(
        "--per-row", is_flag=True, default=None, help="--call: settings are arrays, by row."
    ),
    click.option(
        "--returns",
        type=click.Choice(["probabilities", "logits"]),
        help="--call: what its filter gives.",
    ),
    click.option("--no-masks", is_flag=True, default=None, help="--call: never pass -inf."),
    click.option("--contiguous", is_flag=True, default=None, help="--call: never pass a view."),
    click.option("--in-place", is_flag=True, default=None, help="--call: it may change its input."),
    click.option("--device", metavar="NAME", help="--call: where arrays go, such as cuda."),
    click.option(
        "--reduction", type=click.Choice(REDUCTIONS), help="--call: its loss's fixed one."
    ),
    click.option("--ignore-index", type=int, metavar="N", help="A target to ignore, such as -100."),
    click.option(
        "--no-gradient", is_flag=True, default=None, help="--call: leave its gradient out."
    ),
    click.option(
        "--attention",
        type=click.Choice(["bhsd", "bshd"]),
        help="--call: it takes q, k and v, by batch, head, sequence and dimension in this order.",
    ),
    click.option(
        "--mask",
        type=click.Choice(["keep", "drop", "add"]),
        help="--attention: its mask is true where a key is kept, or dropped; or is added.",
    ),
    click.option(
        "--queries",
        type=click.Choice(["square", "causal", "one"]),
        help="--attention: it needs a query for each key, is always causal, or takes one query.",
    ),
    click.option(
        "--head-dim", type=click.IntRange(1, 1024), help="--attention: one that it takes."
    ),
)
_judging = together(
    click.option(
        "--grade",
        type=click.Choice(GRADES),
        help="Default: port.toml's; else accurate for --logits, and stable for the vectors.",
    ),
    click.option("--result-dtype", type=click.Choice(DTYPE_NAMES), help="Hold results to this."),
    click.option(
        "--rtol", type=float, callback=options.tolerance, help="Widen each bound by this share."
    ),
    click.option(
        "--atol", type=float, callback=options.tolerance, help="Widen each bound by this much."
    ),
    click.option(
        "--require",
        type=click.Choice(NEEDS),
        metavar="OP|DTYPE|FEATURE",
        multiple=True,
        help="Exit 2 unless the port supports this.",
    ),
    click.option(
        "--timeout",
        default=Run.timeout,
        callback=options.positive,
        metavar="SECONDS",
        show_default=True,
        help="For one reply.",
    ),
    click.option(
        "-x", "--exit-first", is_flag=True, default=None, help="Stop at the first failure."
    ),
    click.option("--max-length", type=click.IntRange(1), help="The longest row that it takes."),
    click.option("--multiple-of", type=click.IntRange(1), help="Pad rows to a multiple of this."),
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


def _run_of(given: dict[str, Any]) -> Run:
    for names, needed in (
        (FOR_FUNCTIONS, "call"),
        (FOR_LOGITS, "logits"),
        (FOR_ATTENTION, "attention"),
    ):
        if (stray := [n for n in names if given.get(n) not in (None, ())]) and not given[needed]:
            raise click.UsageError(f"{flag_of(stray[0])} goes with --{needed}")
    for name in ("ignore_index", "order"):
        if given[name] is not None and not (given["call"] or given.get("logits")):
            raise click.UsageError(f"{flag_of(name)} goes with --call or --logits")
    return Run(**{n: value for n, value in given.items() if hasattr(Run, n) and value is not None})


def _ports(given: dict[str, Any], run: Run) -> "list[Port]":
    from logitcheck.harness import ports

    # With one function, one --op says what it computes. Otherwise --op only selects.
    run = run if len(given["call"]) == 1 else replace(run, op=())
    found = [*map(ports.named, given["names"]), *map(ports.command, given["cmd"])]
    found += [ports.function(target, run) for target in given["call"]]
    return found or list(map(ports.bundled, ports.BUNDLED_PORTS))


@contextmanager
def _watching(cases: int, given: dict[str, Any]) -> "Iterator[Watching]":
    from logitcheck.checks.sending import Watching

    def show(line: str) -> None:
        past_the_bar = "\n" if sys.stderr.isatty() else ""
        click.echo(past_the_bar + inert(f"logitcheck: {printable(line)}"), err=True)

    if not sys.stderr.isatty():
        yield Watching(show=show, plot=bool(given["html"]))
        return
    lock = threading.Lock()
    steps = max(cases // 500, 1)
    with click.progressbar(
        length=cases, label="cases", file=sys.stderr, update_min_steps=steps
    ) as bar:

        def advance(done: int) -> None:
            with lock:
                bar.update(done)

        yield Watching(advance, show, bool(given["html"]))
        bar.update(cases)


def _protect(given: dict[str, Any], run: Run, ports: "list[Port]", updated: Path | None) -> None:
    """No output may be an input. `updated` is the one that is read, added to and written back."""
    from logitcheck.vectors.vectorfile import find

    outputs = [given[name] for name in (*_REPORTS, "summary")]
    inputs: list[Any] = [
        run.logits,
        run.targets,
        run.history,
        *find([VECTORS, *map(Path, run.vectors)]),
    ]
    inputs += [VECTORS / "SHA256SUMS", *(file for port in ports for file in port.files())]
    # What a port imports or includes is not known, so no code is written over.
    inputs += [f for f in (*outputs, updated) if f and f.suffix in _CODE and f.exists()]
    options.refuse_overwriting([*outputs, updated], inputs)
    options.refuse_overwriting(outputs, [run.known_failures])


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
            append_text(given["summary"], markdown.report(results))
    sys.exit(exit_status(results))


@click.command()
@_naming
@options.select
@click.option("--vectors", type=INPUT, multiple=True, help="Vectors in place of the bundled ones.")
@click.option("--logits", type=INPUT_FILE, help="Your own rows: .npy .npz .safetensors .json .csv")
@options.key
@options.columns
@click.option(
    "--temperature", type=float, callback=options.tolerance, help="--logits: T; 0 is greedy."
)
@options.chain
@click.option(
    "--draws", type=click.IntRange(1, 10**7), help="--logits: for each row. Default: 100."
)
@click.option("--targets", "--target", metavar="FILE|INDEX", help="--logits: for cross_entropy.")
@click.option("--known-failures", type=INPUT_FILE, help="Cases that are expected to fail.")
@click.option("--write-known-failures", type=OUTPUT, help="Bring such a file up to date.")
@_judging
@_calling
def run(**given: Any) -> None:
    """Check ports against the vectors, or against your own logits.

    A PORT is python, typescript, go, cpp, or a folder with a port.toml. The default is those four.
    """
    from logitcheck.checks.run import check_all
    from logitcheck.checks.sources import source_of
    from logitcheck.verdicts import known

    run = _run_of(given)
    if run.logits and run.vectors:
        raise click.UsageError("give --logits or --vectors, not both")
    if run.exit_first and given["write_known_failures"]:
        raise click.UsageError("--write-known-failures needs the whole run, so leave -x out")
    ports = _ports(given, run)
    _protect(given, run, ports, given["write_known_failures"])
    source = source_of(run)
    if source.description:
        click.echo(f"read {printable(source.description)}", err=True)
    with _watching(source.count * len(ports), given) as watching:
        results = check_all(ports, run, source, watching)
    if file := given["write_known_failures"]:
        try:
            if any(result.reasons_unchecked() for result in results):
                raise CannotCheck("a port was not checked")
            with locked(file):
                earlier = read_text(file) if file.is_file() else ""
                write_text(file, known.updated(earlier, results, source.ids()))
        except CannotCheck as reason:
            results[0].obstacles.append(f"{file} is left as it was: {reason}")
    _report(results, given)


@click.command()
@_naming
@click.option("--cases", type=click.IntRange(1), default=2000, show_default=True, help="Per port.")
@click.option("--seed", default="0", metavar="N|random", show_default=True, help="Of the cases.")
@click.option("--known-failures", type=INPUT_FILE, help="Excuse the faults of the vectors in it.")
@click.option("--save", type=OUTPUT, help="Add each shrunk failure to this vector file.")
@_judging
@_calling
def fuzz(**given: Any) -> None:
    """Check ports on generated cases, and shrink a failure for each fault."""
    from logitcheck.checks import fuzz as fuzzing
    from logitcheck.checks.run import share_out
    from logitcheck.vectors import building, loading

    if given["seed"] != "random" and not given["seed"].removeprefix("-").isdecimal():
        raise click.UsageError("--seed takes an integer, or the word random")
    seed = int.from_bytes(os.urandom(4)) if given["seed"] == "random" else int(given["seed"])
    if given["save"] and given["save"].exists():
        loading.load([given["save"]])  # refuse a broken file before the search, not after
    run = _run_of(given | {"seed": seed})
    ports = _ports(given, run)
    _protect(given, run, ports, given["save"])
    with _watching(given["cases"] * len(ports), given) as watching:
        found = [fuzzing.fuzz(port, run, watching) for port in ports]
    share_out([result for result, _ in found])
    click.echo(f"seed {seed}")
    try:
        if given["save"] and (failing := [case for _, cases in found for case in cases]):
            building.add(failing, given["save"])
            click.echo(f"saved in {given['save']}; run it with --vectors")
    except CannotCheck as reason:  # what was found must still be shown
        found[0][0].obstacles.append(str(reason))
    _report([result for result, _ in found], given)


@click.command()
@_naming
@_calling
def serve(**given: Any) -> None:
    """Be a port, on stdin and stdout."""
    ports = _ports(given, _run_of(given))
    if len(ports) != 1:
        raise CannotCheck("serve takes one port")
    launch = ports[0].launch(download=not given["no_download"])
    if launch.cwd:
        os.chdir(launch.cwd)
    os.execvpe(launch.argv[0], launch.argv, launch.env or os.environ)
