PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin
INSTALL = $(BIN)/python -m pip install --quiet --constraint constraints.txt
PINS = pyproject.toml constraints.txt

.PHONY: demo test lint docs scatter

demo: $(VENV)/.installed
	$(BIN)/kgreason demo

test: $(VENV)/.installed-test
	$(BIN)/python -m pytest

lint: $(VENV)/.installed-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# mkdocstrings lays signatures out with ruff, if it is on the PATH.
docs: $(VENV)/.installed-docs
	PATH="$(abspath $(BIN)):$$PATH" mkdocs build --strict

# torch-scatter has no wheel, and compiles against the installed torch in about five minutes.
scatter: $(VENV)/.installed
	$(INSTALL) ninja setuptools wheel
	PATH="$(abspath $(BIN)):$$PATH" $(INSTALL) --no-build-isolation torch-scatter

$(VENV)/.installed: $(PINS)
	$(PYTHON) -m venv $(VENV)
	$(INSTALL) --editable .
	touch $@

$(VENV)/.installed-%: $(VENV)/.installed
	$(INSTALL) --editable '.[$*]'
	touch $@
