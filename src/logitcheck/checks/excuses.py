"""Which fuzzed failures a known-failures file excuses. They have no id that it could list."""

from dataclasses import replace

from logitcheck.causes.choosing import predicting
from logitcheck.model.runs import Run
from logitcheck.verdicts.results import Failure, PortResult

from .checker import conclude
from .sending import Sender
from .sources import source_of

_READ_OFF_THE_REPLY = ("error", "undefined")  # kinds of failure that need no simulation


class Excuses:
    """Runs the vectors, to learn the faults behind those that are listed."""

    def __init__(self, sender: Sender, run: Run, result: PortResult) -> None:
        source = source_of(replace(run, cases=None))
        stored = PortResult(result.name, result.standard, result.replay)
        sender.send(source.batches(sender.own_ops), stored)
        conclude(stored, (), source.known, source.unselected())
        result.faults, result.problems = stored.faults, stored.problems
        if unlisted := [each for each in stored.failures if not each.known]:
            result.problems.append(
                f"{run.known_failures} does not list {len(unlisted):,} of the vectors that fail, "
                f"such as {unlisted[0].id}. `logitcheck run` shows them."
            )
        new = {each.cause for each in unlisted if each.is_predicted}
        self._faults = [guess for guess in stored.faults if guess.fault.cause not in new]
        self._breaches = {
            (each.kind, clause)
            for each in stored.failures
            if each.known and each.kind in _READ_OFF_THE_REPLY
            for clause in each.clauses
        }

    def apply(self, failures: list[Failure]) -> None:
        for failure in failures:
            guess = predicting(failure, self._faults)
            if guess or (failure.kind, failure.clauses[0]) in self._breaches:
                failure.known = True
                failure.seen = failure.request = failure.block = None

    def unblame(self, failures: list[Failure]) -> None:
        """These were not excused, so a known fault is not their cause."""
        for failure in failures:
            if any(failure.cause == guess.fault.cause for guess in self._faults):
                failure.cause, failure.is_predicted = None, False
