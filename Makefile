PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin

.PHONY: check test lint schemas bench libraries tolerances soak mutants causes

check: $(VENV)/.ready
	$(BIN)/logitcheck vectors validate --changed
	$(BIN)/logitcheck run

# One more worker than cores, since some tests wait for a port that hangs.
test: $(VENV)/.ready-dev $(VENV)/.browser
	$(BIN)/python -m compileall -q src tests
	$(BIN)/pytest -n $$(($$(getconf _NPROCESSORS_ONLN) + 1)) --dist worksteal

lint: $(VENV)/.ready-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(BIN)/python .ci/lint_ports.py

schemas: $(VENV)/.ready
	$(BIN)/python tests/model/schemas.py

bench: $(VENV)/.ready-dev $(VENV)/.ready-libraries
	$(BIN)/python tests/benchmarks/bench.py

# SciPy, PyTorch, JAX, ONNX Runtime, transformers, llama.cpp and real distilgpt2 logits.
libraries: $(VENV)/.ready-libraries $(VENV)/llama/.complete
	$(BIN)/python tests/libraries/table.py
	$(BIN)/pytest tests/libraries

tolerances: $(VENV)/.ready-libraries
	PYTHONPATH=tests $(BIN)/python tests/libraries/tolerances.py

# 100,000 fuzzed cases for each bundled port and each sound member of the zoo.
soak: $(VENV)/.ready-dev
	LOGITCHECK_FUZZ_CASES=100000 $(BIN)/pytest -n auto -k survives_fuzzing

causes: $(VENV)/.ready
	$(BIN)/python tests/causes/measure.py

mutants: $(VENV)/.ready-dev
	$(BIN)/python tests/ports/mutants.py

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.ready: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/.ready-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	$(BIN)/python -m compileall -q src
	touch $@

$(VENV)/llama/.complete: | $(VENV)/.ready
	$(BIN)/python -m logitcheck.harness.conda $(VENV)/llama 'llama.cpp=9222=cpu*'

# The pages are tested in Chromium: one on PATH, else the system's package, else Playwright's.
$(VENV)/.browser: | $(VENV)/.ready-dev
	[ -n "$$CHROMIUM" ] || command -v chromium || command -v chromium-browser || command -v google-chrome \
		|| { [ "$$(id -u)" = 0 ] && apt-get update -qq && apt-get install -y -qq chromium; } \
		|| $(BIN)/playwright install chromium
	touch $@
