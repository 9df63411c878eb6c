PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-all test-bounds test-install test-oldest stress lint docs bench bench-gpu matrix league reproduce reproduce-long

demo: .venv/.base
	$(BIN)/hebbkit demo

test: .venv/.dev
	$(BIN)/pytest -q -n auto --dist loadfile --quick $(ARGS)

test-all: .venv/.dev
	$(BIN)/pytest -q -n auto --dist loadfile $(ARGS)

# Kernels are cached without their bounds checks, so this run needs a cache of its own.
test-bounds: .venv/.dev
	NUMBA_BOUNDSCHECK=1 NUMBA_CACHE_DIR="$(CURDIR)"/build/bounds-cache $(BIN)/pytest -q -n auto --dist loadfile $(ARGS)

test-install: .venv/.dev
	$(BIN)/pytest -q -n auto -m packaging tests/test_install.py

stress: .venv/.dev
	$(BIN)/pytest -q -n auto -m stress $(ARGS)

# Every ">=" of pyproject.toml becomes "==", in an environment of its own.
test-oldest:
	$(PYTHON) -m venv .venv-oldest
	grep -oE '"[a-z0-9-]+(\[[a-z,]+\])?>=[0-9.]+"' pyproject.toml \
	    | sed -E 's/"//g; s/\[.*\]//; s/>=/==/' > .venv-oldest/oldest.txt
	.venv-oldest/bin/python -m pip install -q -c .venv-oldest/oldest.txt -e ".[dev]"
	NUMBA_CACHE_DIR="$(CURDIR)"/.venv-oldest/cache .venv-oldest/bin/pytest -q -n auto --dist loadfile $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.bench
	$(BIN)/python -m benchmarks $(ARGS)

bench-gpu: .venv/.torch
	$(BIN)/python -m benchmarks gpu. $(ARGS)

matrix: .venv/.bench
	$(BIN)/python -m benchmarks.matrix $(ARGS)

league: .venv/.base
	$(BIN)/python -m benchmarks.league $(ARGS)

reproduce: .venv/.base
	$(BIN)/python -m reproductions $(ARGS)

reproduce-long: .venv/.base
	$(BIN)/python -m reproductions --long $(ARGS)

docs: .venv/.docs
	$(BIN)/mkdocs build --strict

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

.venv/.dev .venv/.docs .venv/.bench .venv/.torch: .venv/.%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[$*]"
	touch $@
