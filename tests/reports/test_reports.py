import json
import re
import shlex
from pathlib import Path

import jsonschema
import pytest
from running import FEW, ROOT, TRIGGER, logitcheck, reported, small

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


def test_a_failure_reads_as_the_readme_shows_and_replays(here):
    shown = (ROOT / "README.md").read_text()
    here("my_kernel.py", shown.split("```python\n")[1].split("```")[0])
    command, *lines = shown.split("```console\n$ ")[1].split("```")[0].splitlines()
    ran = reported(*shlex.split(command)[1:])
    counts = re.compile(r"\b\d{3}\b")  # a case near its bound may differ between processors
    assert counts.sub("N", ran.out).splitlines() == [counts.sub("N", line) for line in lines]
    again = reported(*shlex.split(lines[-1].split("replay: ")[1])[1:])
    assert (again.failed_ids, again.port["passed"]) == ([ran.port["groups"][0]["first"]], 0)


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


def test_the_summary_is_appended_and_holds_no_live_markup(hostile):
    lines = (hostile[0] / "summary.md").read_text().splitlines()
    assert lines[:2] == ["earlier step", "## logitcheck"]
    assert any(TRIGGER in line for line in lines)
    assert all(line.startswith("    ") for line in lines if "<script" in line or "`" in line)
    assert len({line.count("|") for line in lines if line.startswith("|")}) == 1


def test_a_report_that_cannot_be_written_is_an_error(here):
    here("file", "")
    ran = logitcheck("run", *small(), *FEW, "--json", "file/report.json")
    assert (ran.status, "conforms" in ran.out, "file" in ran.err) == (2, True, True)
    assert Path("file").read_text() == ""
