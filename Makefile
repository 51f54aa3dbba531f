# Every target builds .venv first if it is missing. The stored outputs belong to Python 3.11.
PYTHON ?= $(shell command -v python3.11 || echo python3)
VENV ?= .venv
BIN := $(VENV)/bin
READY := $(VENV)/.ready
# Where the grids run: empty for this machine's cores, or a Dask scheduler's address.
DASK ?=

GRID := KDML_DASK=$(DASK) $(BIN)/python -m experiments
# One BLAS thread, so that sums are taken in the same order whatever the machine's size.
SERIAL := OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1
NOTEBOOKS := $(SERIAL) $(BIN)/python tools/run_notebooks.py
PAPER := notebooks/06_tables.ipynb notebooks/07_figures.ipynb
OTHER_CHAPTERS := $(filter-out $(PAPER),$(sort $(wildcard notebooks/*.ipynb notebooks/guide/*.ipynb)))

.PHONY: reproduce paper downloads test lint unit coverage nbval hooks wheel matrix book book-check bench fuzz lab pins
.NOTPARALLEL:

reproduce: paper downloads
	$(GRID) causes ablation printed itml_settings few_labels family claims
	$(GRID) wide talk classes newsgroups embeddings mnist case_models without_classes
	$(NOTEBOOKS) $(OTHER_CHAPTERS)

paper: $(READY)
	$(GRID) table2 authors circles
	$(NOTEBOOKS) $(PAPER)

downloads: $(READY)
	$(BIN)/python -m experiments.downloads

test: lint unit nbval

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

unit: $(READY)
	$(SERIAL) $(BIN)/pytest -q -n 2

# Measuring slows the tests, so `make test` leaves it out.
coverage: $(READY)
	$(SERIAL) $(BIN)/pytest -q -n 2 --cov --cov-report=term --cov-report=html

hooks: $(READY)
	$(BIN)/pre-commit install

nbval: downloads
	$(SERIAL) $(BIN)/pytest -q -n 2 --dist loadscope --nbval --nbval-current-env notebooks

wheel: $(READY)
	$(BIN)/python tools/check_install.py

matrix: $(READY)
	$(BIN)/python tools/check_install.py --matrix

book: $(READY)
	$(BIN)/python -m tools.build_book

book-check: book
	$(BIN)/python -m tools.check_book
	$(BIN)/python -m tools.check_lab
	$(SERIAL) $(BIN)/python -m tools.check_changes

bench: downloads
	$(BIN)/python -m benchmarks

fuzz: $(READY)
	$(BIN)/uv pip install -q --python $(BIN)/python atheris
	$(BIN)/python tools/fuzz.py table -max_total_time=600
	$(BIN)/python tools/fuzz.py model -max_total_time=600

lab: $(READY)
	$(BIN)/python -m tools.lab

pins: $(READY)
	$(BIN)/uv pip compile -q pyproject.toml --all-extras --group dev --universal \
		--python-version 3.11 --no-header --no-annotate -o constraints.txt
	pin=$$(grep '^ruff==' constraints.txt) && perl -pi -e "s/ruff==[\d.]+/$$pin/" .pre-commit-config.yaml

$(READY): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install -q -c constraints.txt uv
	$(BIN)/uv pip install -q --compile-bytecode --python $(BIN)/python -c constraints.txt \
		-e ".[sdp,parquet]" --group dev
	touch $@
