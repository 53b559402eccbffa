PYTHON ?= python3
WORK ?= build/ranking
BIN := .venv/bin

.PHONY: compiled demo test test-slow lint format bench bench-import bench-ranking bench-redaction bench-replay bench-report bench-soak

demo: .venv/installed
	$(BIN)/mirror demo

test: compiled
	$(BIN)/pytest -n 3

test-slow: compiled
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

bench: compiled
	$(BIN)/python -m bench.proxy

bench-soak: compiled
	$(BIN)/python -m bench.soak

bench-import: compiled
	$(BIN)/python -m bench.importing

bench-report: compiled
	$(BIN)/python -m bench.report

bench-replay: compiled
	$(BIN)/python -m bench.replay

bench-ranking: compiled
	$(BIN)/python -m bench.ranking applications $(WORK)

bench-redaction: compiled
	$(BIN)/pip install --quiet --editable '.[dev,bench]'
	$(BIN)/python -m bench.redaction $(if $(SAMPLES),--samples $(SAMPLES))

# As in a real install. Under PYTHONDONTWRITEBYTECODE, each process that is started would compile the source again.
compiled: .venv/installed-dev
	$(BIN)/python -m compileall -q mirror redact

$(BIN)/pip:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "Python 3.11 or newer is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@ .venv/installed
