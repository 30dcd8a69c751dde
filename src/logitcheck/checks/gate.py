"""One port checked a family at a time, in whatever order and subset pytest asks for."""

import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache
from typing import Any

import msgspec

from logitcheck.harness import ports
from logitcheck.host.errors import CannotCheck
from logitcheck.model.cases import Batch
from logitcheck.model.ids import CaseId
from logitcheck.model.operations import op_in_name
from logitcheck.model.precision import Grade, dtype_name
from logitcheck.model.runs import Run
from logitcheck.reports import terminal
from logitcheck.reports.grouping import totals_line
from logitcheck.verdicts.results import PortResult, Status

from .checker import Checker, conclude
from .sources import source_of


def _run_of(keywords: dict[str, Any]) -> Run:
    """One value may stand for a list, and a path or a dtype for its name."""

    def spelt(name: str, value: Any) -> Any:
        if isinstance(value, list | tuple):
            return [spelt(name, each) for each in value]
        is_path = isinstance(value, os.PathLike)
        return dtype_name(value) if name == "dtype" else os.fspath(value) if is_path else value

    try:
        given = {name: spelt(name, value) for name, value in vars(Run(**keywords)).items()}
        lone = [name for name in given if getattr(Run, name) == () and type(given[name]) is str]
        run = msgspec.convert(given | {name: [given[name]] for name in lone}, Run)
    except (msgspec.ValidationError, TypeError) as error:
        raise CannotCheck(f"a setting is wrong: {error}") from None
    if run.cases or run.seed is not None:
        raise CannotCheck("cases and seed go with `logitcheck fuzz`")
    return run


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
        self,
        function: Callable[..., Any] | str | None,
        *,
        port: str | os.PathLike[str] | None = None,
        cmd: str | None = None,
        **keywords: Any,
    ) -> None:
        if [function, port, cmd].count(None) != 2:
            raise CannotCheck("give one of a function, port= or cmd=")
        run = _run_of(keywords)
        if function is not None:
            target = _target(function)
            run = replace(run, op=run.op or ((named,) if (named := op_in_name(target)) else ()))
            if len(run.op) != 1:
                raise CannotCheck(f"say which one operation {target} computes, with op=")
            self._port = ports.function(target, run, list(map(str, sys.path)))
        else:
            self._port = ports.named(os.fspath(port)) if port else ports.command(cmd or "")
        self._run, self._source = run, source_of(run)
        self._checker: Checker | None = None
        self._any_ran = cache(self._runs_something)
        self.families: dict[str, list[Batch]] = {}
        for batch in self._source.batches():
            op, family, *_ = CaseId.parse(batch.ids[0])
            self.families.setdefault(f"{op}/{family}", []).append(batch)
        if not self.families:
            raise CannotCheck("the selectors match no case")

    def check(self, family: str, grade: Grade | None) -> tuple[Status, str]:
        """The first call's grade holds for all."""
        run = replace(self._run, grade=grade or self._run.grade)
        self._checker = self._checker or Checker(self._port, run)
        result = self._send(self.families[family])
        totals = result.totals
        if totals["skipped"] == totals.total() and not result.exit_status and self._any_ran():
            return "skipped", totals_line(result)
        if conclude(result, self._source.known, self._all_ids()).exit_status:
            return "failed", terminal.report([result])
        return "known" if result.failures else "passed", totals_line(result)

    def _all_ids(self) -> Iterable[str]:
        yield from self._source.unselected()
        yield from (each for batch in self._source.batches() for each in batch.ids)

    def _send(self, batches: Iterable[Batch]) -> PortResult:
        checker = self._checker
        assert checker
        return checker.check(lambda result: checker.send(batches, result), last=False)

    def _runs_something(self) -> bool:
        """A skipped family is fine only if the port can be sent some other one."""
        results = map(self._send, self.families.values())
        return any(each.failures or any(each.passed_ids()) for each in results)

    def close(self) -> list[str]:
        if not (self._checker and self._checker.is_running):
            return []
        return self._checker.check(lambda result: None).problems
