"""`logitcheck run`: every port against the same cases, side by side."""

from collections.abc import Callable, Sequence
from multiprocessing.pool import ThreadPool

from logitcheck.harness.ports import Port
from logitcheck.model.runs import Run
from logitcheck.verdicts.known import is_listed
from logitcheck.verdicts.results import PortResult

from .checker import Checker, conclude
from .sending import Watching
from .sources import Source


def check_all(
    ports: Sequence[Port], run: Run, source: Source, watching: Watching
) -> list[PortResult]:
    def check(port: Port) -> PortResult:
        checker = Checker(port, run, source.longest, watching)
        result = checker.check(
            lambda sender, result: sender.send(
                source.batches(sender.own_ops), result, _watcher(result, run, source, watching)
            )
        )
        return conclude(result, checker.recorder.unmet, source.known, source.unselected())

    if len(ports) == 1:
        return [check(ports[0])]
    with ThreadPool(len(ports)) as pool:  # an executor's threads would hold up Ctrl-C
        results = pool.map(check, ports, chunksize=1)
    share_out(results)
    return results


def _watcher(
    result: PortResult, run: Run, source: Source, watching: Watching
) -> Callable[[], bool]:
    """Shows the first failure that is not a known one, and says whether to stop there."""
    seen, has_failed = 0, False

    def stops() -> bool:
        nonlocal seen, has_failed
        while not has_failed and seen < len(result.failures):
            failure, seen = result.failures[seen], seen + 1
            if has_failed := not is_listed(source.known, result, failure.id):
                watching.show(f"{result.name} has failed {failure.id}: {failure.detail[:200]}")
        return has_failed and run.exit_first

    return stops


def share_out(results: Sequence[PortResult]) -> None:
    """A function has one operation, so several may meet the selectors between them."""
    functions = [each for each in results if each.called and not each.obstacles]
    unmet = set.intersection(*(set(each.unmet) for each in functions)) if functions else set()
    for result in functions:
        own = ("--dtype", "--require")
        result.unmet = [each for each in result.unmet if each in unmet or each.startswith(own)]
