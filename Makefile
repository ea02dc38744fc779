PYTHON ?= python3
BIN := .venv/bin
TOOLS := .tools/programs/bin

# WHEELS=DIR installs, and takes header libraries, from that folder alone: see docs/running.md.
ifdef WHEELS
export KERNELWATCH_WHEELS := $(abspath $(WHEELS))
endif

.PHONY: setup tools frameworks nightly test linters lint lint-workflows

setup:
	@$(PYTHON) scripts/bootstrap.py $(if $(WHEELS),--wheels "$(WHEELS)")

# Gitea and GitHub's API description, without which the tracker's tests skip, and actionlint.
tools:
	@$(PYTHON) scripts/install_tools.py

# The releases that the adapters are tested with. On a GPU machine, setup has chosen the CuPy.
frameworks: setup
	@$(BIN)/uv pip install --quiet --python $(BIN)/python triton==3.6.0 nvidia-cutlass-dsl==4.9.0 \
		$$($(BIN)/python -m pip list 2>/dev/null | grep -q ^cupy || echo cupy-cuda13x==14.2.0)

nightly: setup
	@$(BIN)/kernelwatch nightly $(ARGS)

# Children write no bytecode, so without the first line each would compile the package again.
test: setup
	@$(BIN)/python -m compileall -q -x /templates/ harness
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=8 --dist=loadgroup $(ARGS)

linters: setup
	@$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[lint]'

lint: linters
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

lint-workflows: linters tools
	$(TOOLS)/actionlint -shellcheck=$(TOOLS)/shellcheck
	$(BIN)/zizmor --offline --strict-collection .github
