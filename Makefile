PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test check docs pictures bench

demo: $(VENV)/has-plot $(VENV)/has-native
	$(BIN)/python examples/demo.py

test: $(VENV)/has-test
	$(BIN)/python -m pytest -q -n auto --maxprocesses 4

check: $(VENV)/has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy src
	$(BIN)/lint-imports

docs: $(VENV)/has-dev
	$(BIN)/python .ci/manual.py
	$(BIN)/zensical build --clean --strict

pictures: $(VENV)/has-dev
	$(BIN)/python .ci/pictures.py

bench: $(VENV)/has-bench
	$(BIN)/python -m compileall -q src  # as an installed package is
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# One stamp per extra, so that each target installs only what it needs.
$(VENV)/has-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable ".[$*]"
	touch $@
