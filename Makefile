# Every target sets up .venv first. Once that is done, none needs a network.
PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.ready

.PHONY: explorer lab test lint setup

explorer: $(READY)
	$(BIN)/dronedet-explorer $(ARGS)

lab: $(READY)
	$(BIN)/jupyter lab --ServerApp.root_dir=. notebooks/01-tour.ipynb $(ARGS)

test: $(READY)
	$(BIN)/pytest $(ARGS)

lint: $(READY)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

setup: $(READY)

# YOLO26n is AGPL, so it gets an environment of its own, which borrows PyTorch from .venv.
PEER := .venv/peer
PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

.PHONY: bench peer

bench: peer
	$(BIN)/python benchmarks/speed.py --peer $(PEER) $(ARGS)

peer: $(PEER)/.ready

$(PEER)/.ready: | $(READY)
	$(BIN)/python -m venv $(PEER)
	$(BIN)/python $(PACKAGES) > "$$($(PEER)/bin/python $(PACKAGES))/dronedet.pth"
	$(PEER)/bin/python -m pip install polars requests
	$(PEER)/bin/python -m pip install --no-deps ultralytics==8.4.190 ultralytics-thop  # no second OpenCV
	touch $@

$(READY): pyproject.toml
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("dronedet needs Python 3.11 or newer: run make again with PYTHON=python3.11, say.")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --editable '.[dev]'
	$(BIN)/python -m pip install --no-deps tidecv  # a test oracle; its own list adds a second OpenCV
	touch $@
