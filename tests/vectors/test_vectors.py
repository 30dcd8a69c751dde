import json
import re
import shutil
import sys
from pathlib import Path

import jsonschema
import numpy as np
import pytest
from running import ROOT, TESTS, logitcheck, reported, small

from logitcheck.model.arrays import expand
from logitcheck.vectors import loading

VECTORS = ROOT / "vectors"


def contents(folder):
    return {f.relative_to(folder): f.read_bytes() for f in folder.rglob("*") if f.is_file()}


def test_a_rebuild_gives_the_committed_bytes(tmp_path):
    (tmp_path / "mine.txt").write_text("kept")
    assert logitcheck("vectors", "build", tmp_path).status == 0
    (tmp_path / "mine.txt").unlink()
    assert contents(tmp_path) == contents(VECTORS)
    assert sum(map(len, contents(VECTORS).values())) < 8_000_000


def test_strict_lies_inside_stable_and_holds_the_result():
    for case in loading.load():
        for each in case.expect.outcomes or [case.expect] * bool(case.expect.stable):
            ends = each.stable.low, each.strict.low, each.result, each.strict.high, each.stable.high
            ends = np.array(list(map(expand, ends)))
            assert (ends[:-1] <= ends[1:]).all() or np.isnan(ends).all(), case.id  # CE-6


@pytest.mark.parametrize("name", ["vectors", "wire", "report"])
def test_the_schemas_are_schemas(name):
    schema = json.loads((ROOT / f"spec/schemas/{name}.schema.json").read_text())
    jsonschema.Draft202012Validator.check_schema(schema)
    assert not jsonschema.Draft202012Validator(schema).is_valid({})


def test_the_specs_example_and_a_format_1_file_are_valid(here):
    here(
        "example.json",
        re.search(r"```json\n(.*?)```", (ROOT / "spec/vectors.md").read_text(), re.S)[1],
    )
    ran = logitcheck("vectors", "validate", "example.json", TESTS / "vectors/format-1.json")
    assert (ran.status, ran.err) == (0, "")


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda c: c["expect"]["result"].__setitem__(1, 0.2), "expect.result[1]: stored 0.2"),
        (lambda c: c["expect"]["stable"]["high"].__setitem__(0, 1), "expect.stable.high[0]"),
        (lambda c: c["expect"]["strict"]["low"].pop(), "expect.strict.low: holds 2 values"),
        (lambda c: c.update(expect={"error": "all_masked"}), "expect: must hold result"),
        (lambda c: c.update(clauses=["SM-99"]), "clauses: the spec has no SM-99"),
        (lambda c: c.update(colour=1), "'colour' was unexpected"),
        (lambda c: c.update(strict_only=True), "strict_only: must be false"),
        (lambda c: c["request"].update(dtype="float8"), "request.dtype"),
        (lambda c: c["request"].update(logits=[1, None]), "request.logits[1]"),
        (lambda c: c["request"].update(shape=[2, 2], axis=0), "request.shape"),
        (lambda c: c["request"].update(dtype="float32"), "request.logits: not exact"),
        (lambda c: c["request"].update(target=0), "request.op"),
    ],
)
def test_an_error_names_the_file_the_case_and_the_field(here, spoil, message):
    content = json.loads((VECTORS / "softmax/published.json").read_text())
    spoil(content["cases"][0])
    here("bad.json", json.dumps(content))
    for ran in (
        logitcheck("vectors", "validate", "bad.json"),
        logitcheck("run", *small(), "--vectors", "bad.json"),
    ):
        assert ran.status == 2
        assert "bad.json: case softmax/published/2.4-1.1-0.2/float64: " in ran.err
        assert message in ran.err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"format":1,"cases":[NaN]}', "Non-finite numbers are the strings"),
        ('{"format":1,"cases":[]}', "non-empty"),
        ('{"format":2,"cases":[]}', "needs a newer logitcheck"),
        ("[" * 100_000, "bad.json"),
        ("", "bad.json"),
        (b"{\xe9}", "not UTF-8"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_is_refused(here, text, message):
    ran = logitcheck("vectors", "validate", here("bad.json", text))
    assert ran.status == 2
    assert message in ran.err


def test_ids_are_unique_across_files(here):
    for name in ("a.json", "b.json"):
        shutil.copy(VECTORS / "softmax/single.json", name)
    assert "id: also used in a.json" in logitcheck("vectors", "validate", ".").err


def test_a_whole_suite_must_test_every_clause(here):
    shutil.copy(VECTORS / "softmax/single.json", ".")
    assert logitcheck("vectors", "validate", ".").status == 0
    shutil.copy(VECTORS / "SHA256SUMS", ".")
    assert "no vector tests these clauses: LSM-1" in logitcheck("vectors", "validate", ".").err


def test_a_file_that_passed_is_checked_again_once_it_changes(here):
    file = here("mine.json", b"\xef\xbb\xbf" + (VECTORS / "softmax/single.json").read_bytes())
    assert logitcheck("run", *small(), "--vectors", file).status == 0
    here("mine.json", file.read_bytes().replace(b'"result":[1.0]', b'"result":[2.0]'))
    assert logitcheck("run", *small(), "--vectors", file).status == 2


def test_export_expands_long_rows_into_valid_files(here):
    chosen = ("--select", "*/peak/1024-of-1025/float32", "--select", "sample/vocabulary/2049*")
    assert logitcheck("vectors", "export", "out", *chosen).status == 0
    (case,) = json.loads(Path("out/softmax/peak.json").read_text())["cases"]
    assert case["request"]["logits"] == [-2000] * 1024 + [-1000]
    assert case["expect"]["result"] == [0] * 1024 + [1]
    assert reported("run", "python", "--vectors", "out").port["passed"] == 10
    assert "exists already" in logitcheck("vectors", "export", "out", *chosen).err


def test_add_appends_true_cases_and_loses_nothing(here):
    add = ("vectors", "add", "mine.json")
    assert logitcheck(*add, "-1.5", "0.1", "-inf", "--dtype", "float16", "--name", "a").status == 0
    assert logitcheck(*add, "1,2,3", "--op", "cross_entropy", "--target", "2").status == 0
    assert logitcheck(*add, "1", "2", "--op", "sample", "--top-k", "1").status == 0
    for bad, message in {
        ("4", "--dtype", "float16", "--name", "a"): "another case named",
        ("1", "--op", "cross_entropy"): "needs --target",
        ("1e9", "--dtype", "float16"): "too large",
        ("1", "--name", "no spaces"): "id",
        ("1", "--top-k", "1"): "softmax takes no --top-k",
    }.items():
        ran = logitcheck(*add, *bad)
        assert (ran.status, message in ran.err) == (2, True), ran.err
    assert "ending in .json" in logitcheck("vectors", "add", 1, 2, 3).err
    assert reported("run", "python", "--vectors", "mine.json").port["passed"] == 3


def test_a_released_file_opens_and_is_graded_as_today():
    ran = reported("run", "python", "--grade", "stable", "--vectors", TESTS / "vectors/format-1-overflow.json")  # fmt: skip
    assert (ran.status, ran.port["passed"], ran.port["skips"]) == (0, 1, {"strict only": 2})


def test_only_what_has_passed_is_not_proved_again(here):
    text = (TESTS / "vectors/format-1.json").read_text()
    here("good.json", text)
    unable = (
        "import logitcheck.vectors.validation as v, logitcheck.cli as c; v.solved = None; c.main()"
    )

    def without_the_oracle(*words):
        words = ("-c", unable, "vectors", "validate", "good.json", *words)
        return logitcheck(*words, command=sys.executable, env={"LOGITCHECK_CACHE": "cache"}).status

    assert without_the_oracle("--changed") == 2
    assert (
        logitcheck("vectors", "validate", "good.json", env={"LOGITCHECK_CACHE": "cache"}).status
        == 0
    )
    assert (without_the_oracle("--changed"), without_the_oracle()) == (0, 2)
    here("good.json", text + "\n")
    assert without_the_oracle("--changed") == 2
