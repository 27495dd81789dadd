PYTHON ?= python3
BIN := .venv/bin

# Test packages are installed without bytecode, to be quick, so Python must be free to write it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo serve test check format clean

demo: .venv/ready
	$(BIN)/treecourse demo

serve: .venv/ready-to-serve
	test -f treecourse-demo/treecourse.toml || $(BIN)/treecourse demo
	$(BIN)/treecourse serve --settings treecourse-demo/treecourse.toml

# Compile the search once, before the two workers would each do so.
test: .venv/ready-for-tests
	$(BIN)/python -m tests.warm_up
	$(BIN)/pytest -q -n 2 --dist worksteal

check: .venv/ready-for-tests
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

format: .venv/ready-for-tests
	$(BIN)/ruff check --fix .
	$(BIN)/ruff format .

clean:
	rm -rf .venv build dist

$(BIN)/python:
	$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "treecourse needs Python 3.11 or later: try make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/ready: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -e .
	touch $@

.venv/ready-to-serve: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check -e ".[serve]"
	touch $@ .venv/ready

.venv/ready-for-tests: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --disable-pip-version-check --no-compile -e ".[dev]"
	touch $@ .venv/ready .venv/ready-to-serve
