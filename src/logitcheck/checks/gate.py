"""One port checked a family at a time, in whatever order and subset pytest asks for."""

import os
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import msgspec

from logitcheck.adapters.frameworks import dtype_name
from logitcheck.calling import CallOptions, op_in_name
from logitcheck.files import read_text
from logitcheck.harness import ports
from logitcheck.model import Batch
from logitcheck.names import DtypeName, Feature, Grade, Op
from logitcheck.problems import CannotCheck
from logitcheck.reports import terminal
from logitcheck.reports.grouping import totals_line
from logitcheck.verdicts import known
from logitcheck.verdicts.results import PortResult, Status

from . import sources
from .checker import Checker, Options, blank_result, conclude

OneOrMore = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]


def _each(
    value: OneOrMore, kind: Any = str, spelling: Callable[[Any], str] = str
) -> tuple[Any, ...]:
    values = value if isinstance(value, list | tuple) else [value]
    return tuple(msgspec.convert(spelling(each), kind) for each in values)


def _target(function: Callable[..., Any] | str) -> str:
    """How another process can find the function."""
    if isinstance(function, str):
        return function
    own = getattr(function, "__name__", None)
    for place in (getattr(function, "__module__", None), *list(sys.modules)):
        scope = getattr(sys.modules.get(place or ""), "__dict__", {})
        if names := [name for name, value in list(scope.items()) if value is function]:
            # A test module may have a name that only pytest can import.
            home = scope["__file__"] if "@pytest_ar" in scope else place
            return f"{home}:{own if own in names else names[0]}"
    raise CannotCheck(
        f"{function!r} runs in another process, so it needs a name at the top level of a module"
    )


class Gate:
    def __init__(
        self, port: ports.Port, source: sources.Source, options: Options, listed: list[known.Known]
    ) -> None:
        self._port, self._source, self._options, self._listed = port, source, options, listed
        self._checker: Checker | None = None
        self._obstacle = ""
        self._any_ran = cache(self._runs_something)
        self._families: dict[str, list[Batch]] = {}
        for batch in source.batches():
            self._families.setdefault(batch.case.id.rsplit("/", 2)[0], []).append(batch)
        if not self._families:
            raise CannotCheck("the selectors match no case")
        self.families = list(self._families)

    @staticmethod
    def of(
        function: Callable[..., Any] | str | None,
        *,
        port: str | os.PathLike[str] | None = None,
        cmd: str | None = None,
        op: OneOrMore = (),
        dtype: OneOrMore = (),
        select: OneOrMore = (),
        vectors: OneOrMore = (),
        require: OneOrMore = (),
        grade: Grade | None = None,
        timeout: float = Options.timeout,
        known_failures: str | os.PathLike[str] | None = None,
        **calling: Any,
    ) -> "Gate":
        if [function, port, cmd].count(None) != 2:
            raise CannotCheck("give one of a function, port= or cmd=")
        try:
            ops, dtypes = _each(op, Op), _each(dtype, DtypeName, dtype_name)
            required = _each(require, Op | DtypeName | Feature)
            grade = msgspec.convert(grade, Grade | None)
            call = msgspec.convert(vars(CallOptions(**calling)), CallOptions)
        except (msgspec.ValidationError, TypeError) as error:
            raise CannotCheck(f"a setting is wrong: {error}") from None
        if function is not None:
            target = _target(function)
            ops = ops or tuple(filter(None, [op_in_name(target)]))
            if len(ops) != 1:
                raise CannotCheck(f"say which one operation {target} computes, with op=")
            call = replace(call, op=ops[0], dtypes=dtypes, path=tuple(map(str, sys.path)))
            named = ports.function(target, call)
        else:
            named = ports.command(cmd) if cmd is not None else ports.named(os.fspath(port or ""))
        paths = [Path(each) for each in _each(vectors)]
        source = sources.vectors(paths, sources.Selection(ops, dtypes, _each(select)))
        file = Path(known_failures) if known_failures else None
        listed = known.parse(read_text(file), str(file)) if file else []
        download = not os.environ.get("LOGITCHECK_NO_DOWNLOAD")
        return Gate(named, source, Options(grade, required, timeout, download), listed)

    def check(self, family: str, grade: Grade | None) -> tuple[Status, str]:
        result = self._run(self._families[family], grade)
        totals = result.totals
        if totals["skipped"] == totals.total() and self._any_ran(grade) and not result.exit_status:
            return "skipped", totals_line(result)
        conclude(result)
        if self._checker:
            known.apply(self._listed, result, self._all_ids())
        if result.exit_status:
            return "failed", terminal.report([result])
        return "known" if result.failures else "passed", totals_line(result)

    def _all_ids(self) -> Iterable[str]:
        yield from self._source.unselected()
        yield from (batch.case.id for batch in self._source.batches())

    def _run(self, batches: Iterable[Batch], grade: Grade | None) -> PortResult:
        options = replace(self._options, grade=grade or self._options.grade)
        result = blank_result(self._port, options, "run", self._source.arguments)
        if not self._checker and not self._obstacle:
            try:
                self._checker = Checker(self._port, options)
            except CannotCheck as reason:
                self._obstacle = str(reason)
        if not self._checker:
            result.obstacles.append(self._obstacle)
            return result
        result.name, session = self._checker.name, self._checker.session
        self._checker.run(batches, result)
        result.problems += session.problems
        if session.problems:  # the next family starts afresh, so it is neither blamed nor skipped
            session.kill()
            self._checker = None
        return result

    def _runs_something(self, grade: Grade | None) -> bool:
        """A skipped family is fine only if the port can be sent some other one."""
        results = (self._run(batches, grade) for batches in self._families.values())
        return any(each.failures or any(each.passed_ids()) for each in results)

    def close(self) -> list[str]:
        if not self._checker:
            return []
        self._checker.session.finish()
        return self._checker.session.problems
