"""Judge a member on the stored vectors, by the product's own checker, in this process.

The four ports show that the wire carries every vector. Carrying them again for each member
would be half of the tests' time.
"""

import json
from functools import cache

import numpy as np
from running import Ran

from logitcheck.adapters.serving import reply
from logitcheck.checks.checker import Checker, conclude
from logitcheck.checks.local import LocalSession
from logitcheck.checks.sources import source_of
from logitcheck.harness import ports
from logitcheck.model.messages import Reply
from logitcheck.model.runs import Run
from logitcheck.reports import json_report, terminal


class DirectSession(LocalSession):
    def __init__(self, member):
        self.member, self.hello, self.problems, self.calling = member, member.hello(), [], None

    def exchange(self, cases):
        answer = np.errstate(all="ignore")(self.member.answer)
        return ((case, [Reply(0, **reply(answer, case.request, packed=True))]) for case in cases)


@cache
def vectors():
    return source_of(Run()).batches()


def judged(member, grade="stable", **options):
    checker = Checker(ports.command("zoo"), Run(grade=grade, **options), 0)
    checker.open = lambda: DirectSession(member())
    results = [conclude(checker.check(lambda sender, result: sender.send(vectors(), result)), ())]
    report = json.loads(json_report.report(results))
    return Ran(report["exit_status"], terminal.report(results), "", report)
