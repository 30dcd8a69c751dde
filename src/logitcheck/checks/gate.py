"""A port that a test names: checked whole, or a family at a time in the order that pytest asks."""

import inspect
import math
import os
import sys
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import cache, partial
from typing import Any

import msgspec

from logitcheck.adapters.finding import op_in_name
from logitcheck.harness import ports
from logitcheck.host.errors import CannotCheck
from logitcheck.model.cases import Batch
from logitcheck.model.ids import CaseId
from logitcheck.model.operations import ENGINE_ORDERS, GRADIENTS, OPERATIONS
from logitcheck.model.precision import Grade, dtype_name
from logitcheck.model.runs import Run
from logitcheck.reports import terminal
from logitcheck.reports.grouping import totals_line
from logitcheck.verdicts.results import PortResult, Status

from .checker import Checker, conclude
from .needs import needs_of
from .run import check_all
from .sending import Watching
from .sources import source_of


def _run_of(keywords: dict[str, Any]) -> Run:
    """One value may stand for a list, and a path or a dtype for its name."""

    def spelt(name: str, value: Any) -> Any:
        if name in ("logit_bias", "history") and isinstance(value, dict | list | tuple):
            return str(value if isinstance(value, dict) else list(value))
        if name == "order" and isinstance(value, str):
            return list(ENGINE_ORDERS.get(value) or value.split(","))
        if isinstance(value, list | tuple):
            return [spelt(name, each) for each in value]
        is_path = isinstance(value, os.PathLike)
        return (
            dtype_name(value)
            if name.endswith("dtype") and value
            else os.fspath(value)
            if is_path
            else value
        )

    try:
        given = {name: spelt(name, value) for name, value in vars(Run(**keywords)).items()}
        lone = [name for name in given if getattr(Run, name) == () and type(given[name]) is str]
        run = msgspec.convert(given | {name: [given[name]] for name in lone}, Run)
    except (msgspec.ValidationError, TypeError) as error:
        raise CannotCheck(f"a setting is wrong: {error}") from None
    if any(
        each is not None and each <= 0
        for each in (run.max_length, run.multiple_of, run.head_dim, run.timeout)
    ):
        raise CannotCheck("max_length, multiple_of, head_dim and timeout must be above 0")
    if not (0 <= run.rtol < math.inf and 0 <= run.atol < math.inf):
        raise CannotCheck("rtol and atol must be finite, and 0 or more")
    if run.cases or run.seed is not None:
        raise CannotCheck("cases and seed go with `logitcheck fuzz`")
    return run


def _address(function: Callable[..., Any]) -> str | None:
    """`module:name`, if some module has the very object under a name."""
    own = getattr(function, "__name__", None)
    for place in (getattr(function, "__module__", None), *list(sys.modules)):
        scope = getattr(sys.modules.get(place or ""), "__dict__", {})
        if names := [name for name, value in list(scope.items()) if value is function]:
            # A test module or a script has a name that no other process can import.
            home = scope.get("__file__") if "@pytest_ar" in scope or place == "__main__" else place
            return f"{home}:{own if own in names else names[0]}" if home else None
    return None


def _names(function: Any) -> list[str]:
    """What the object is called: by a module, by itself, or by its class."""
    if isinstance(function, str):
        return [function]
    own = _names(function.func) if isinstance(function, partial) else []
    own += [function.__self__.__name__] if inspect.isclass(getattr(function, "__self__", 0)) else []
    own.append(getattr(function, "__name__", type(function).__name__))
    return [name for name in (_address(function), *own) if name]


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
            names = _names(function)
            said = ("softmax",) if run.attention else tuple(filter(None, map(op_in_name, names)))
            ops = run.op or said[:1]
            if len({OPERATIONS[op].forward or op for op in ops}) != 1:
                raise CannotCheck(f"say which one operation {names[0]} computes, with op=")
            run = replace(run, op=ops)
            more = [GRADIENTS[op] for op in ops if op in GRADIENTS and not run.no_gradient]
            self._port = ports.function(names[0], run, list(map(str, sys.path)))
            if not isinstance(function, str):
                self._port = replace(self._port, function=function)
        else:
            more = []
            self._port = ports.named(os.fspath(port)) if port else ports.command(cmd or "")
        self._run, self._source = run, source_of(run)
        self._checker: Checker | None = None
        self._unmet = cache(self._find_unmet)
        self.families: dict[str, list[Batch]] = {}
        for batch in self._source.batches(more):
            op, family, *_ = CaseId.parse(batch.ids[0])
            self.families.setdefault(f"{op}/{family}", []).append(batch)
        if not self.families:
            raise CannotCheck("the selectors match no case")

    def _named_now(self) -> ports.Port:
        """A name may have been bound to something else since, so it is looked up at the last."""
        if self._port.function is None:
            return self._port
        address = _address(self._port.function)
        return replace(self._port, arguments=["--call", address] if address else [])

    def check_whole(self) -> PortResult:
        return check_all([self._named_now()], self._run, self._source, Watching())[0]

    def check(self, family: str, grade: Grade | None) -> tuple[Status, str]:
        """The first call's grade holds for all."""
        run = replace(self._run, grade=grade or self._run.grade)
        self._checker = self._checker or Checker(self._named_now(), run, self._source.longest)
        result = self._send(self.families[family])
        totals, unmet = result.totals, self._unmet()
        if totals["skipped"] == totals.total() and not (result.exit_status or unmet):
            return "skipped", totals_line(result)
        if conclude(result, unmet, self._source.known, self._source.ids()).exit_status:
            return "failed", terminal.report([result])
        return "known" if result.failures else "passed", totals_line(result)

    def _send(self, batches: Iterable[Batch]) -> PortResult:
        assert self._checker
        return self._checker.check(lambda sender, result: sender.send(batches, result), last=False)

    def _find_unmet(self) -> list[str]:
        """pytest may run any few families, so a case is sought here for each thing named."""
        unmet = []
        for name, need in (needs_of(self._run) or {"the port": lambda batch: True}).items():
            batches = (batch for family in self.families.values() for batch in family)
            results = (self._send([batch]) for batch in batches if need(batch))
            if not any(each.failures or any(each.passed_ids()) for each in results):
                unmet.append(name)
        return unmet

    def close(self) -> list[str]:
        if not (self._checker and self._checker.sender):
            return []
        return self._checker.check(lambda sender, result: None).problems


def check(function: Callable[..., Any] | str | None = None, **settings: Any) -> None:
    """Raise AssertionError unless the function conforms. It takes `conformance`'s keywords.

    A keyword or a file that is wrong raises ValueError.
    """
    __tracebackhide__ = True
    try:
        result = Gate(function, **settings).check_whole()
    except CannotCheck as reason:
        raise ValueError(str(reason)) from None
    if result.exit_status:
        verdict = "does not conform" if result.exit_status == 1 else "could not be checked"
        raise AssertionError(f"{result.name} {verdict}\n{terminal.report([result])}")
