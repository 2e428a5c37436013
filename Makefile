PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
FOUNDING := --pip torch==2.3.1 --conda numpy --platform osx-arm64 --python 3.11

.PHONY: demo test test-quick test-slow lint bench docs

$(BIN)/uv:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet uv

$(VENV)/installed: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable .
	@touch $@

$(VENV)/installed-dev: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python --editable '.[dev]'
	@touch $@

demo: $(VENV)/installed
	@printf '\n== Find the crash: check must exit 1 ==\n'
	$(BIN)/libclash check $(FOUNDING); test $$? -eq 1
	@printf '\n== Mend it, and check the result again ==\n'
	$(BIN)/libclash fix $(FOUNDING) -o out

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

test-quick: $(VENV)/installed-dev
	$(BIN)/pytest -m 'quick and not slow' --numprocesses 2 --dist loadscope

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadscope --cov=libclash --cov-report= --cov-fail-under=86

test-slow: $(VENV)/installed-dev
	$(BIN)/pytest -m slow --numprocesses 2 --dist loadscope

bench: $(VENV)/installed-dev
	@status=0; for script in benchmarks/*.py; do echo "== $$script"; $(BIN)/python $$script || status=1; done; exit $$status

docs: $(VENV)/installed
	$(BIN)/python docs/build_rules.py > docs/rules.md
