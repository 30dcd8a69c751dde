"""Find out how a function can be called, by trying it on plain rows.

Where it refuses a whole kind of input, that may be a fault or may be meant. The run then assumes
the option that would say it is meant, judges the rest, and gives no pass.
"""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np

from logitcheck.host.errors import CannotCheck
from logitcheck.model.cases import VIEWS, Batch
from logitcheck.model.runs import Run

from . import conventions, samplers
from .local import Talk
from .trial import Outcome, Trial

_DTYPES = ("float32", "float64", "float16", "bfloat16")  # the likeliest to work first
_LENGTHS = (5, 1024, 128, 16)  # kernels often want a multiple of their block, up to some length
_LOSS = {"ignore_index": -100, "label_smoothing": 0.25, "z_loss": 0.25, "softcap": 30}
_QUERIES: dict[str | None, str] = {
    "square": "it raises unless there are as many queries as keys",
    "one": "it raises on more than one query",
}


class Probing(Trial):
    """Leaves `session.calling` set. Raises CannotCheck if no way of calling gets an answer."""

    def __init__(self, session: Talk, run: Run, longest: int) -> None:
        super().__init__(session, run)
        if self._first_answer(longest).kind != "broke":  # each further crash would cost a restart
            conventions.find_no_cap(self)
            conventions.find_reduction(self)
            conventions.find_attention(self)
            samplers.find_returns(self)
            conventions.require_the_same_meaning(self)
            self._find_ranks()
            dtypes = self._find_dtypes()
            self._find_settings(dtypes)
            self._find_lengths(dtypes, longest)
            conventions.find_gradient(self, dtypes)
            samplers.find_greedy(self)
        session.calling = self.calling(self.ranks)

    def _first_answer(self, longest: int) -> Outcome:
        run = self.run
        refusals: list[Outcome] = []
        declined = ""
        step = run.multiple_of or 1
        most = (run.max_length or 2**31) // step
        tried = (*_LENGTHS, longest) if run.logits else _LENGTHS
        lengths = dict.fromkeys(min(-(-n // step), most) * step for n in tried)
        ranks = [run.rank] if run.rank else [1, 2, 3, 4][: 2 if self.operation.filters else 4]
        named = [each for each in _DTYPES if each in run.dtype]
        for what, options in self._ways(refusals):
            for dtypes in ([named] if named else []) + [[d for d in _DTYPES if d not in named]]:
                self.assumed = options | ({} if dtypes is named else {"dtype": ()})
                self.stacked = run.per_row or "per_row" in options
                tries = product(
                    lengths, dtypes, [2] if self.stacked else ranks, samplers.forms(self)
                )
                for self.length, self.dtype, rank, (self.history, self.uniforms) in tries:
                    self.ranks, outcome = (rank,), self.ask(rank, judged=bool(options))
                    # Of several things returned, only a right one is known to be the result.
                    if outcome.kind == "right" if "result_index" in options else outcome.answered:
                        if options.keys() - {"head_dim"}:  # any of those gives the same softmax
                            self.doubt(what, refusals[0], **options)
                        return outcome
                    refusals += [outcome] if outcome.kind == "refused" else []
                    if "head dimension" in outcome.evidence:
                        declined = outcome.evidence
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

    def _ways(self, refusals: list[Outcome]) -> Iterator[tuple[str, dict[str, Any]]]:
        """The way that the function asks for, and then the others that an option could ask for."""
        yield "", {}
        if any("returned a tuple" in each.evidence for each in refusals):
            for index in range(4):
                yield "it returns several things", {"result_index": index}
        if self.operation.filters and not self.run.per_row:
            yield "it takes each setting only as an array, with one for each row", {"per_row": True}
        if "uniforms" in self.signature.parameters:
            yield "it raises when it is given uniforms", {"arg": (*self.run.arg, "uniforms=none")}
        if "axis" in self.signature.parameters:
            yield "it raises when it is given an axis", {"axis_arg": "none"}
        if "temperature" in self.signature.parameters:
            yield "it raises when it is given a temperature", {"temperature_arg": "none"}
        if "reduction" in self.operation.takes and not self.run.reduction:
            yield "it gives no loss for each row", {"reduction": "mean"}
        for width in (None, 64, 128, 32) if self.run.attention else ():
            for queries in (None,) if self.run.queries else (None, "square", "one"):
                sizes = {"head_dim": not self.run.head_dim and width, "queries": queries}
                options = {name: each for name, each in sizes.items() if each}
                yield _QUERIES.get(queries, ""), options
        if self.run.attention:
            yield conventions.OTHER_LAYOUT, {"attention": conventions.other_layout(self.run)}
        first, *others = self.signature.arrays
        for kind in others:
            yield f"it raises on {first} input, and answers {kind} input", {"array": kind}

    def _find_ranks(self) -> None:
        if self.operation.filters:
            samplers.find_stacking(self)
            return
        kind = self.assumed.get("array", self.signature.arrays[0])
        is_one_row = kind == "list" and self.ranks == (1,)
        if self.run.rank or self.run.attention or is_one_row:
            return
        outcomes = {rank: self.ask(rank, judged=True) for rank in (1, 2, 3, 4)}
        answered = [rank for rank, each in outcomes.items() if not each.may_be_meant]
        answered = [rank for rank in answered if outcomes[rank].kind != "declined"] or [*self.ranks]
        right = [rank for rank, each in outcomes.items() if each.kind == "right"]
        if self.run.fixed_reduction and outcomes[2].kind == "wrong":  # a fault in that reduction
            right = []
        if 1 in right and any(each.kind == "wrong" for each in outcomes.values()):
            alone = (self.ask(1, judged=True, logits=row) for row in self.plain(3).rows())
            right = [] if any(each.kind == "wrong" for each in alone) else right  # at any rank
        has_axis = "axis" in self.signature.parameters and "axis_arg" not in self.assumed
        has_axis &= self.run.axis_arg != "none"
        if has_axis:  # then a wrong answer is a fault, and a case of any rank can need that rank
            odd = [rank for rank in outcomes if rank > min(answered) and rank not in answered]
        else:  # then rows of any rank can go into a matrix
            odd = [rank for rank in answered if right and outcomes[rank].kind in ("wrong", "broke")]
            odd += [2] if 1 in answered and 2 not in answered else []
            answered = answered if right else [each for each in answered if each < 3] or answered
        self.ranks = tuple(answered)
        if odd:
            best = min(right or answered, key=lambda rank: (rank != 2, rank))
            how = "gets a wrong answer" if outcomes[odd[0]].answered else "gets no usable answer"
            touches = (lambda b: b.request.shape) if best == 1 else None
            self.doubt(f"an array of rank {odd[0]} {how}", outcomes[odd[0]], touches, rank=best)
            self.ranks = (best,)

    def _find_dtypes(self) -> list[str]:
        """Those that it answers."""
        named = self.run.dtype
        self.assumed["dtype"] = named
        outcomes = {each: self.ask(dtype=each) for each in named or _DTYPES}
        refused = {name: each for name, each in outcomes.items() if each.may_be_meant}
        left = [n for n, each in outcomes.items() if n not in refused and each.kind != "declined"]
        for name, outcome in refused.items():
            self.doubt(
                f"it raises in {name}",
                outcome,
                lambda batch, name=name: batch.request.dtype.name == name,
                dtype=tuple(left or [self.dtype]),
            )
        if self.dtype not in (left or [self.dtype]):
            self.dtype = left[0]
        return [each for each in left if outcomes[each].answered] or [self.dtype]

    def _find_settings(self, dtypes: list[str]) -> None:
        def check(what: str, touches: Any, options: dict[str, Any], **asked: Any) -> None:
            ranks = [rank for rank in self.ranks if rank > 1 or "axis" not in asked]
            outcomes = (self.ask(rank, dtype=each, **asked) for rank in ranks for each in dtypes)
            if refusal := next((each for each in outcomes if each.may_be_meant), None):
                self.doubt(f"it raises on {what}", refusal, touches, **options)

        def along_another_axis(batch: Batch) -> bool:
            request = batch.request
            return bool(request.shape and request["axis"] not in (-1, len(request.shape) - 1))

        check("a mask", lambda b: b.request["masked"], {"no_masks": True}, masked=True)
        hot = {"temperature_arg": "none"}
        if "temperature" in self.signature.parameters:
            check("a temperature", lambda b: b.request.is_on("temperature"), hot, temperature=2)
        weight = {"weight": np.arange(self.length) % 3 + 1.0}
        for name, value in (_LOSS | weight | samplers.ADJUSTED).items():
            if name in self.signature.parameters:
                unnamed = {"arg": (*self.assumed.get("arg", self.run.arg), f"{name}=none")}
                check(
                    f"a {name}",
                    lambda b, name=name: b.request.is_on(name),
                    unnamed,
                    **{name: value},
                )
        if not self.operation.filters:
            check("the first axis", along_another_axis, {"axis_arg": "none"}, axis=0)
        for layout in VIEWS:
            check(
                f"a {layout} view", lambda b: b.layout in VIEWS, {"contiguous": True}, layout=layout
            )

    def _find_lengths(self, dtypes: list[str], longest: int) -> None:
        def refusal(n: int) -> Outcome | None:
            outcomes = (self.ask(length=n, dtype=each) for each in dtypes)
            return next((each for each in outcomes if each.kind == "refused"), None)

        step, most = self.run.multiple_of or 1, self.run.max_length or longest
        if step == 1 and self.length != _LENGTHS[0] and (why := refusal(min(_LENGTHS[0], most))):
            powers = [2**power for power in range(1, 11) if not refusal(2**power)]
            fallback = max(powers, default=self.length)
            step = next((n for n in powers if not refusal(3 * n)), fallback)
            what = f"it raises on a row of {_LENGTHS[0]} logits, and answers one of {step}"
            self.doubt(what, why, lambda b: b.request.row_length % step, multiple_of=step)
        top = min(-(-longest // step) * step, self.run.max_length or 2**31) // step * step
        if step > 1 and top > 3 * step and refusal(3 * step):  # it takes only powers of two
            top = 3 * step
        if top > self.length and (why := refusal(top)):
            lengths = range(self.length // step * step or step, top + 1, step)
            limit = lengths[max(bisect_left(lengths, True, key=lambda n: bool(refusal(n))) - 1, 0)]
            what = f"it raises on a row of {top:,} logits, and answers one of {limit:,}"
            self.doubt(what, why, lambda b: b.request.row_length > limit, max_length=limit)
