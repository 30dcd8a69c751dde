import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest
from running import ROOT, logitcheck, reported

from logitcheck.harness import ports
from logitcheck.harness.ports import BUNDLED_PORTS

PUBLISHED = [
    ("softmax", [2.4, 1.1, 0.2], {}, "0.7229 0.1970 0.0801"),
    ("softmax", [102.4, 101.1, 100.2], {}, "0.7229 0.1970 0.0801"),
    ("softmax", [2.4, 1.1, 0.2], {"temperature": 0.5}, "0.9203 0.0684 0.0113"),
    ("softmax", [2.4, 1.1, 0.2], {"temperature": 2}, "0.5391 0.2814 0.1795"),
    ("softmax", [2, 1, 0.1], {}, "0.659 0.242 0.099"),
    ("cross_entropy", [2, 1, 0.1], {"target": 0}, "0.417"),
    ("cross_entropy", [2, 1, 0.1], {"target": 2}, "2.317"),
    ("softmax", [1000, 1001], {}, "0.269 0.731"),
    ("softmax", [0, 1], {}, "0.269 0.731"),
    ("softmax", [1, 1, 1, 1], {}, "0.25 0.25 0.25 0.25"),
]


def test_each_port_meets_strict_on_every_vector():
    ran = reported("run")
    assert (ran.status, [port["grade"] for port in ran.report["ports"]]) == (0, ["strict"] * 4)
    for port in ran.report["ports"]:
        assert set(port["skips"]) <= {"float16 not declared", "bfloat16 not declared"}


@pytest.mark.parametrize("port", BUNDLED_PORTS)
def test_the_port_survives_fuzzing(port):
    cases = int(os.environ.get("LOGITCHECK_FUZZ_CASES", 3000))
    ran = reported("fuzz", port, "--cases", cases)
    assert (ran.status, ran.port["passed"]) == (0, cases), ran.out


@pytest.mark.parametrize("port", BUNDLED_PORTS)
def test_the_published_digits(port):
    requests = "".join(
        json.dumps({"id": 1, "op": op, "dtype": "float64", "logits": z, "temperature": 1} | more)
        + "\n"
        for op, z, more, _ in PUBLISHED
    )
    replies = logitcheck("serve", port, stdin=requests).out.splitlines()[1:]
    results = [json.loads(line)["result"] for line in replies]
    for result, (*_, digits) in zip(results, PUBLISHED, strict=True):
        values, places = (
            result if isinstance(result, list) else [result],
            len(digits.split()[0]) - 2,
        )
        assert " ".join(f"{value:.{places}f}" for value in values) == digits
    assert f"{results[0][0] / results[0][1]:.2f}" == "3.67"


def beside_the_adapter(port, name):
    *interpreter, adapter = ports.bundled(port).launch(download=True).argv
    return interpreter, str(Path(adapter).with_stem(name))


@pytest.mark.parametrize(
    ("port", "label", "figures"),
    [
        ("typescript", "Candidate 1  logit 2.4", [0, 2, 3]),
        ("go", "logit 2.4", [0, 2, 3]),
        ("cpp", "loss for class 2: 2.317", [4, 5, 6, 7]),
    ],
)
def test_the_example(port, label, figures):
    interpreter, example = beside_the_adapter(port, "example")
    printed = subprocess.check_output([*interpreter, example], text=True)
    assert label in printed
    assert {digits for row in figures for digits in PUBLISHED[row][3].split()} < set(
        printed.split()
    )


def test_typescript_throws_its_own_kinds_of_error():
    node, library = beside_the_adapter("typescript", "softmax")
    script = f"""
        import {{ candidates, logSumExp, softmax }} from {json.dumps(Path(library).as_uri())};
        const kind = (call) => {{ try {{ call(); }} catch (error) {{ return error.name; }} }};
        console.log(JSON.stringify([
          kind(() => softmax([])), kind(() => logSumExp([1], {{ temperature: 0 }})),
          kind(() => candidates([1, NaN])), kind(() => softmax([-Infinity])), candidates([5]),
        ]));"""
    assert json.loads(subprocess.check_output([*node, "--input-type=module", "-e", script])) == [
        *("RangeError", "RangeError", "TypeError", "TypeError"),
        [{"label": "Candidate 1", "logit": 5, "probability": 1}],
    ]


@pytest.mark.parametrize(
    ("file", "line", "broken", "clause"),
    [
        ("typescript/src/softmax.ts", "Math.log1p(rest)", "Math.log(1 + rest)", "ALG-6"),
        ("go/softmax/softmax.go", "z > logits[top]", "z < logits[top]", "ALG-1"),
        ("cpp/softmax.hpp", "target < 0 || ", "", "ERR-5"),
    ],
)
def test_breaking_one_line_fails_and_names_the_clause(here, file, line, broken, clause):
    port = file.split("/")[0]
    shutil.copytree(ROOT / "ports" / port, port)
    source = Path(file).read_text()
    assert line in source
    here(file, source.replace(line, broken))
    ran = reported("run", f"./{port}", "--op", "cross_entropy")
    assert ran.status == 1
    assert clause in {failure["clause"] for failure in ran.port["failures"]}
    assert "also a folder here" in logitcheck("run", port).err
