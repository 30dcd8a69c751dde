from collections import Counter
from xml.etree import ElementTree

import pytest
from running import FEW, TRIGGER, reported, small

from logitcheck.model.ids import CaseId, RowIds
from logitcheck.model.precision import Standard
from logitcheck.reports import junit
from logitcheck.vectors.loading import load
from logitcheck.verdicts.results import Entry, Failure, PortResult

ROW = "softmax/logits/row-{}/float32"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    file = tmp_path_factory.mktemp("junit") / "junit.xml"
    ports = (*small("hostile"), *small("wrong"), *small(), "--cmd", "false")
    ran = reported("run", *ports, *FEW, "--select", "softmax/[hs][oh]*/float64", "--junit", file)
    return ElementTree.parse(file).getroot(), ran.report["ports"]


def failing(numbers, **fields):
    return [
        Failure(ROW.format(n), "softmax", ("SM-1",), "", 8, "got 2", "value", off=0.5, **fields)
        for n in numbers
    ]


def written(**fields):
    text = junit.report([PortResult("mine", Standard(), "replay {}".format, **fields)])
    assert len(text) < 500_000
    return ElementTree.fromstring(text)[0]


def assert_counts_are_those_of_the_elements(suite):
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    for count, tag in tags.items():
        assert int(suite.get(count)) == len(list(suite.iter(tag)))


def test_counts_agree_with_json(hostile):
    root, ports = hostile
    for suite, port in zip(root[:3], ports, strict=False):
        assert int(suite.get("tests")) == port["passed"] + port["failed"] + port["skipped"]
        assert int(suite.get("skipped")) == port["skipped"] > 0
        failed = [case.get("name") for case in suite.findall("*[failure]")]
        assert failed == [TRIGGER] * port["failed"]
    for element in (root, *root):
        assert_counts_are_those_of_the_elements(element)
    assert "<script>alert(1)</script>" in root[0].find("*/failure").text
    assert "no hello" in root[3].find("*/error").get("message")


def test_everything_has_a_time(hostile):
    root = hostile[0]
    times = [float(suite.get("time")) for suite in root]
    assert all(0 < seconds < 600 for seconds in times[:3])
    assert float(root.get("time")) == pytest.approx(sum(times), abs=0.01)
    assert {case.get("time") for case in root.iter("testcase")} == {"0"}


def test_a_failure_has_its_cause_its_extent_and_its_replay():
    suite = written(failures=failing([7], cause="clips"), explanations={"clips": "it is clipped"})
    assert suite.find("*/failure").text.splitlines() == [
        "got 2",
        "likely cause: it is clipped",
        "1 case fails; never off by more than 0.5",
        f"replay: replay {ROW.format(7)}",
    ]


def test_every_bundled_case_gets_a_test():
    sizes = Counter(CaseId.parse(case.id).group for case in load())
    assert max(sizes.values()) <= junit.LISTED


@pytest.mark.parametrize(
    ("status", "tags"),
    [("passed", []), ("failed", ["failure"]), ("known", ["skipped"]), ("skipped", ["skipped"])],
)
def test_100_000_rows_make_a_small_file_that_counts_them_all(status, tags):
    if status in ("failed", "known"):
        suite = written(failures=failing(range(100_000), known=status == "known"))
    else:
        blocks = [RowIds(ROW, range(start, start + 125)) for start in range(0, 100_000, 125)]
        reason = "too long" if status == "skipped" else ""
        suite = written(entries=[Entry(ids, "softmax", ("SM-1",), reason) for ids in blocks])
    *singles, rest = suite.findall("testcase")
    assert [case.get("name") for case in singles] == list(RowIds(ROW, range(200)))
    assert rest.get("name") == f"softmax/logits/*/float32: 99,800 more {status}"
    assert [child.tag for child in rest] == tags
    assert suite.find(f"*/property[@name='cases {status}']").get("value") == "100000"
    assert_counts_are_those_of_the_elements(suite)


def test_a_rare_fault_is_not_hidden_behind_a_common_one():
    suite = written(failures=failing(range(1000)) + failing([1000], cause="rare"))
    assert suite.find(f"*[@name='{ROW.format(1000)}']/failure") is not None
