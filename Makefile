PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/installed

.PHONY: test-slurm fuzz demo test lint

demo: $(INSTALLED)
	$(BIN)/esmon demo

test: $(INSTALLED)
	$(BIN)/pytest

fuzz: $(INSTALLED)
	$(BIN)/pip install --quiet atheris
	$(BIN)/python tests/fuzz.py -max_total_time=600

test-slurm: $(INSTALLED)
	tests/slurm/run.sh $(BIN)/pytest

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(INSTALLED): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt
	touch $@
