PYTHON ?= python3
FAULTS ?= 50
BIN := .venv/bin
SERVICES := .venv-services
INSTALLED := .venv/installed

.PHONY: install demo test lint test-cluster chaos bench-epoch bench-front bench-driver

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt torch
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: install
	$(BIN)/fairfront demo --out runs/demo

test: install
	$(BIN)/python -m pytest -q -n 2 --dist loadfile

$(SERVICES)/bin/weed:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(SERVICES)" --channel conda-forge \
		postgresql seaweedfs docker-compose shellcheck

# Needs root, for network namespaces.
test-cluster: install $(SERVICES)/bin/weed
	PATH="$(CURDIR)/$(SERVICES)/bin:$$PATH" $(BIN)/python -m pytest -q tests/deploy tests/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: install
	$(BIN)/python -m tests.study.chaos --faults $(FAULTS)

bench-epoch: install
	$(BIN)/python benchmarks/epoch.py

bench-front: install
	$(BIN)/python benchmarks/front.py "$(DATA)"

bench-driver: install
	$(BIN)/python benchmarks/driver.py
