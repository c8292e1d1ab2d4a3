PYTHON ?= python3
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo lint test benchmark

demo: $(VENV)/.installed
	$(BIN)/likefree fit rosenblatt examples/rosenblatt_sample.csv --seed 1

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

# With these, glibc keeps freed arrays for reuse, and the tests spend less time in page faults.
test: export MALLOC_MMAP_THRESHOLD_ = 33554432
test: export MALLOC_TRIM_THRESHOLD_ = 268435456
test: lint
	$(BIN)/pytest -n auto --dist worksteal

benchmark: $(VENV)/.installed-dev
	$(BIN)/python -m benchmarks

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --no-compile --editable ".[dev]"
	touch $@ $(VENV)/.installed
