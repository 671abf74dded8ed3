PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet
INSTALLED := .venv/installed
TOOLS := .venv/tools-installed

.PHONY: demo test lint bench soak fuzz test-slurm test-install

demo: $(INSTALLED)
	$(BIN)/esmon demo

test: $(TOOLS)
	$(BIN)/pytest

lint: $(TOOLS)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(TOOLS)
	$(BIN)/python -m compileall -q esmon
	for name in speed append latency dashboard jobs harness; do $(BIN)/python benchmarks/$$name.py || exit; done

soak: $(TOOLS)
	$(BIN)/python benchmarks/soak.py

fuzz: $(TOOLS)
	$(PIP) atheris
	$(BIN)/python tests/fuzz.py -max_total_time=600

test-slurm: $(TOOLS)
	tests/slurm/run.sh $(BIN)/pytest

test-install:
	PYTHON=$(PYTHON) tests/install.sh

# pip compiles an ordinary install's bytecode, but not an editable one's.
$(INSTALLED): pyproject.toml
	$(PYTHON) -m venv .venv
	$(PIP) --editable '.[train]'
	$(BIN)/python -m compileall -q esmon
	touch $@

$(TOOLS): $(INSTALLED) requirements-dev.txt
	$(PIP) --requirement requirements-dev.txt
	touch $@
