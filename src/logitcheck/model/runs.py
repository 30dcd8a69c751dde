"""What the user asked for. The command line, pytest and `fuzz` all fill in the one record."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import TYPE_CHECKING, Literal

from .ids import CaseId
from .operations import FEATURES, OPS
from .precision import DTYPE_NAMES, Grade

ArrayKind = Literal["numpy", "torch", "jax", "list"]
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
    array: ArrayKind | None = None
    rank: int | None = None
    axis_arg: str | None = None
    temperature_arg: str | None = None
    order: tuple[str, ...] | None = None
    no_masks: bool = False
    device: str = "cpu"
    # How to judge
    grade: Grade | None = None  # None leaves it to the port
    require: tuple[Need, ...] = ()
    timeout: float = 30.0
    known_failures: str | None = None
    no_download: bool = False
    # Which cases: vectors, a user's logits, or so many generated ones
    vectors: tuple[str, ...] = ()
    logits: str | None = None
    key: str | None = None
    temperature: float | None = None
    targets: str | None = None
    seed: int | None = None
    cases: int | None = None
    op: tuple[Op, ...] = ()
    dtype: tuple[DtypeName, ...] = ()
    select: tuple[str, ...] = ()

    def words(self) -> list[str]:
        """The options that ask for this run."""
        words = []
        for field in fields(self):
            flag, value = f"--{field.name.replace('_', '-')}", getattr(self, field.name)
            if value is True:
                words.append(flag)
            elif value != field.default:
                value = ",".join(value) if field.name == "order" else value
                for each in value if isinstance(value, tuple) else [value]:
                    words += [flag, str(each)]
        return words

    def replayer(self, port: Sequence[str]) -> Callable[[str], str]:
        """From a case's id to the command that runs it again. A fuzzed one needs its whole run."""
        run = replace(self, require=(), known_failures=None, select=())
        if "--call" not in port:
            run = replace(run, **{name: getattr(Run, name) for name in FOR_FUNCTIONS})
        if self.cases:
            return lambda case_id: shlex.join(["logitcheck", "fuzz", *port, *run.words()])

        @cache
        def command(op: str, dtype: str) -> str:
            own = replace(run, op=run.op and (op,), dtype=run.dtype and (dtype,))
            return shlex.join(["logitcheck", "run", *port, *own.words()])

        def replay(case_id: str) -> str:
            parts = CaseId.parse(case_id)  # none holds what a shell or a glob would act on
            return f"{command(parts.op, parts.dtype)} --select '{case_id}'"

        return replay


FOR_FUNCTIONS = ("array", "rank", "axis_arg", "temperature_arg", "order", "no_masks", "device")
FOR_LOGITS = ("key", "temperature", "targets")
