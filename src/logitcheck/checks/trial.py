"""Try a function on plain rows, and keep what that has shown of how to call it."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from logitcheck.model.arrays import Floats, expand
from logitcheck.model.cases import Batch, Expect, Stored
from logitcheck.model.messages import (
    DECLINED,
    HISTORIES,
    MISSHAPEN,
    RAISED,
    VARIATES,
    Calling,
    Reply,
    is_typo,
)
from logitcheck.model.operations import OPERATIONS
from logitcheck.model.precision import Standard
from logitcheck.model.requests import Request
from logitcheck.model.runs import Run
from logitcheck.truth.cases import solved
from logitcheck.verdicts.judge import judge

from .local import Talk


@dataclass(frozen=True)
class Doubt:
    reason: str  # a line, and then the evidence
    options: dict[str, Any]  # that settle it
    touches: Callable[[Batch], object] = lambda batch: True  # whether it matters for these cases


class Outcome(NamedTuple):
    kind: Literal["right", "wrong", "broke", "refused", "declined"]
    evidence: str = ""
    answer: Any = None

    @property
    def numbers(self) -> Floats:
        """Empty unless the answer is taken as right."""
        packed = self.answer and getattr(self.answer.result, "base64", None)
        return (
            np.frombuffer(packed) if packed else expand(self.answer.result if self.answer else [])
        )

    @property
    def answered(self) -> bool:
        return self.kind in ("right", "wrong", "broke")

    @property
    def may_be_meant(self) -> bool:
        return self.kind == "refused" and not is_typo(self.evidence)


class Trial:
    def __init__(self, session: Talk, run: Run) -> None:
        assert session.hello.signature
        self.session, self.run, self.signature = session, run, session.hello.signature
        self.operation = OPERATIONS[session.hello.ops[0]]
        self.assumed: dict[str, Any] = {}
        self.ranks: tuple[int, ...] = ()
        self.stacked, self.dtype, self.length = False, "", 0
        self.no_cap: tuple[float | None, ...] = ()
        self.history, self.uniforms = (*self.signature.histories, HISTORIES[0])[0], VARIATES[0]
        self.is_greedy = False  # whether it answers T = 0 as it should
        self.doubts: list[Doubt] = []
        self.gradient = ""  # why it is not checked, if the function has one in the spec

    def calling(self, ranks: tuple[int, ...]) -> Calling:
        return Calling(self.assumed, ranks, self.stacked, self.no_cap, self.history, self.uniforms)

    def doubt(self, what: str, why: Outcome, touches: Any = None, **options: Any) -> None:
        self.assumed |= options
        self.doubts.append(Doubt(f"{what}\n{why.evidence}", options, touches or Doubt.touches))

    def ask(
        self, rank: int = 0, layout: str = "", *, judged: bool = False, **changes: Any
    ) -> Outcome:
        """Call it on a plain case. A change is to `dtype`, `length`, `op` or a setting."""
        request = self.plain(rank or self.ranks[0], **changes)
        case = Stored(id="", clauses=(), note="", layout=layout, request=request, expect=Expect())
        self.session.calling = self.calling((rank,) if rank else self.ranks)
        ((_, answers),) = self.session.exchange([case])
        if not answers or not isinstance(reply := answers[0], Reply):
            return Outcome("broke", getattr(answers and answers[0], "detail", ""))
        if reply.error in (RAISED, MISSHAPEN, DECLINED):
            evidence = reply.message or ""
            return Outcome("declined" if reply.error == DECLINED else "refused", evidence)
        if reply.message:  # it changes its input, so the checker will doubt that
            self.assumed["in_place"] = True
        misses = judge(solved("", request, ""), answers, Standard()).misses if judged else {}
        return Outcome("wrong", misses[0].detail) if misses else Outcome("right", answer=reply)

    def plain(
        self, rank: int, dtype: str = "", length: int = 0, op: str = "", **settings: Any
    ) -> Request:
        """Rows that differ from each other, along axes that differ in length."""
        others = () if self.operation.filters else (2, 3, 4)[: rank - 1]
        n, numbers = length or self.length, np.arange(math.prod(others))
        rows = np.full((len(numbers), n), -np.inf if settings.get("masked") else -12.0)
        for place, logit in ((3, 0), (0, 1), (1, 2)):
            rows[numbers, (numbers + place) % n] = logit + numbers % 2 * (place - 1) / 4
        labels, upstream = np.zeros_like(rows), np.where(rows > -np.inf, np.arange(n) % 3 - 0.5, 0)
        for place, share in ((0, 0.75), (1, 0.25)):
            labels[numbers, (numbers + place) % n] += share
        arrays = {"logits": rows, "probabilities": labels, "upstream": upstream}
        for name, each in arrays.items():
            each[:] = settings.pop(name, each)
            arrays[name] = np.moveaxis(each.reshape(*others, n), -1, settings.get("axis", -1))
        usual: dict[str, Any] = {"shape": arrays["logits"].shape, "axis": -1} if others else {}
        usual |= {"target": (numbers % n).reshape(others), "draws": 1 if length else 200}
        usual |= {"reduction": self.assumed.get("reduction", self.run.reduction)}
        usual |= {"softcap": 0 if self.signature.shows_no_cap or self.no_cap else 30}
        # Code for one row raises on index 3 of a matrix of three rows, where 1 would pick a row.
        if "history" in self.signature.parameters:
            usual["history"] = [1 % n, 3 % n, 0, 0]
        if "logit_bias" in settings:
            settings["logit_bias"] = {3 % n: settings["logit_bias"]}
        usual |= {name: each.ravel() for name, each in arrays.items()} | settings
        op, dtype = op or self.operation.name, dtype or self.dtype
        if Request.fitted(op, dtype, **usual | {"upstream": None}).per("upstream") != "candidate":
            usual["upstream"] = None
        return Request.fitted(op, dtype, **usual)

    def settles(
        self, what: str, choices: dict[str, Any], touches: Any = None, **asked: Any
    ) -> None:
        """If the case is not answered rightly, doubt that with the first option that mends it."""
        if (outcome := self.ask(judged=True, **asked)).kind in ("right", "declined"):
            return
        ((name, values),), assumed = choices.items(), self.assumed
        for value in values:
            self.assumed = assumed | {name: value}
            if self.ask(judged=True, **asked).kind == "right":
                self.doubt(what.format(value), outcome, touches, **{name: value})
                return
        self.assumed = assumed
