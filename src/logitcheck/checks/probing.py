"""Find out how a function can be called, by trying it on plain rows.

Where it refuses a whole kind of input, that may be a fault or may be meant. The run then assumes
the option that would say it is meant, judges the rest, and gives no pass.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np

from logitcheck.host.errors import CannotCheck
from logitcheck.model.arrays import Floats, expand
from logitcheck.model.cases import VIEWS, Batch, Expect, Stored
from logitcheck.model.messages import (
    DECLINED,
    MISSHAPEN,
    NO_GRADIENT,
    ONE_NUMBER,
    RAISED,
    Calling,
    Reply,
    is_typo,
)
from logitcheck.model.operations import GRADIENTS, OPERATIONS
from logitcheck.model.precision import Standard
from logitcheck.model.requests import Request
from logitcheck.model.runs import Run
from logitcheck.truth.cases import solved
from logitcheck.verdicts.judge import judge

from .local import Talk
from .meanings import rivals

_DTYPES = ("float32", "float64", "float16", "bfloat16")  # the likeliest to work first
_LENGTHS = (5, 1024, 128, 16)  # kernels often want a multiple of their block, up to some length
_LOSS = {"ignore_index": -100, "label_smoothing": 0.25, "z_loss": 0.25, "softcap": 30}
_QUERIES: dict[str | None, str] = {
    "square": "it raises unless there are as many queries as keys",
    "one": "it raises on more than one query",
}
_OTHER_LAYOUT = "it is right only with its heads and its sequence the other way round"
_STEPS = {"top_k": 2, "top_p": 0.8, "min_p": 0.25}


@dataclass(frozen=True)
class Doubt:
    reason: str  # a line, and then the evidence
    options: dict[str, Any]  # that settle it
    touches: Callable[[Batch], object] = lambda batch: True  # whether it matters for these cases


class _Outcome(NamedTuple):
    kind: Literal["right", "wrong", "broke", "refused", "declined"]
    evidence: str = ""
    answer: Any = None

    @property
    def answered(self) -> bool:
        return self.kind in ("right", "wrong", "broke")

    @property
    def may_be_meant(self) -> bool:
        return self.kind == "refused" and not is_typo(self.evidence)


class Probing:
    """Leaves `session.calling` set. Raises CannotCheck if no way of calling gets an answer."""

    def __init__(self, session: Talk, run: Run, longest: int) -> None:
        assert session.hello.signature
        self._session, self._run, self._signature = session, run, session.hello.signature
        self._operation = OPERATIONS[session.hello.ops[0]]
        self._assumed: dict[str, Any] = {}
        self._ranks: tuple[int, ...] = ()
        self._stacked, self._dtype, self._length = False, "", 0
        self._no_cap: tuple[float | None, ...] = ()
        self.doubts: list[Doubt] = []
        self.gradient = ""  # why it is not checked, if the function has one in the spec
        if self._first_answer(longest).kind != "broke":  # each further crash would cost a restart
            self._find_no_cap()
            self._find_reduction()
            self._find_attention()
            self._require_the_same_meaning()
            self._find_ranks()
            dtypes = self._find_dtypes()
            self._find_settings(dtypes)
            self._find_lengths(dtypes, longest)
            self._find_gradient(dtypes)
        session.calling = Calling(self._assumed, self._ranks, self._stacked, self._no_cap)

    def _doubt(self, what: str, why: _Outcome, touches: Any = None, **options: Any) -> None:
        self._assumed |= options
        self.doubts.append(Doubt(f"{what}\n{why.evidence}", options, touches or Doubt.touches))

    def _ask(
        self, rank: int = 0, layout: str = "", *, judged: bool = False, **changes: Any
    ) -> _Outcome:
        """Call it on a plain case. A change is to `dtype`, `length`, `op` or a setting."""
        request = self._plain(rank or self._ranks[0], **changes)
        case = Stored(id="", clauses=(), note="", layout=layout, request=request, expect=Expect())
        ranks = (rank,) if rank else self._ranks
        self._session.calling = Calling(self._assumed, ranks, self._stacked, self._no_cap)
        ((_, answers),) = self._session.exchange([case])
        if not answers or not isinstance(reply := answers[0], Reply):
            return _Outcome("broke", getattr(answers and answers[0], "detail", ""))
        if reply.error in (RAISED, MISSHAPEN, DECLINED):
            evidence = reply.message or ""
            return _Outcome("declined" if reply.error == DECLINED else "refused", evidence)
        if reply.message:  # it changes its input, so the checker will doubt that
            self._assumed["in_place"] = True
        misses = judge(solved("", request, ""), answers, Standard()).misses if judged else {}
        return _Outcome("wrong", misses[0].detail) if misses else _Outcome("right", answer=reply)

    def _plain(
        self, rank: int, dtype: str = "", length: int = 0, op: str = "", **settings: Any
    ) -> Request:
        """Rows that differ from each other, along axes that differ in length."""
        others = () if self._operation.filters else (2, 3, 4)[: rank - 1]
        n, numbers = length or self._length, np.arange(math.prod(others))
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
        usual |= {"reduction": self._assumed.get("reduction", self._run.reduction)}
        usual |= {"softcap": 0 if self._signature.shows_no_cap or self._no_cap else 30}
        usual |= {name: each.ravel() for name, each in arrays.items()} | settings
        op, dtype = op or self._operation.name, dtype or self._dtype
        if Request.fitted(op, dtype, **usual | {"upstream": None}).per("upstream") != "candidate":
            usual["upstream"] = None
        return Request.fitted(op, dtype, **usual)

    def _first_answer(self, longest: int) -> _Outcome:
        run = self._run
        refusals: list[_Outcome] = []
        declined = ""
        step = run.multiple_of or 1
        most = (run.max_length or 2**31) // step
        tried = (*_LENGTHS, longest) if run.logits else _LENGTHS
        lengths = dict.fromkeys(min(-(-n // step), most) * step for n in tried)
        ranks = [run.rank] if run.rank else [1, 2, 3, 4][: 2 if self._operation.filters else 4]
        named = [each for each in _DTYPES if each in run.dtype]
        for what, options in self._ways(refusals):
            for dtypes in ([named] if named else []) + [[d for d in _DTYPES if d not in named]]:
                self._assumed = options | ({} if dtypes is named else {"dtype": ()})
                for self._length, self._dtype, rank in product(lengths, dtypes, ranks):
                    self._ranks, outcome = (rank,), self._ask(rank, judged=bool(options))
                    # Of several things returned, only a right one is known to be the result.
                    if outcome.kind == "right" if "result_index" in options else outcome.answered:
                        if options.keys() - {"head_dim"}:  # any of those gives the same softmax
                            self._doubt(what, refusals[0], **options)
                        return outcome
                    refusals += [outcome] if outcome.kind == "refused" else []
                    declined = (
                        outcome.evidence if "head dimension" in outcome.evidence else declined
                    )
        if run.attention:
            raise CannotCheck(
                "the function gave no answer for a plain row. It is given q, k and v with four "
                "axes, and must return one array shaped like q. If it takes only some sizes, give "
                "--head-dim, --multiple-of and --max-length. Otherwise fix it, or wrap it.\n"
                + "\n".join([*(each.evidence for each in refusals[:1]), declined])
            )
        raise CannotCheck(
            "the function gave no answer for a plain row, however it was called. If it takes "
            "another library's arrays, name what makes them with --array module:function. If "
            "it takes only some lengths, give --multiple-of and --max-length. If its arguments "
            "come in another order, name them with --arg logits=NAME. Otherwise fix it, or "
            f"wrap it.\n{refusals[0].evidence if refusals else ''}"
        )

    def _ways(self, refusals: list[_Outcome]) -> Iterator[tuple[str, dict[str, Any]]]:
        """The way that the function asks for, and then the others that an option could ask for."""
        yield "", {}
        if any("returned a tuple" in each.evidence for each in refusals):
            for index in range(4):
                yield "it returns several things", {"result_index": index}
        if "axis" in self._signature.parameters:
            yield "it raises when it is given an axis", {"axis_arg": "none"}
        if "temperature" in self._signature.parameters:
            yield "it raises when it is given a temperature", {"temperature_arg": "none"}
        if "reduction" in self._operation.takes and not self._run.reduction:
            yield "it gives no loss for each row", {"reduction": "mean"}
        for width in (None, 64, 128, 32) if self._run.attention else ():
            for queries in (None,) if self._run.queries else (None, "square", "one"):
                sizes = {"head_dim": not self._run.head_dim and width, "queries": queries}
                yield (
                    _QUERIES.get(queries, ""),
                    {name: each for name, each in sizes.items() if each},
                )
        if self._run.attention:
            yield _OTHER_LAYOUT, {"attention": _other_layout(self._run)}
        first, *others = self._signature.arrays
        for kind in others:
            yield f"it raises on {first} input, and answers {kind} input", {"array": kind}

    def _settles(
        self, what: str, choices: dict[str, Any], touches: Any = None, **asked: Any
    ) -> None:
        """If the case is not answered rightly, doubt that with the first option that mends it."""
        if (outcome := self._ask(judged=True, **asked)).kind in ("right", "declined"):
            return
        ((name, values),), assumed = choices.items(), self._assumed
        for value in values:
            self._assumed = assumed | {name: value}
            if self._ask(judged=True, **asked).kind == "right":
                self._doubt(what.format(value), outcome, touches, **{name: value})
                return
        self._assumed = assumed

    def _find_no_cap(self) -> None:
        """A parameter with no default, or one of 30, does not show what turns the cap off."""
        for is_judged, off in product((True, False), (None, 0.0)):
            if self._signature.shows_no_cap or self._no_cap:
                return
            self._no_cap = (off,)
            outcome = self._ask(judged=is_judged)
            if outcome.kind != "right" or np.isnan(_numbers(outcome.answer)).any():
                self._no_cap = ()

    def _find_reduction(self) -> None:
        rank = self._run.rank or max(self._ranks[0], 2)
        if "reduction" not in self._operation.takes or self._run.reduction or rank == 1:
            return
        guessed = self._assumed.pop("reduction", None)
        if (outcome := self._ask(rank)).evidence != ONE_NUMBER and not guessed:
            return
        self.doubts = [each for each in self.doubts if "reduction" not in each.options]
        self._settles(
            "it gives the {} of the rows' losses", {"reduction": ("mean", "sum")}, rank=rank
        )
        if "reduction" not in self._assumed:
            raise CannotCheck(
                "the function gives no loss for each row, and neither their mean nor their sum. "
                f"Give --reduction to see how it differs from what is meant.\n{outcome.evidence}"
            )

    def _find_attention(self) -> None:
        run, parameters = self._run, self._signature.parameters
        if not run.attention:
            return
        self._ranks = (run.rank,) if run.rank else (1, 2, 3, 4)
        self._settles(_OTHER_LAYOUT, {"attention": [_other_layout(run)]})
        if not run.queries and self._assumed.get("queries") != "one":
            ways = ("square", "causal") if self._is_always_causal() else ("square",)
            self._settles("it is right only with --queries {}", {"queries": ways})
        if "mask" in parameters and not (run.mask or run.no_masks):
            what, kinds = "its mask is right only as --mask {}", ("add", "drop", "keep")
            self._settles(what, {"mask": kinds}, lambda b: b.request["masked"], masked=True)

    def _is_always_causal(self) -> bool:
        """Whether the first of many queries sees only the first key, with no way to say not to."""
        assumed, self._assumed = self._assumed, self._assumed | {"queries": "causal"}
        first = np.where(np.arange(self._length), -np.inf, 0)
        outcome, self._assumed = self._ask(judged=True, logits=first, masked=True), assumed
        return outcome.kind == "right" and "causal" not in self._signature.parameters

    def _require_the_same_meaning(self) -> None:
        """Libraries give these names to other functions too, whose answers are then no fault."""
        if self._run.attention or self._length < 3 or self._ask(judged=True).kind != "wrong":
            return
        for meaning, changes, predicted in rivals(self._plain(self._ranks[0])):
            got = _numbers(self._ask(**changes).answer)
            if len(got) == len(predicted) and np.allclose(got, predicted, 0.02, 1e-3):
                raise CannotCheck(f"the function seems to be one that {meaning}")

    def _find_gradient(self, dtypes: list[str]) -> None:
        hello, kind = self._session.hello, self._assumed.get("array", self._signature.arrays[0])
        if self._operation.name not in GRADIENTS:
            return
        if self._run.no_gradient or kind not in ("torch", "jax"):
            self.gradient = "--no-gradient" if self._run.no_gradient else f"{kind} input has none"
            return
        tries = product(self._ranks[:2], dtypes)
        outcomes = [self._ask(rank, dtype=dtype, op=hello.ops[1]) for rank, dtype in tries]
        if all(each.evidence == NO_GRADIENT for each in outcomes):
            self.gradient, self._assumed["no_gradient"] = NO_GRADIENT, True
        elif all(each.may_be_meant for each in outcomes):
            self.gradient = "it raises"
            self._doubt("it raises when it is differentiated", outcomes[0], no_gradient=True)

    def _find_ranks(self) -> None:
        if self._operation.filters:
            self._try_stacking()
            return
        kind = self._assumed.get("array", self._signature.arrays[0])
        if (
            self._run.rank or self._run.attention or (kind == "list" and self._ranks == (1,))
        ):  # a list is one row
            return
        outcomes = {rank: self._ask(rank, judged=True) for rank in (1, 2, 3, 4)}
        answered = [rank for rank, each in outcomes.items() if not each.may_be_meant]
        answered = [rank for rank in answered if outcomes[rank].kind != "declined"] or [
            *self._ranks
        ]
        right = [rank for rank, each in outcomes.items() if each.kind == "right"]
        if self._run.fixed_reduction and outcomes[2].kind == "wrong":  # a fault in that reduction
            right = []
        has_axis = "axis" in self._signature.parameters and "axis_arg" not in self._assumed
        has_axis &= self._run.axis_arg != "none"
        if has_axis:  # then a wrong answer is a fault, and a case of any rank can need that rank
            odd = [rank for rank in outcomes if rank > min(answered) and rank not in answered]
        else:  # then rows of any rank can go into a matrix
            odd = [rank for rank in answered if right and outcomes[rank].kind in ("wrong", "broke")]
            odd += [2] if 1 in answered and 2 not in answered else []
            answered = answered if right else [each for each in answered if each < 3] or answered
        self._ranks = tuple(answered)
        if odd:
            best = min(right or answered, key=lambda rank: (rank != 2, rank))
            how = "gets a wrong answer" if outcomes[odd[0]].answered else "gets no usable answer"
            touches = (lambda b: b.request.shape) if best == 1 else None
            self._doubt(f"an array of rank {odd[0]} {how}", outcomes[odd[0]], touches, rank=best)
            self._ranks = (best,)

    def _try_stacking(self) -> None:
        """A filter has one row, which a function of matrices gets among others."""
        if self._run.rank == 1:
            return
        steps: list[Any] = [{}]
        steps += [{step: on} for step, on in _STEPS.items() if step in self._signature.parameters]
        alone = [self._ask(judged=True, **each) for each in steps]
        self._stacked = True
        together = [self._ask(2, judged=True, **each) for each in steps]
        pairs = zip(alone, together, strict=True)
        worse = [two for one, two in pairs if one.kind == "right" != two.kind]
        has_typo = any(each.kind == "refused" and not each.may_be_meant for each in together)
        answers = all(each.answered for each in together)
        if has_typo or (answers and (self._ranks != (1,) or not worse)):
            self._ranks = (2,) if self._ranks == (1,) else self._ranks
            return
        self._stacked = False
        if answers:
            self._doubt("a matrix gets a wrong answer", worse[0], rank=1)

    def _find_dtypes(self) -> list[str]:
        """Those that it answers."""
        named = self._run.dtype
        self._assumed["dtype"] = named
        outcomes = {each: self._ask(dtype=each) for each in named or _DTYPES}
        refused = {name: each for name, each in outcomes.items() if each.may_be_meant}
        left = [n for n, each in outcomes.items() if n not in refused and each.kind != "declined"]
        for name, outcome in refused.items():
            self._doubt(
                f"it raises in {name}",
                outcome,
                lambda batch, name=name: batch.request.dtype.name == name,
                dtype=tuple(left or [self._dtype]),
            )
        if self._dtype not in (left or [self._dtype]):
            self._dtype = left[0]
        return [each for each in left if outcomes[each].answered] or [self._dtype]

    def _find_settings(self, dtypes: list[str]) -> None:
        def check(what: str, touches: Any, options: dict[str, Any], **asked: Any) -> None:
            ranks = [rank for rank in self._ranks if rank > 1 or "axis" not in asked]
            outcomes = (self._ask(rank, dtype=each, **asked) for rank in ranks for each in dtypes)
            if refusal := next((each for each in outcomes if each.may_be_meant), None):
                self._doubt(f"it raises on {what}", refusal, touches, **options)

        def along_another_axis(batch: Batch) -> bool:
            request = batch.request
            return bool(request.shape and request["axis"] not in (-1, len(request.shape) - 1))

        check("a mask", lambda b: b.request["masked"], {"no_masks": True}, masked=True)
        hot = {"temperature_arg": "none"}
        if "temperature" in self._signature.parameters:
            check("a temperature", lambda b: b.request.is_on("temperature"), hot, temperature=2)
        for name, value in (_LOSS | {"weight": np.arange(self._length) % 3 + 1.0}).items():
            if name in self._signature.parameters:
                unnamed = {"arg": (*self._assumed.get("arg", self._run.arg), f"{name}=none")}
                check(
                    f"a {name}",
                    lambda b, name=name: b.request.is_on(name),
                    unnamed,
                    **{name: value},
                )
        if not self._operation.filters:
            check("the first axis", along_another_axis, {"axis_arg": "none"}, axis=0)
        for layout in VIEWS:
            check(
                f"a {layout} view", lambda b: b.layout in VIEWS, {"contiguous": True}, layout=layout
            )

    def _find_lengths(self, dtypes: list[str], longest: int) -> None:
        def refusal(n: int) -> _Outcome | None:
            outcomes = (self._ask(length=n, dtype=each) for each in dtypes)
            return next((each for each in outcomes if each.kind == "refused"), None)

        step, most = self._run.multiple_of or 1, self._run.max_length or longest
        if step == 1 and self._length != _LENGTHS[0] and (why := refusal(min(_LENGTHS[0], most))):
            powers = [2**power for power in range(1, 11) if not refusal(2**power)]
            fallback = max(powers, default=self._length)
            step = next((n for n in powers if not refusal(3 * n)), fallback)
            what = f"it raises on a row of {_LENGTHS[0]} logits, and answers one of {step}"
            self._doubt(what, why, lambda b: b.request.row_length % step, multiple_of=step)
        top = min(-(-longest // step) * step, self._run.max_length or 2**31) // step * step
        if step > 1 and top > 3 * step and refusal(3 * step):  # it takes only powers of two
            top = 3 * step
        if top > self._length and (why := refusal(top)):
            lengths = range(self._length // step * step or step, top + 1, step)
            limit = lengths[max(bisect_left(lengths, True, key=lambda n: bool(refusal(n))) - 1, 0)]
            what = f"it raises on a row of {top:,} logits, and answers one of {limit:,}"
            self._doubt(what, why, lambda b: b.request.row_length > limit, max_length=limit)


def _other_layout(run: Run) -> str:
    return "bhsd" if run.attention == "bshd" else "bshd"


def _numbers(reply: Reply | None) -> Floats:
    packed = reply and getattr(reply.result, "base64", None)
    return np.frombuffer(packed) if packed else expand(reply.result if reply else [])
