PYTHON ?= python3
WORK ?= build/ranking
BIN := .venv/bin

.PHONY: demo test test-slow lint format bench bench-import bench-ranking bench-redaction bench-replay bench-report bench-soak

demo: .venv/installed
	$(BIN)/mirror demo

test: .venv/installed-dev
	$(BIN)/pytest -n 3

test-slow: .venv/installed-dev
	$(BIN)/pytest -n 3 -m 'long and not slow'
	$(BIN)/pytest -m slow

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/installed-dev
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

bench: .venv/installed-dev
	$(BIN)/python -m bench.proxy

bench-soak: .venv/installed-dev
	$(BIN)/python -m bench.soak

bench-import: .venv/installed-dev
	$(BIN)/python -m bench.importing

bench-report: .venv/installed-dev
	$(BIN)/python -m bench.report

bench-replay: .venv/installed-dev
	$(BIN)/python -m bench.replay

bench-ranking: .venv/installed-dev
	$(BIN)/python -m bench.ranking applications $(WORK)

bench-redaction: .venv/installed-dev
	$(BIN)/pip install --quiet --editable '.[dev,bench]'
	$(BIN)/python -m bench.redaction $(if $(SAMPLES),--samples $(SAMPLES))

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
