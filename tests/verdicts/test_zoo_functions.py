import pytest
from running import ROOT
from zoo.functions import FAULTY, MAY_BE_MEANT, SOUND, plain, uniform_for_a_masked_row

import logitcheck
from logitcheck.checks.gate import Gate
from logitcheck.model.ids import CaseId
from logitcheck.model.runs import Run
from logitcheck.reports.grouping import groups

WIDE = {"op": ("softmax",), "dtype": ("float32", "float64")}


def checked(function, **options):
    return Gate(function, **WIDE | options).check_whole()


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_function_passes_and_only_what_it_has_no_parameter_for_is_skipped(name):
    result = checked(SOUND[name])
    assert result.exit_status == 0
    reasons = {each for each in result.skips if not each.startswith(("no temp", "validation"))}
    assert reasons == {"strict only", "no gradient", "the function takes no axis"}


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_function_fails_in_each_dtype(name):
    function, families, cause = FAULTY[name]
    result = checked(function)
    failed = [CaseId.parse(failure.id) for failure in result.failures]
    assert (result.exit_status, result.obstacles) == (1, [])
    assert {each.family for each in failed} == families
    assert {each.dtype for each in failed} == set(WIDE["dtype"])
    assert groups(result)[0].cause == cause


@pytest.mark.parametrize("name", MAY_BE_MEANT)
def test_what_may_be_meant_gets_one_command_that_settles_it(name):
    function, options = MAY_BE_MEANT[name]
    families = ("ordinary", "masks", "ranks", "views", "long-paths", "undefined-rows")
    few = {"vectors": tuple(str(ROOT / f"vectors/softmax/{each}.json") for each in families)}
    first, second = checked(function, **few), checked(function, **few | options)
    assert (first.exit_status, second.exit_status) == (2, 0)
    assert first.settle == Run(**WIDE | few | options).command(["--call", f"zoo.functions:{name}"])
    assert first.totals["passed"] == second.totals["passed"] >= 20


@pytest.mark.parametrize("name", ["normalises_everything_together", "asserts_contiguous"])
def test_a_claim_that_is_untrue_is_held_against_it(name):
    function, _ = MAY_BE_MEANT[name]
    result = checked(function, rank=2, select=["*/ranks/2x2-zeros/*", "*/views/transposed-2x2/*"])
    assert result.exit_status == {"asserts_contiguous": 2}.get(name, 1)


def test_the_values_that_shipped():
    for function, case, told in (
        (MAY_BE_MEANT["normalises_everything_together"][0], "ranks/2x2-zeros", "got 0.25   expected 0.5"),
        (FAULTY["reads_storage_order"][0], "views/transposed-2x2", "expected 0.11920292"),
        (FAULTY["skips_nan"][0], "undefined-rows/0-and-nan", "got [1, 0]   expected NaN"),
        (uniform_for_a_masked_row, "invalid/all-masked", "got [0.5, 0.5]   expected NaN, zeros"),
    ):  # fmt: skip
        chosen = {"op": "softmax", "select": f"softmax/{case}/float32", "rank": 2}
        logitcheck.check(plain, **chosen)
        with pytest.raises(AssertionError, match="does not conform") as raised:
            logitcheck.check(function, **chosen)
        assert told in str(raised.value)
