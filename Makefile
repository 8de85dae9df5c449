# The Python of .python-version if it is there, or else the default. `make PYTHON=...` picks one.
PYTHON ?= $(shell command -v python$$(cat .python-version) || echo python3)
BIN := .venv/bin
export PIP_CONSTRAINT := constraints.txt

.PHONY: setup demo test quick lint

setup: .venv/gensim

.venv/installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable ".[dev]"
	$(BIN)/python launch/install_libraries.py dgl
	touch $@

# Apart from the rest, since this one needs a C++ compiler and the demo does not.
.venv/gensim: .venv/installed
	$(BIN)/python launch/install_libraries.py gensim
	touch $@

demo: .venv/installed
	$(BIN)/gahne train --config configs/demo.yaml

# The tests start many processes, and where Python may not write bytecode each would compile anew.
test: setup
	$(BIN)/python -m compileall -q dgl_gahne
	$(BIN)/pytest

quick: setup
	$(BIN)/pytest -m "not slow"

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
