PYTHON ?= python3
BIN := .venv/bin

# Packages are installed uncompiled, which is quick. Without a cache, every start would compile torch again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-long quick lint docs install test-windows

demo: $(BIN)/.product
	$(BIN)/coincide demo

test: $(BIN)/.everything
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m "not long"

test-long: $(BIN)/.everything
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m long

quick: $(BIN)/.everything
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 -m "not slow and not long"

# The demo and the tests of the live commands and the fleet, with Windows' own Python under Wine.
test-windows:
	.ci/wine -m coincide demo
	.ci/wine -m pytest tests/daemon --ignore tests/daemon/page --ignore tests/daemon/test_deploy.py \
		tests/adapters/wire/test_commands.py tests/fusion/alignment/test_first_steps.py tests/offline/fleet

lint: $(BIN)/.everything
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Rewrites the reference pages from the code.
docs: $(BIN)/.everything
	$(BIN)/python -m tests.docs.references

# The product with every file reader, and without the tools for developing it.
install: $(BIN)/.product
	$(BIN)/pip install --constraint constraints.txt --editable ".[all]"

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "coincide needs Python 3.11 or later. Name one, as in: make demo PYTHON=python3.12")'
	$(PYTHON) -m venv .venv

$(BIN)/.product: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable .
	@touch $@

$(BIN)/.everything: pyproject.toml constraints.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	@touch $@ $(BIN)/.product
