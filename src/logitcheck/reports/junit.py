"""JUnit XML: a suite for each port, and a test for each case unless there are very many alike."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

from logitcheck.model.ids import CaseId, Ids
from logitcheck.reports.text import printable, printable_lines
from logitcheck.verdicts.results import STATUSES, PortResult

from .grouping import clause_of, describe, groups, unchecked_line

# Cases of one operation, family, dtype and outcome that get a test each. It is more than any
# bundled family has, and keeps a file of any number of rows far below the 30 MB that GitLab takes.
LISTED = 200
_COUNTS = {"failures": "failure", "errors": "error", "skipped": "skipped"}


class _Test(NamedTuple):
    name: str
    outcome: str = ""  # the element's tag; a pass has none
    message: str = ""
    lines: Sequence[str] = ()


def report(results: Sequence[PortResult]) -> str:
    root = Element("testsuites", name="logitcheck")
    root.extend([_suite(result) for result in results])
    for count in ("tests", *_COUNTS):
        root.set(count, str(sum(int(suite.attrib[count]) for suite in root)))
    root.set("time", f"{sum(result.seconds for result in results):.3f}")
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(result: PortResult) -> Element:
    port, tests = printable(result.name), [*_cases(result), *_notes(result)]
    # Readers count the elements themselves, so these count tests, and the properties count cases.
    suite = Element("testsuite", name=port, tests=str(len(tests)), time=f"{result.seconds:.3f}")
    for count, outcome in _COUNTS.items():
        suite.set(count, str(sum(test.outcome == outcome for test in tests)))
    properties = SubElement(suite, "properties")
    for name, value in _properties(result).items():
        SubElement(properties, "property", name=name, value=value)
    for name, outcome, message, lines in tests:
        # Cases are sent and judged in batches, so none has a time of its own.
        element = SubElement(suite, "testcase", classname=port, name=name, time="0")
        element.tail = "\n"
        if outcome:
            SubElement(element, outcome, message=printable(message)).text = "\n".join(lines)
    return suite


def _properties(result: PortResult) -> dict[str, str]:
    totals = result.totals
    said = {"standard": ", ".join([result.grade, *result.standard.qualifiers()])}
    said |= {f"cases {status}": str(totals[status]) for status in STATUSES}
    if unchecked := unchecked_line(result):
        said["not checked"] = unchecked.removeprefix("not checked: ")
    for key, (ulps, far, share, near) in result.worst.items():
        said[" ".join(key)] = f"{ulps:.3g} ulps at {far}; {share:.3g} of the bound at {near}"
    return said


def _cases(result: PortResult) -> Iterator[_Test]:
    """The worst first. Cases past `LISTED` become one test, whose name says how many they are."""
    met: Counter[tuple[tuple[str, str, str], _Test]] = Counter()

    def listed(ids: Ids, rest: _Test) -> Iterator[str]:
        key = CaseId.parse(ids[0]).group, rest
        room = max(LISTED - met[key], 0)
        met[key] += len(ids)
        return islice(ids, room)

    for group in groups(result):
        cause = [f"likely cause: {printable(group.explanation)}"] if group.cause else []
        fault = (*cause, group.extent)
        rest = _Test("failed", "failure", clause_of(group.failures[0]), fault)
        for failure in group.failures:
            for name in listed([failure.id], rest):
                lines = [*describe(failure), *fault, f"replay: {printable(result.replay(name))}"]
                yield _Test(name, "failure", clause_of(failure), lines)
    others: list[tuple[Ids, _Test]] = [
        ([each.id], _Test("known", "skipped", "known failure"))
        for each in result.failures
        if each.known
    ]
    others += [
        (each.ids, _Test("skipped", "skipped", each.skip) if each.skip else _Test("passed"))
        for each in result.entries
        if each.ids
    ]
    for ids, rest in others:
        yield from (rest._replace(name=name) for name in listed(ids, rest))
    for ((op, family, dtype), rest), count in met.items():
        if count > LISTED:
            name = f"{CaseId(op, family, '*', dtype)}: {count - LISTED:,} more {rest.name}"
            yield rest._replace(name=name)


def _notes(result: PortResult) -> Iterator[_Test]:
    """What went wrong with the run, and belongs to no case."""
    settle = f"\nIf that is meant: {result.settle}" if result.settle else ""
    errors = [reason + settle for reason in result.reasons_unchecked()]
    for outcome, notes in (("failure", result.problems), ("error", errors)):
        for number, lines in enumerate(map(printable_lines, notes), 1):
            yield _Test(f"run/{outcome}-{number}", outcome, lines[0], lines)
