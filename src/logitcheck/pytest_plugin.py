"""Gate a function or a port from pytest. Until `conformance` is called, this imports nothing."""

import sys
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from logitcheck.checks.gate import Gate


def pytest_addoption(parser: "pytest.Parser") -> None:
    grades = "stable", "accurate", "strict"
    parser.getgroup("logitcheck").addoption(
        "--logitcheck-grade", choices=grades, help="judge every port at this grade"
    )


@pytest.fixture(scope="session")
def logitcheck_gates() -> "Iterator[set[Gate]]":
    """Stops the ports that conformance tests started."""
    gates: set[Gate] = set()
    yield gates
    if problems := [problem for gate in gates for problem in gate.close()]:
        pytest.fail("\n".join(problems), pytrace=False)


def conformance(function: Callable[..., Any] | str | None = None, **settings: Any) -> Any:
    """A test for each family of cases. Assign the result to a name that starts with `test`.

    Give a function (or `"module:function"`), `port=` or `cmd=`. The other keywords are the options
    of `logitcheck run`, with underscores: `op`, `dtype`, `select`, `grade`, `require`, `timeout`,
    `vectors`, `known_failures`, `device` and the rest of `--call`'s.
    """
    from logitcheck.checks.gate import Gate
    from logitcheck.host.errors import CannotCheck

    caller = sys._getframe(1)
    if caller.f_code.co_name.startswith("test"):  # the tests that it makes would never be run
        pytest.fail("inside a test, call logitcheck.check in place of conformance", pytrace=False)
    try:
        gate = Gate(function, **settings)
    except CannotCheck as reason:
        pytest.fail(f"logitcheck: {reason}", pytrace=False)

    @pytest.mark.parametrize("family", list(gate.families))
    def test(family: str, logitcheck_gates: set[Gate], pytestconfig: "pytest.Config") -> None:
        logitcheck_gates.add(gate)
        outcome, message = gate.check(family, pytestconfig.getoption("logitcheck_grade"))
        if outcome == "failed":
            pytest.fail(message, pytrace=False)
        if outcome == "known":
            pytest.xfail(message)
        if outcome == "skipped":
            pytest.skip(message)

    in_class = "__qualname__" in caller.f_locals
    return staticmethod(test) if in_class else test
