"""Known failures: a list that fails the run as soon as it is out of date."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, groupby

from logitcheck.host.errors import CannotCheck

from .results import PortResult

_HEADING = "# Cases that are known to fail. One that passes, or matches nothing, fails the run."
_WILD = frozenset("*?[")
_GONE = "\0"  # stands for a line that is being removed


@dataclass(frozen=True)
class Known:
    pattern: str
    port: str | None  # None applies to every port
    file: str
    line: int

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}"


def parse(text: str, source: str) -> list[Known]:
    """One id or glob to a line, `#` comments, and `[port]` above the lines for one port."""
    known, port = [], None
    for number, line in enumerate(text.split("\n"), 1):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if line.startswith("[") and line.endswith("]"):
            port = line[1:-1].strip()
        elif line:
            known.append(Known(line, port, source, number))
    return known


class _Ids:
    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = dict.fromkeys(ids)

    def matching(self, pattern: str) -> list[str]:
        if pattern in self._ids:
            return [pattern]
        return fnmatch.filter(self._ids, pattern) if set(pattern) & _WILD else []


def apply(known: Sequence[Known], result: PortResult, unselected: Iterable[str]) -> None:
    """Excuse the listed failures. An entry for cases that this run left out is left alone."""
    if not (own := _own(known, result)):
        return
    failures = {failure.id: failure for failure in result.failures}
    failed, passed = _Ids(failures), _Ids(result.passed_ids())
    skipped = chain.from_iterable(entry.ids for entry in result.entries if entry.skip)
    not_run = cache(lambda: _Ids(chain(unselected, skipped)))
    for each in own:
        excused = failed.matching(each.pattern)
        for name in excused:
            failures[name].known = True
        if passing := passed.matching(each.pattern):
            more = f" and {len(passing) - 1} more" if len(passing) > 1 else ""
            result.problems.append(
                f"{each.place}: listed as a known failure, but passes: {passing[0]}{more}"
            )
        elif not (excused or result.is_cut_short or not_run().matching(each.pattern)):
            result.problems.append(f"{each.place}: matches no case: {each.pattern}")


def is_listed(known: Sequence[Known], result: PortResult, case_id: str) -> bool:
    ids = _Ids([case_id])
    return any(ids.matching(each.pattern) for each in _own(known, result))


def _own(known: Sequence[Known], result: PortResult) -> list[Known]:
    ports = None, section(result)
    return [each for each in known if each.port in ports]


def section(result: PortResult) -> str:
    """The port's name, without what would end a line or start a comment."""
    return re.sub(r"[^\w.:/+@=-]+", "-", result.name)


def updated(text: str, results: Sequence[PortResult], ids: Iterable[str]) -> str:
    """`text` with this run's findings. What it says of other ports and cases is kept.

    `ids` are those of every case that the run could have had.
    """
    every, lines = _Ids(ids), (text or _HEADING).rstrip("\n").split("\n")
    ports = {section(result): result for result in results}
    if len(ports) < len(results):
        raise CannotCheck("two ports have one name, so their entries could not be told apart")
    passed = {name: _Ids(result.passed_ids()) for name, result in ports.items()}
    excused: dict[str, set[str]] = {name: set() for name in ports}
    for each in parse(text, ""):
        own, matched = [n for n in ports if each.port in (None, n)], every.matching(each.pattern)
        passing = {name for port in own for name in passed[port].matching(each.pattern)}
        left = [name for name in matched if name not in passing]
        if passing:  # a glob is spelt out, less what passes
            lines[each.line - 1] = "\n".join(left) or _GONE
        elif own and not matched:
            raise CannotCheck(
                f"line {each.line} matches no case that this run could have: {each.pattern[:80]}. "
                "Delete the line, or keep another file for these cases."
            )
        for port in own:
            excused[port].update(left)

    # A heading goes with the last of its entries.
    emptied = rf"\n\n#.*(\n{_GONE})+(?=\n\n|\Z)"
    lines = [line for line in re.sub(emptied, "", "\n".join(lines)).split("\n") if line != _GONE]
    for name, result in ports.items():
        new = [each for each in result.failures if each.id not in excused[name]]
        sections = [line.strip() for line in lines if line.strip().startswith("[")]
        if new and sections[-1:] != [f"[{name}]"] and (sections or len(results) > 1):
            lines += ["", f"[{name}]"]
        headed = sorted((each.cause or each.clauses[0], each.id) for each in new)
        for heading, members in groupby(headed, key=lambda each: each[0]):
            lines += ["", f"# {heading}", *(case_id for _, case_id in members)]
    return "\n".join(lines) + "\n"
