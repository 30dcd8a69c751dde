"""Judge a member on the stored vectors, by the product's own checker, in this process.

The four ports show that the wire carries every vector. Carrying them again for each member
would be half of the tests' time.
"""

import json
from functools import cache

import numpy as np
from running import Ran

from logitcheck.adapters.serving import reply
from logitcheck.checks import fuzz
from logitcheck.checks.checker import Checker, conclude
from logitcheck.checks.local import LocalSession
from logitcheck.checks.sources import source_of
from logitcheck.harness import ports
from logitcheck.model.messages import Reply
from logitcheck.model.operations import BASIC_OPS, LOSS_SETTINGS
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.runs import Run
from logitcheck.reports import json_report, terminal
from logitcheck.vectors.generating import Generator

from .chains import Chain
from .textbook import CHAIN
from .training import Training


class DirectSession(LocalSession):
    def __init__(self, member):
        self.member, self.hello, self.problems, self.calling = member, member.hello(), [], None

    def exchange(self, cases):
        answer = np.errstate(all="ignore")(self.member.answer)
        for case in cases:
            yield case, [Reply(0, **reply(answer, case.request_at(0), packed=True))]


@cache
def every_vector():
    return source_of(Run()).batches()


@cache
def vectors_of(ops, dtypes):
    return [c for c in every_vector() if c.request.op in ops and c.request.dtype.name in dtypes]


def vectors(member, run):
    """Those of its operations and dtypes. For a training or a chain member, those that `Textbook` leaves."""
    cases = vectors_of(tuple(run.op or member.ops), tuple(run.dtype or member.dtypes))
    if issubclass(member, Training):
        cases = (
            c
            for c in cases
            if c.request.op not in BASIC_OPS or c.request.settings.keys() & LOSS_SETTINGS
        )
    if issubclass(member, Chain):
        cases = (case for case in cases if any(map(case.request.is_on, CHAIN)))
    return list(cases)


def fuzzed(count, ops, features, order):
    """That many cases that are sent at `stable`."""
    scenes, cases = fuzz.Scenes(Generator(0, DTYPE_NAMES, features, order), list(ops), 1), []
    while len(cases) < count:
        new = (each for each in scenes.round(count) if not each.strict_only)
        cases += (each for each in new if "validation" in features or not each.error)
    return cases[:count]


def judged(member, grade="stable", cases=None, causes=True, **options):
    run = Run(grade=grade, **options)
    cases, checker = (
        cases or vectors(member, run),
        Checker(ports.command("zoo"), run, 0),
    )
    checker.open = lambda: DirectSession(member())
    result = checker.check(lambda sender, result: sender.send(cases, result))
    results = [conclude(result, (), has_causes=not causes)]
    report = json.loads(json_report.report(results))
    return Ran(report["exit_status"], terminal.report(results), "", report)


def fails_by_a_value(member, op, dtype):
    """Whether it fails a vector at its grade, other than by a broken reply. Stops at the first."""
    run = Run(grade=member.grade, op=(op,), dtype=(dtype,))
    checker = Checker(ports.command("zoo"), run, 0)
    checker.open = lambda: DirectSession(member())
    result = checker.check(
        lambda sender, result: sender.send(vectors(member, run), result, lambda: result.failures)
    )
    return bool(result.failures) and not result.failures[0].clauses[0].startswith("WIRE")
