"""What the user asked for. The command line, pytest and `fuzz` all fill in the one record."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import TYPE_CHECKING, Any, Literal

from .ids import CaseId
from .operations import FEATURES, OPERATIONS, OPS
from .precision import DTYPE_NAMES, Grade, Standard

ARRAY_KINDS = ("numpy", "torch", "jax", "list")
NEEDS = (*OPS, *DTYPE_NAMES, *FEATURES)
if TYPE_CHECKING:
    Op = str
    DtypeName = str
    Need = str
else:  # msgspec holds a file's or a test's values to these
    Op, DtypeName, Need = Literal[OPS], Literal[DTYPE_NAMES], Literal[NEEDS]


@dataclass(frozen=True)
class Run:
    """Each field has the name of its option. An empty selector selects everything."""

    # How to call a function. Whatever is None is guessed.
    array: str | None = None  # one of ARRAY_KINDS, or a converter as module:function
    rank: Literal[1, 2, 3, 4] | None = None
    axis_arg: str | None = None
    temperature_arg: str | None = None
    arg: tuple[str, ...] = ()  # each is SETTING=PARAMETER
    result_index: int | None = None
    per_row: bool = False
    returns: Literal["probabilities", "logits"] | None = None
    no_masks: bool = False
    contiguous: bool = False
    in_place: bool = False
    device: str = "cpu"
    reduction: Literal["none", "mean", "sum"] | None = None
    no_gradient: bool = False
    attention: Literal["bhsd", "bshd"] | None = None
    mask: Literal["keep", "drop", "add"] | None = None
    queries: Literal["square", "causal", "one"] | None = None
    head_dim: int | None = None
    # What the port's rows are limited to, beside what its hello says
    max_length: int | None = None
    multiple_of: int | None = None
    order: tuple[str, ...] | None = None  # for a user's logits, or fixed in a function
    ignore_index: int | None = None  # among a user's targets, or fixed in a function
    # How to judge
    grade: Grade | None = None  # None leaves it to the port
    result_dtype: DtypeName | None = None
    rtol: float = 0.0
    atol: float = 0.0
    require: tuple[Need, ...] = ()
    timeout: float = 30.0
    known_failures: str | None = None
    exit_first: bool = False
    no_download: bool = False
    # Which cases: vectors, a user's logits, or so many generated ones
    vectors: tuple[str, ...] = ()
    logits: str | None = None
    key: str | None = None
    columns: str | None = None
    temperature: float | None = None
    targets: str | None = None
    top_k: int | None = None
    top_p: float | None = None
    min_p: float | None = None
    logit_bias: str | None = None  # as in "5:-1.5,7:2"
    repetition_penalty: float | None = None
    presence_penalty: float | None = None
    frequency_penalty: float | None = None
    history: str | None = None  # indexes, or a file with a line of them for each row
    penalty_window: int | None = None
    draws: int | None = None
    seed: int | None = None
    cases: int | None = None
    op: tuple[Op, ...] = ()
    dtype: tuple[DtypeName, ...] = ()
    select: tuple[str, ...] = ()

    def standard(self, ports_grade: Grade | None) -> Standard:
        grade = self.grade or ports_grade or ("accurate" if self.logits else "stable")
        return Standard(grade, self.result_dtype, self.rtol, self.atol, bool(self.logits))

    @property
    def fixed_reduction(self) -> str | None:
        return None if self.reduction == "none" else self.reduction

    def changes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value != getattr(Run, name)}

    def command(self, port: Sequence[str]) -> str:
        """What asks for this run. With no words for the port, it is a function object."""
        if not port:
            keywords = (f"{name}={value!r}" for name, value in self.changes().items())
            return f"logitcheck.check({', '.join(['function', *keywords])})"
        words = ["logitcheck", "fuzz" if self.cases else "run", *port]
        for name, value in self.changes().items():
            flag, value = flag_of(name), ",".join(value) if name == "order" else value
            if port[0] == "--call" or (
                name not in FOR_FUNCTIONS and (name != "order" or self.logits)
            ):
                for each in value if isinstance(value, tuple) else [value]:
                    words += [flag] if each is True else [flag, str(each)]
        return shlex.join(words)

    def replayer(self, port: Sequence[str]) -> Callable[[str], str]:
        """From a case's id to the command that runs it again. A fuzzed one needs its whole run."""
        run = replace(self, require=(), known_failures=None, select=(), exit_first=False)
        if self.cases:
            return lambda case_id: replace(self, require=()).command(port)

        @cache
        def narrowed(op: str, dtype: str) -> tuple[Run, str]:
            named = op if op in run.op else OPERATIONS[op].forward  # its gradient came with it
            own = replace(run, op=run.op and (named,), dtype=run.dtype and (dtype,))
            return own, own.command(port)

        def replay(case_id: str) -> str:
            op, _, _, dtype = CaseId.parse(case_id)  # no part holds what a shell would act on
            own, command = narrowed(op, dtype)
            if port:
                return f"{command} --select '{case_id}'"
            return replace(own, select=(case_id,)).command(port)

        return replay


def flag_of(name: str) -> str:
    return f"--{name.replace('_', '-')}"


_NAMES = [field.name for field in fields(Run)]
FOR_FUNCTIONS = _NAMES[: _NAMES.index("max_length")]
FOR_LOGITS = _NAMES[_NAMES.index("key") : _NAMES.index("seed")]
FOR_ATTENTION = ("mask", "queries", "head_dim")
