"""JUnit XML: a suite for each port, and a test for each case."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element, SubElement, tostring

from logitcheck.reports.text import printable, printable_lines
from logitcheck.verdicts.results import PortResult

from .grouping import clause_of, describe


def report(results: Sequence[PortResult]) -> str:
    root = Element("testsuites", name="logitcheck")
    root.extend([_suite(result) for result in results])
    for count in ("tests", "failures", "errors", "skipped"):
        root.set(count, str(sum(int(suite.attrib[count]) for suite in root)))
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _suite(result: PortResult) -> Element:
    port, replay = printable(result.name), result.replay
    suite = Element("testsuite", name=port)

    said = {"standard": ", ".join([result.grade, *result.standard.qualifiers()])}
    for key, (ulps, far, share, near) in result.worst.items():
        said[" ".join(key)] = f"{ulps:.3g} ulps at {far}; {share:.3g} of the bound at {near}"
    properties = SubElement(suite, "properties")
    properties.extend([Element("property", name=name, value=said[name]) for name in said])

    def case(name: str, outcome: str = "", message: str = "", lines: Sequence[str] = ()) -> None:
        element = SubElement(suite, "testcase", classname=port, name=name)
        element.tail = "\n"
        if outcome:
            SubElement(element, outcome, message=printable(message)).text = "\n".join(lines)

    for failure in result.failures:
        if failure.known:
            case(failure.id, "skipped", "known failure")
        else:
            lines = [*describe(failure), f"replay: {printable(replay(failure.id))}"]
            case(failure.id, "failure", clause_of(failure), lines)
    settle = f"\nIf that is meant: {result.settle}" if result.settle else ""
    errors = [reason + settle for reason in result.reasons_unchecked()]
    for outcome, notes in (("failure", result.problems), ("error", errors)):
        for number, lines in enumerate(map(printable_lines, notes), 1):
            case(f"run/{outcome}-{number}", outcome, lines[0], lines)
    for entry in result.entries:
        for name in entry.ids:
            case(name, "skipped" if entry.skip else "", entry.skip)

    totals = result.totals
    suite.set("tests", str(len(suite) - 1))
    suite.set("failures", str(totals["failed"] + len(result.problems)))
    suite.set("errors", str(len(errors)))
    suite.set("skipped", str(totals["skipped"] + totals["known"]))
    return suite
