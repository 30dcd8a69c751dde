"""Known failures: a list that fails the run as soon as it is out of date."""

import fnmatch
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import chain, groupby

from .results import PortResult


@dataclass(frozen=True)
class Known:
    pattern: str
    port: str | None  # None applies to every port
    place: str


def parse(text: str, source: str) -> list[Known]:
    """One id or glob to a line, `#` comments, and `[port]` above the lines for one port."""
    known, port = [], None
    for number, line in enumerate(text.split("\n"), 1):
        line = re.sub(r"(^|\s)#.*", "", line).strip()
        if line.startswith("[") and line.endswith("]"):
            port = line[1:-1].strip()
        elif line:
            known.append(Known(line, port, f"{source}:{number}"))
    return known


class _Ids:
    def __init__(self, ids: Iterable[str]) -> None:
        self._ids = dict.fromkeys(ids)

    def matching(self, pattern: str) -> list[str]:
        if pattern in self._ids:
            return [pattern]
        return fnmatch.filter(self._ids, pattern) if re.search(r"[*?[]", pattern) else []


def apply(known: Sequence[Known], result: PortResult, unselected: Iterable[str]) -> None:
    """Excuse the listed failures. An entry for cases that this run left out is left alone."""
    own = [each for each in known if each.port in (None, section(result))]
    if not own:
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
        elif not excused and not not_run().matching(each.pattern):
            result.problems.append(f"{each.place}: matches no case: {each.pattern}")


def section(result: PortResult) -> str:
    """The port's name, without what would end a line or start a comment."""
    return re.sub(r"[^\w.:/+@=-]+", "-", result.name)


def listing(results: Sequence[PortResult]) -> str:
    lines = ["# Cases that are known to fail. One that passes, or matches nothing, fails the run."]
    for result in results:
        lines += ["", f"[{section(result)}]"] * (len(results) > 1)
        headed = sorted((each.cause or each.clauses[0], each.id) for each in result.failures)
        for heading, members in groupby(headed, key=lambda each: each[0]):
            lines += ["", f"# {heading}", *(name for _, name in members)]
    return "\n".join(lines) + "\n"
