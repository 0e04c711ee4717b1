# Each target installs what it needs. Only Python 3.11 or later must be there already.
PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-quick lint format check-wheel

demo: .venv/.installed
	$(BIN)/autobid demo

# Tests whose server or tool cannot be installed skip with the reason; under CI they fail.
test: .venv/.installed-dev
	deploy/with-test-tools.sh $(BIN)/pytest $(ARGS)

test-quick: .venv/.installed-dev
	$(BIN)/pytest -m "not server" $(ARGS)

lint: .venv/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: .venv/.installed-dev
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

check-wheel: $(BIN)/python
	$(BIN)/python .ci/check_wheel.py

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "autobid needs Python 3.11 or later: make PYTHON=python3.12")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.installed: pyproject.toml | $(BIN)/python
	@echo "Installing autobid into .venv; the first time takes a minute or two."
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable .
	@touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	@echo "Installing autobid and its development tools into .venv."
	$(BIN)/python -m pip install --quiet --disable-pip-version-check --editable '.[dev]'
	@touch .venv/.installed $@
