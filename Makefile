PYTHON ?= python3
BIN := .venv/bin
ifeq ($(shell uname),Linux)
SCREEN := xvfb-run -a -s "-screen 0 1366x768x24"
endif

.PHONY: demo test lint gpu system

demo: .venv/installed system
	$(BIN)/msdamil demo

test: .venv/installed system
	OMP_NUM_THREADS=1 $(SCREEN) $(BIN)/pytest --numprocesses 2 --dist loadgroup

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

gpu: .venv/installed
	$(BIN)/python -m benchmarks.speed gpu

system:
	@sh scripts/system_packages.sh

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --editable ".[test]"
	touch $@
