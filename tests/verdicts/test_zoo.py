"""The suite's own test: each member is judged by the stored vectors alone."""

import os

import pytest
from running import ROOT, member, reported
from zoo import FAULTY, SOUND
from zoo.judging import fails_by_a_value, fuzzed, judged

from logitcheck.model.operations import FEATURES
from logitcheck.model.precision import DTYPE_NAMES


def test_the_zoo_is_what_the_manual_says():
    explained = sum(fault.cause is not None for fault in FAULTY.values())
    trust = (ROOT / "docs/trust.md").read_text()
    assert (
        f"holds {len(FAULTY)} implementations with one fault each, and {len(SOUND)} sound" in trust
    )
    assert f"For {explained} the first cause shown is the true one" in trust
    readme = (ROOT / "README.md").read_text()
    assert f"all {len(FAULTY)} faulty implementations in the project's zoo and pass its {len(SOUND)} sound" in readme  # fmt: skip


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_member_fails_everywhere_and_its_cause_comes_first(name):
    fault = FAULTY[name]
    assert all(fails_by_a_value(fault, op, dtype) for op in fault.ops for dtype in fault.dtypes)
    dtype = "float32" if "float32" in fault.dtypes else fault.dtypes[0]
    ran = judged(fault, fault.grade, op=fault.ops[:1], dtype=(dtype,))
    assert (ran.status, ran.port["problems"]) == (1, [])
    assert ran.port["groups"][0]["cause"] == fault.cause
    assert ("likely cause" in ran.out) == bool(fault.cause)


@pytest.mark.parametrize("name", [name for name in FAULTY if FAULTY[name].grade == "strict"])
def test_a_fault_of_strict_passes_stable(name):
    assert judged(FAULTY[name]).status == 0


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_member_passes_in_every_dtype(name):
    ran = judged(SOUND[name])
    assert ran.status == 0, ran.out
    undeclared = {f"{each} not declared" for each in FEATURES if each not in SOUND[name].features}
    assert set(ran.port["skips"]) <= {"strict only", "another filter order", *undeclared}


def declared(member):
    return member.ops, member.features, member.fixed_order


@pytest.mark.parametrize(
    "first", {declared(SOUND[name]): name for name in reversed(SOUND)}.values()
)
def test_each_sound_member_survives_fuzzing(first):
    """Those that declare the same get the same cases, which are drawn and solved once."""
    cases = fuzzed(int(os.environ.get("LOGITCHECK_FUZZ_CASES", 1000)), *declared(SOUND[first]))
    for sound in (each for each in SOUND.values() if declared(each) == declared(SOUND[first])):
        ran = judged(sound, cases=cases)
        assert (ran.status, ran.port["passed"]) == (0, len(cases)), ran.out


def test_one_case_that_fits_several_faults_gets_no_guess():
    ran = reported("run", *member("no-shift"), "--select", "softmax/negative/minus-1000/float32")
    assert (ran.status, ran.port["causes"]) == (1, [])
    assert "ALG-1: the peak is the largest logit" in ran.out
    assert "likely cause" not in ran.out


def test_a_member_gets_the_same_report_as_a_process():
    chosen = ("--op", "log_softmax", "--op", "cross_entropy")
    direct = judged(FAULTY["log-of-softmax"], op=chosen[1::2], dtype=DTYPE_NAMES)
    wired = reported("run", *member("log-of-softmax"), *chosen)
    for ran in (direct, wired):
        del ran.port["name"]
        for failure in ran.port["failures"]:
            del failure["replay"]
    assert direct.report == wired.report
