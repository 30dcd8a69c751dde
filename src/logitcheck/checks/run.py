"""`logitcheck run`: every port against the same cases, side by side."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

from logitcheck.harness.ports import Port
from logitcheck.problems import CannotCheck
from logitcheck.verdicts import known
from logitcheck.verdicts.results import PortResult

from .checker import Checker, Options, blank_result, conclude
from .sources import Source

Done = TypeVar("Done")


def run(
    ports: Sequence[Port],
    source: Source,
    options: Options,
    listed: Sequence[known.Known] = (),
    advance: Callable[[int], None] = lambda cases: None,
) -> list[PortResult]:
    def check(port: Port) -> PortResult:
        result = blank_result(port, options, "run", source.arguments)
        try:
            checker = Checker(port, options)
        except CannotCheck as reason:
            result.obstacles.append(str(reason))
            return result
        result.name = checker.name
        try:
            checker.run(source.batches(), result, advance)
            checker.session.finish()
        finally:
            checker.session.kill()
        result.problems += checker.session.problems
        conclude(result)
        known.apply(listed, result, source.unselected())
        return result

    if len(ports) == 1:
        return [check(ports[0])]
    return [future.result() for future in [_started(check, port) for port in ports]]


def _started(work: Callable[[Port], Done], port: Port) -> Future[Done]:
    """On a daemon thread: an executor's threads would hold up the exit after Ctrl-C."""
    future: Future[Done] = Future()

    def attempt() -> None:
        try:
            future.set_result(work(port))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=attempt, daemon=True).start()
    return future
