PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BIOME := @biomejs/biome@2.2.4

# Tests start many processes, and each would compile torch and Gradio again.
unexport PYTHONDONTWRITEBYTECODE

# Two workers share the cores, so a library's threads must not spin while they wait.
PYTEST := OPENBLAS_NUM_THREADS=1 OMP_WAIT_POLICY=passive $(BIN)/python -m pytest -n 2 --dist loadfile

.PHONY: demo quick test lint

demo: $(VENV)/.installed
	$(BIN)/damagemap demo $(FLAGS)

quick: $(VENV)/.installed-dev
	$(PYTEST) -m "not slow"

test: $(VENV)/.installed-dev
	$(PYTEST)

lint: $(VENV)/.installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict
	$(BIN)/lint-imports
	npx --yes $(BIOME) ci --error-on-warnings

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --prefer-binary -e .
	touch $@

$(VENV)/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --prefer-binary -e ".[dev]"
	touch $@ $(VENV)/.installed
