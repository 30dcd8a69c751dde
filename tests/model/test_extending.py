"""Add throwaway operations to a copy of the project, the first as docs/extending.md shows."""

import re
import shutil
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from running import ROOT, TESTS, environment, logitcheck, reported

BLOCKS = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/extending.md").read_text(), re.S)


@pytest.fixture
def extend(here, tmp_path):
    for folder in ("src", "spec", "ports", "vectors"):
        shutil.copytree(ROOT / folder, folder)
    here("command", f'#!/bin/sh\nexec {sys.executable} -m logitcheck "$@"').chmod(0o755)
    copy = {"command": tmp_path / "command", "env": {"PYTHONPATH": tmp_path / "src"}}

    def insert(file, text, before):
        source = Path(file).read_text()
        assert source.count(before) == 1
        here(file, source.replace(before, text + before))

    def add(name, record, reference, formula, clause, setting=""):
        insert("src/logitcheck/model/operations.py", record, '    Operation("filter"')
        insert("src/logitcheck/model/operations.py", setting, '    Setting("seed"')
        insert("src/logitcheck/reference/operations.py", reference, "@quiet\ndef softmax")
        insert("src/logitcheck/reference/operations.py", f'"{name}", ', '"softmax"]')
        here(f"src/logitcheck/truth/operations/{name}.py", formula)
        insert("spec/operations.md", clause, "### TEMP-1")
        command = [sys.executable, TESTS / "model/schemas.py"]
        subprocess.run(command, check=True, env=environment(**copy["env"]))
        only_its_own = f'if op == "{name}"]'  # the others are built by another test
        building = Path("src/logitcheck/vectors/building.py")
        here(building, building.read_text().replace("family.ops]", f"family.ops {only_its_own}"))
        assert logitcheck("vectors", "build", **copy).status == 0
        return partial(reported, **copy)

    return add


def test_the_manuals_perplexity(extend, here):
    run = extend("perplexity", *BLOCKS[:4])
    assert run("run", "python", "--op", "perplexity").port["passed"] > 1300
    assert run("fuzz", "python", "--op", "perplexity", "--cases", 300).port["passed"] == 300
    np.save("rows.npy", np.random.default_rng(0).normal(0, 3, (20, 500)))
    here("kernel.py", "import logitcheck\nperplexity = lambda z: 2 ** logitcheck.entropy(z)")
    calls = ("--call", "logitcheck:perplexity", "--call", "kernel.py:perplexity")
    sound, wrong = run("run", *calls, "--logits", "rows.npy").report["ports"]
    assert (sound["passed"], wrong["failed"], wrong["causes"]) == (20, 20, [])


WEIGHTED = """
@quiet
def weighted(logits, gain, *, temperature=1.0, axis=-1, masked=False):
    p = softmax(np.float64(logits), temperature=temperature, axis=axis, masked=masked)
    return p * gain
"""
WEIGHTED_FORMULA = """
from logitcheck.truth.formula import Formula
FORMULA = Formula(
    value=lambda row: row.p * row.given("gain"),
    bound=lambda b, size: b.probability(b.row.p) * abs(b.row.given("gain")) + b.stored(size),
)
"""
WEIGHTED_CHECKS = """
import numpy as np, pytest, logitcheck
from logitcheck.model.requests import Request
from logitcheck.truth.oracle import expect

# Equal logits are not interchangeable once their gains differ.
stored = expect(Request("weighted", "float64", [0, 0, 0, 0], gain=[1, -2, 1, 8]))
assert stored.result.tolist() == [0.25, -0.5, 0.25, 2]
z, gain = np.random.default_rng(0).integers(-3, 4, (2, 40, 3)).astype(float)
got = logitcheck.weighted(z, gain, axis=0)
logitcheck.assert_conforms("weighted", z, got, gain=gain, axis=0, grade="strict")
with pytest.raises(AssertionError, match="3 of 3 rows"):
    logitcheck.assert_conforms("weighted", z, got, gain=gain[::-1], axis=0)
"""


def test_an_operation_with_a_second_array(extend, tmp_path):
    run = extend(
        "weighted",
        '    Operation("weighted", "W-1", "candidate", ("axis", "gain")),\n',
        WEIGHTED,
        WEIGHTED_FORMULA,
        "### W-1: weighted is p times the gain\n\n",
        '    Setting("gain", float, per="candidate", usual=-0.3, in_dtype=True),\n',
    )
    chosen = [f"--select=weighted/{family}/*" for family in ("axis", "ordinary", "masks")]
    ran = run("run", "python", "--call", "logitcheck:weighted", *chosen)
    assert (ran.status, [port["passed"] > 100 for port in ran.report["ports"]]) == (0, [True] * 2)
    env = environment(PYTHONPATH=tmp_path / "src")
    subprocess.run([sys.executable, "-c", WEIGHTED_CHECKS], check=True, env=env)
