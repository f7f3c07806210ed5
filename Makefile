PYTHON ?= python3
FAULTS ?= 50
BIN := .venv/bin
SERVICES := .venv-services
OLD_RUNTIMES := $(addprefix .venv-onnxruntime/,1.22.0 1.23.0)
INSTALLED := .venv/installed
PYTEST := $(BIN)/python -m pytest -q -n 2 --dist loadfile --no-loadscope-reorder
INTERRUPTIONS := tests/study/test_interruptions.py

# DATA names the folder of public data sets that docs/benchmarks.md lists.
BENCHES := $(addprefix bench-,epoch lstm handwritten mathematics workers driver scale commands)
DATA_BENCHES := $(addprefix bench-,audit counting pruning fairlib_grid)

.PHONY: install old-runtimes demo test test-browser test-quick test-gpu check-gpu lint test-cluster chaos bench $(BENCHES) $(DATA_BENCHES) bench-defaults bench-encoder bench-regression bench-text bench-gpu
.NOTPARALLEL:
# The tests start many Pythons, and each would otherwise compile the whole source again.
unexport PYTHONDONTWRITEBYTECODE

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet --constraint constraints.txt torch
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

# The tests of ONNX also run each file on these, if they are there. They have no build for the newest Pythons.
old-runtimes: $(OLD_RUNTIMES)

$(OLD_RUNTIMES): .venv-onnxruntime/%: | install
	$(BIN)/python -m pip install --quiet --no-deps --no-compile --target $@ onnxruntime==$*

demo: install
	$(BIN)/fairfront demo --out runs/demo

test: install
	$(PYTEST) --ignore $(INTERRUPTIONS) -m "not browser"

test-browser: install
	$(PYTEST) -m browser

test-quick: install
	$(PYTEST) --ignore tests/tracking -m "not (ray or mlflow or browser)"

# On a real card if there is one, and else on a simulated one.
test-gpu: install
	$(PYTEST) tests/gpu

check-gpu: test-gpu
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/card.py

$(SERVICES)/bin/weed:
	micromamba create --quiet --yes --prefix "$(CURDIR)/$(SERVICES)" --channel conda-forge \
		postgresql seaweedfs docker-compose shellcheck

# Needs root, for network namespaces, and the system's PgBouncer and HAProxy, which conda-forge lacks.
test-cluster: install $(SERVICES)/bin/weed
	PATH="$(CURDIR)/$(SERVICES)/bin:$$PATH" $(BIN)/python -m pytest -q tests/deploy tests/cluster

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: install
	$(BIN)/python -m pytest -q $(INTERRUPTIONS)
	$(BIN)/python -m tests.study.chaos --faults $(FAULTS)

bench: $(BENCHES) $(if $(DATA),$(DATA_BENCHES))

$(BENCHES) bench-gpu: bench-%: install
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/$*.py

$(DATA_BENCHES) bench-defaults bench-encoder bench-regression bench-text: bench-%: install
	OMP_NUM_THREADS=1 $(BIN)/python benchmarks/$*.py "$(or $(DATA),$(error Name the data's folder: DATA=FOLDER))"
