PYTHON ?= python3
BIN = .venv/bin
IS_SUPPORTED = -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null

# A .venv from an older Python is rebuilt.
ifneq ($(shell $(BIN)/python $(IS_SUPPORTED) && echo yes),yes)
.PHONY: $(BIN)/python .venv/installed .venv/installed-dev
ifneq ($(shell $(PYTHON) $(IS_SUPPORTED) && echo yes),yes)
$(error Forewarn needs Python 3.15 or later: install it and run `make PYTHON=python3.15 $(MAKECMDGOALS)`)
endif
endif

.PHONY: demo test check

demo: .venv/installed
	$(BIN)/forewarn demo

test: .venv/installed-dev
	$(BIN)/pytest --numprocesses auto

check: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/python:
	$(PYTHON) -m venv --clear .venv

.venv/installed: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@ .venv/installed
