"""`logitcheck run`: every port against the same cases, side by side."""

from collections.abc import Sequence
from multiprocessing.pool import ThreadPool

from logitcheck.harness.ports import Port
from logitcheck.model.runs import Run
from logitcheck.verdicts.results import PortResult

from .checker import Checker, Watching, conclude
from .sources import Source


def check_all(
    ports: Sequence[Port], run: Run, source: Source, watching: Watching
) -> list[PortResult]:
    def check(port: Port) -> PortResult:
        checker = Checker(port, run, watching)
        result = checker.check(lambda result: checker.send(source.batches(), result))
        return conclude(result, source.known, source.unselected())

    if len(ports) == 1:
        return [check(ports[0])]
    with ThreadPool(len(ports)) as pool:  # an executor's threads would hold up Ctrl-C
        return pool.map(check, ports, chunksize=1)
