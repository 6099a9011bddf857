# Every target sets up .venv first.
PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
DATA ?= data
PROFILE ?= paper
OUT ?= runs/table10-$(PROFILE)

.PHONY: install demo test lint bench check-wheel reproduce-table10

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[fast,dev,bench,sweeps,mlflow,wandb]"
	touch $@

demo: install
	$(BIN)/python -m lightning_dupq.demo

test: install
	OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist loadfile

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# ONLY="bilstm evaluation" runs a part.
bench: install
	$(BIN)/python -m benchmarks $(ONLY)

check-wheel: install
	bash .ci/check-wheel

# ADA= and MAN= take further Hydra overrides.
reproduce-table10: install
	$(BIN)/python -m lightning_dupq.reproduce --data "$(DATA)" --profile "$(PROFILE)" --out "$(OUT)" \
		--ada "$(ADA)" --man "$(MAN)"
