import json
import shlex
from pathlib import Path
from xml.etree import ElementTree

import jsonschema
import pytest
from running import FEW, ROOT, TRIGGER, logitcheck, member, reported, small

SCRIPT = "<script>alert(1)</script>"


@pytest.fixture(scope="module")
def hostile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("reports")
    (folder / "summary.md").write_text("earlier step\n")
    ports = (*small("hostile"), *small("wrong"), *small(), "--cmd", "false")
    files = (
        "--junit",
        "junit.xml",
        "--html",
        "deep/page.html",
        "--select",
        "softmax/[hs][oh]*/float64",
    )
    return folder, reported(
        "run", *ports, *FEW, *files, cwd=folder, env={"GITHUB_STEP_SUMMARY": "summary.md"}
    )


def test_a_failure_reads_as_the_manual_shows_and_replays():
    ran = reported("run", *member("log-of-softmax"), "--op", "cross_entropy", "--dtype", "float64")
    heading, inputs, values, cause, last = ran.out.split("\n\n")[2].splitlines()
    assert heading.startswith("FAIL  log-of-softmax  cross_entropy/underflow/")
    assert heading.endswith("CE-2: the loss is finite for finite logits")
    assert inputs.startswith("      logits [")
    assert inputs.endswith("target 1")
    assert values.startswith("      got Infinity   expected ")
    assert cause.startswith("      likely cause: log(softmax(z)) in two steps.")
    assert last.startswith(f"      {ran.port['failed'] - 1} more cases fail this way.   replay: ")
    again = reported(*shlex.split(last.split("replay: ")[1])[1:])
    assert (again.failed_ids, again.port["passed"]) == ([heading.split()[2]], 0)


def test_json_fits_its_schema(hostile):
    report = hostile[1].report
    jsonschema.validate(report, json.loads((ROOT / "spec/schemas/report.schema.json").read_text()))
    assert SCRIPT in report["ports"][0]["failures"][0]["output"]


def test_a_ports_text_cannot_act_in_the_terminal(hostile):
    out = hostile[1].out
    assert SCRIPT + r"\x1b[2J\x00" in out
    assert all(
        line.isprintable() and not line.strip().startswith("::") for line in out.splitlines()
    )
    assert "##[" not in out


def test_junit_counts_agree_with_json(hostile):
    folder, ran = hostile
    suites = ElementTree.parse(folder / "junit.xml").getroot()
    for suite, port in zip(suites[:3], ran.report["ports"], strict=False):
        assert int(suite.get("tests")) == port["passed"] + port["failed"] + port["skipped"]
        assert len(suite.findall("*/skipped")) == int(suite.get("skipped")) == port["skipped"] > 0
        assert [case.get("name") for case in suite.findall("*[failure]")] == [TRIGGER] * port[
            "failed"
        ]
    assert SCRIPT in suites[0].find("*/failure").text
    assert "no hello" in suites[3].find("*/error").get("message")


def test_the_summary_is_appended_and_holds_no_live_markup(hostile):
    lines = (hostile[0] / "summary.md").read_text().splitlines()
    assert lines[:2] == ["earlier step", "## logitcheck"]
    assert any(TRIGGER in line for line in lines)
    assert all(line.startswith("    ") for line in lines if "<script" in line or "`" in line)
    assert len({line.count("|") for line in lines if line.startswith("|")}) == 1


def test_the_page_in_a_browser(hostile, visit):
    page = visit(hostile[0] / "deep/page.html")
    assert SCRIPT in page.locator("#port-1 h2").inner_text()
    assert SCRIPT in page.locator("#port-1 .failure").text_content()
    assert page.locator("script").count() == 0
    assert f"--select '{TRIGGER}'" in page.locator("#port-2 .failure code").text_content()
    cells = page.locator("#clauses tr", has_text="ALG-1").locator("td").all_inner_texts()
    assert [cell.startswith("FAIL") for cell in cells] == [True, True, False, False]
    bound = page.locator("#port-2 svg line[stroke='var(--bad)']").bounding_box()["y"]
    assert page.locator("#port-2 ellipse.bad").bounding_box()["y"] < bound
    assert all(
        dot.bounding_box()["y"] > bound for dot in page.locator("#port-2 ellipse.good").all()
    )
    assert (
        page.locator("#port-3 ellipse.bad").count() == 0 < page.locator("#port-3 ellipse").count()
    )
    assert "overflow/1000-and-1001" in page.locator("#port-2 .accuracy tbody").inner_text()
    page.set_viewport_size({"width": 380, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380


def test_a_report_that_cannot_be_written_is_an_error(here):
    here("file", "")
    ran = logitcheck("run", *small(), *FEW, "--json", "file/report.json")
    assert (ran.status, "conforms" in ran.out, "file" in ran.err) == (2, True, True)
    assert Path("file").read_text() == ""
