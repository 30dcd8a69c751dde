"""Walk the records, and hold every layer to them."""

import inspect
import json
import runpy
from functools import cache

import jsonschema
import numpy as np
import pytest
from running import ROOT, TESTS

import logitcheck
from logitcheck.adapters import guessing
from logitcheck.adapters.finding import op_in_name
from logitcheck.adapters.reference import answer
from logitcheck.harness import manifest, wire
from logitcheck.harness.eligibility import skip_reason
from logitcheck.model.clauses import ERRORS, titles
from logitcheck.model.messages import Hello
from logitcheck.model.operations import FEATURES, MARKS, OPERATIONS, OPS, STEPS
from logitcheck.model.precision import DTYPE_NAMES
from logitcheck.model.requests import Request
from logitcheck.model.runs import Run
from logitcheck.truth.cases import solved
from logitcheck.truth.operations import FORMULAS
from logitcheck.vectors import loading

PAIRS = [(op, name) for op, operation in OPERATIONS.items() for name in operation.settings]
LOGITS = [0.5, 2.0, -1.0]


@cache
def cases_of(op):
    return [case for case in loading.load() if case.request.op == op]


def test_the_schemas_follow_from_the_records():
    for file, text in runpy.run_path(TESTS / "model/schemas.py")["derived"]().items():
        assert file.read_text() == text, "run `make schemas`"


@pytest.mark.parametrize("op", OPS)
def test_every_layer_knows_the_operation(op):
    operation = OPERATIONS[op]
    assert op in titles()[operation.clause] or operation.result == "draw"
    assert (op in FORMULAS) == (operation.result != "draw")
    assert op_in_name(f"kernels.py:fused_{op}_v2") == op
    assert op in manifest.read_manifest(ROOT / "ports/python").require
    assert {case.request.dtype.name for case in cases_of(op)} == set(DTYPE_NAMES)

    function = getattr(logitcheck, op)
    assert next(iter(inspect.signature(function).parameters)) == "logits"
    assert set(inspect.signature(function).parameters) == {"logits", *operation.settings} - {*MARKS}
    assert guessing.bind(function, operation, Run()).names == {n: n for n in ("logits", *operation.settings) if n not in MARKS}  # fmt: skip

    request = Request.fitted(op, "float32", LOGITS)
    got = answer(request)
    assert np.shape(got) == request.result_shape
    given = {n: v for n, v in request.settings.items() if n not in ("draws", "seed")}
    logitcheck.assert_conforms(op, LOGITS, got, dtype="float32", grade="strict", **given)
    with pytest.raises(AssertionError):
        logitcheck.assert_conforms(op, LOGITS, got + 1, dtype="float32", **given)

    masked = Request.fitted(op, "float32", [-np.inf], masked=True)
    assert solved("", masked, "").error == (None if operation.takes_all_masked else "all_masked")


@pytest.mark.parametrize(("op", "name"), PAIRS)
def test_every_layer_knows_the_setting(op, name):
    operation, setting = OPERATIONS[op], OPERATIONS[op].settings[name]
    on = [case for case in cases_of(op) if case.request.is_on(name)]
    case = next(
        each
        for each in on
        if name in each.request.settings and not (each.error or each.strict_only)
    )

    for alias in setting.aliases:
        function = eval(f"lambda z, *more, {alias}=None: z")
        assert guessing.bind(function, operation, Run()).names[name] == alias

    for lacking in FEATURES:
        hello = Hello(1, "", OPS, DTYPE_NAMES, tuple(set(FEATURES) - {lacking}))
        if lacking == setting.feature:
            assert skip_reason(case, hello, "stable") == f"{lacking} not declared"
    hello = Hello(1, "", OPS, DTYPE_NAMES, FEATURES)
    assert skip_reason(case, hello, "stable") == ""

    message = json.loads(wire.request_lines(case, 1, hello, None))
    schema = json.loads((ROOT / "spec/schemas/wire.schema.json").read_text())
    jsonschema.validate(message, schema | {"anyOf": [{"$ref": "#/$defs/request"}]})
    assert message[name] == case.request.fields()[name]

    if setting.off is not None and name not in MARKS:  # the reference's default changes nothing
        default = inspect.signature(getattr(logitcheck, op)).parameters[name].default
        assert default == setting.off or (default is None and not setting.off)
        plain = Request.fitted(op, "float64", LOGITS)
        assert np.array_equal(answer(plain.replace(**{name: setting.off})), answer(plain))

    if setting.error:
        assert setting.error in ERRORS
        bad = {"order": STEPS[:2], "history": [-1], "logit_bias": {-1: 0}}.get(
            name, np.nan if setting.kind is float else -1
        )
        bad = [bad] * len(LOGITS) if setting.per in ("candidate", "class") else bad
        request = Request.fitted(op, "float64", LOGITS, **{name: bad})
        assert solved("", request, "").error == setting.error
        with pytest.raises(logitcheck.LogitError) as raised:
            answer(request)
        assert raised.value.code == setting.error
        assert any(each.error == setting.error for each in on)
