"""Judge a member on the stored vectors, by the product's own checker, in this process.

The four ports show that the wire carries every vector. Carrying them again for each member
would be half of the tests' time.
"""

import json
from functools import cache

import numpy as np
from running import Ran

from logitcheck.adapters.serving import Refusal
from logitcheck.checks.checker import Checker, conclude
from logitcheck.checks.sources import source_of
from logitcheck.harness import ports
from logitcheck.model.messages import Base64, Reply
from logitcheck.model.runs import Run
from logitcheck.reports import json_report, terminal


class DirectSession:
    problems = ()

    def __init__(self, member):
        self.member, self.hello = member, member.hello()

    def exchange(self, batches):
        return ((case, [self.reply(case.request)]) for case in batches)

    @np.errstate(all="ignore")
    def reply(self, request):
        try:
            result = np.asarray(self.member.answer(request), dtype=np.float64)
        except Refusal as refusal:
            return Reply(0, error=refusal.args[0])
        return Reply(0, result.item() if request.gives_one_number else Base64(result.tobytes()))

    def finish(self):
        pass

    kill = finish


@cache
def vectors():
    return source_of(Run()).batches()


def judged(member, grade="stable"):
    checker = Checker(ports.command("zoo"), Run(grade=grade))
    checker.session, checker.is_running = DirectSession(member()), True
    results = [conclude(checker.check(lambda result: checker.send(vectors(), result)))]
    report = json.loads(json_report.report(results))
    return Ran(report["exit_status"], terminal.report(results), "", report)
