# Every target sets up .venv first. Once that is done, none needs a network.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: explorer test lint setup

explorer: $(READY)
	$(BIN)/dronedet-explorer $(ARGS)

test: $(READY)
	$(BIN)/pytest $(ARGS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(READY)

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dronedet needs Python 3.11 or newer: run make again with PYTHON=python3.11, say.")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	$(BIN)/python -m pip install --no-deps tidecv  # a test oracle; its own list adds a second OpenCV
	touch $@
