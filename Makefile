PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

OLDEST_GYMNASIUM := $(shell sed -n 's/.*"gymnasium>=\([0-9.]*\).*/\1/p' pyproject.toml)
OVERLAY := $(VENV)/gymnasium-$(OLDEST_GYMNASIUM)
# Compiled code checks no bounds, so the tests run with Numba's checks on. That code is cached apart from the usual.
PYTEST := NUMBA_BOUNDSCHECK=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadscope
EXAMPLES := example-ppo example-curriculum example-dagger example-dataset example-agents example-jax example-torchrl example-tianshou example-rllib

.PHONY: install demo test test-fast test-oldest lint notebook docs examples $(EXAMPLES)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("spider-gym needs Python 3.11 or newer: run make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[dev]"
	touch $@

.venv-%/.installed: examples/requirements/%.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --requirement $< --editable .
	touch $@

demo: $(INSTALLED)
	rm -rf runs/demo
	$(BIN)/spider-gym train ppo --size small --suits 1 2 --minutes 1 --out runs/demo
	$(BIN)/spider-gym eval runs/demo ppo heuristic greedy random --suits 1 2 4 --games 200
	$(BIN)/spider-gym watch runs/demo --suits 1 --deal 0 --html runs/demo/replay.html --gif runs/demo/replay.gif
	@echo "Open runs/demo/replay.html in a browser to watch the policy that you trained."

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(PYTEST)

test-fast: $(INSTALLED)
	$(PYTEST) -m 'not slow'

$(OVERLAY): | $(INSTALLED)
	$(BIN)/python -m pip install --quiet --no-deps --target $@ gymnasium==$(OLDEST_GYMNASIUM)

# The oldest Gymnasium that pyproject.toml declares goes ahead of the pinned one, which stays installed.
TESTS ?= tests/env tests/render/test_frames.py tests/policy/test_from_policy.py tests/cli/test_bench.py
test-oldest: $(OVERLAY)
	PYTHONPATH=$(abspath $<) $(BIN)/python -c 'from gymnasium import __version__ as v; assert v == "$(OLDEST_GYMNASIUM)", v'
	PYTHONPATH=$(abspath $<) $(PYTEST) $(TESTS)

examples: $(EXAMPLES)

# The networks are too small to gain from threads, and with one a run repeats exactly.
$(EXAMPLES): export OMP_NUM_THREADS := 1

example-ppo: $(INSTALLED)
	$(BIN)/python examples/single_file_ppo.py

example-curriculum: $(INSTALLED)
	$(BIN)/python examples/reverse_curriculum.py

example-dagger: $(INSTALLED)
	$(BIN)/python examples/dagger.py

example-dataset: export MINARI_DATASETS_PATH := $(abspath runs/example-dataset)
example-dataset: $(INSTALLED)
	rm -rf runs/example-dataset
	$(BIN)/spider-gym dataset heuristic --suits 1 --games 1000 --observation features --id spider/heuristic-v0
	$(BIN)/python examples/from_dataset.py spider/heuristic-v0

example-agents: $(INSTALLED)
	$(BIN)/spider-gym eval examples.rollout_agent:RolloutAgent random \
		--suits 1 --games 50 --validation

example-jax: $(INSTALLED)
	$(BIN)/python examples/jax_ppo.py

example-torchrl: .venv-frameworks/.installed
	$(<D)/bin/python examples/torchrl_ppo.py

example-tianshou: .venv-frameworks/.installed
	$(<D)/bin/python examples/tianshou_dqn.py

example-rllib: .venv-rllib/.installed
	$(<D)/bin/python examples/rllib_ppo.py

notebook: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[notebook]"
	$(BIN)/jupyter lab notebooks

docs: $(INSTALLED)
	$(BIN)/python experiments/publish.py
