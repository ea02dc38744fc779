PYTHON ?= python3
BIN := .venv/bin

# WHEELS=DIR installs, and takes header libraries, from that folder alone: see docs/running.md.
ifdef WHEELS
export KERNELWATCH_WHEELS := $(abspath $(WHEELS))
endif

.PHONY: setup nightly test lint

setup:
	@$(PYTHON) scripts/bootstrap.py $(if $(WHEELS),--wheels "$(WHEELS)")

nightly: setup
	@$(BIN)/kernelwatch nightly $(ARGS)

test: setup
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=8 --dist=loadgroup $(ARGS)

lint: setup
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[lint]'
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
