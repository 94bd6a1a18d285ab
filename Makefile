PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

.PHONY: install demo test lint notebook docs

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("spider-gym needs Python 3.11 or newer: run make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

demo: $(INSTALLED)
	rm -rf runs/demo
	$(BIN)/spider-gym train ppo --suits 1 --minutes 1 --out runs/demo
	$(BIN)/spider-gym eval runs/demo ppo heuristic greedy random --suits 1 2 4 --games 200
	$(BIN)/spider-gym watch runs/demo --suits 1 --deal 0 --html runs/demo/replay.html --gif runs/demo/replay.gif
	@echo "Open runs/demo/replay.html in a browser to watch the policy that you trained."

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

# Compiled code checks no bounds, so the tests run with Numba's checks on. That code is cached apart from the usual.
test: lint
	NUMBA_BOUNDSCHECK=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadscope

notebook: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[notebook]"
	$(BIN)/jupyter lab notebooks

docs: $(INSTALLED)
	$(BIN)/python experiments/publish.py
