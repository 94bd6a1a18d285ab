PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
INSTALLED := $(VENV)/.installed

PARALLEL := --numprocesses auto --maxprocesses 4 --dist loadscope
# Compiled code checks no bounds, so the tests run with Numba's checks on. That code is cached apart from the usual.
PYTEST := NUMBA_BOUNDSCHECK=1 $(BIN)/pytest $(PARALLEL)
EXAMPLES := example-ppo example-pqn example-curriculum example-dagger example-dataset example-agents example-jax example-torchrl example-tianshou example-rllib

.PHONY: install demo test test-fast test-oldest lint notebook docs site accelerator-check examples $(EXAMPLES)

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit("spider-gym needs Python 3.11 or newer: run make PYTHON=python3.11" if sys.version_info < (3, 11) else 0)'
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --no-compile --constraint constraints.txt --editable ".[dev]"
	touch $@

.venv-%/.installed: examples/requirements/%.txt pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --no-compile --requirement $< --editable .
	touch $@

demo: $(INSTALLED)
	rm -rf runs/demo
	$(BIN)/spider-gym train ppo --suits 1 2 --minutes 1 --out runs/demo
	$(BIN)/spider-gym eval runs/demo ppo heuristic greedy random --suits 1 2 4 --games 200
	$(BIN)/spider-gym watch runs/demo --suits 1 --deal 0 --html runs/demo/replay.html --gif runs/demo/replay.gif
	@echo "Open runs/demo/replay.html in a browser to watch the policy that you trained."

lint: $(INSTALLED)
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint site
	$(PYTEST)

test-fast: $(INSTALLED)
	$(PYTEST) -m 'not slow'

# A second environment holds the oldest version that pyproject.toml allows of every dependency, and takes the rest from
# the first. torch and JAX are large, so only the GitHub workflow installs their floors.
OLDEST ?= .venv-oldest
FLOORS ?= train human play plot data ray --except torch
SITE_PACKAGES := -c 'import sysconfig; print(sysconfig.get_path("purelib"))'

$(OLDEST)/.installed: $(INSTALLED) .ci/floors.py
	$(BIN)/python -m venv --clear --without-pip $(@D)
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE_PACKAGES))')" > "$$($(@D)/bin/python $(SITE_PACKAGES))/dev.pth"
	$(BIN)/python .ci/floors.py $(FLOORS) > $(@D)/floors.txt
	$(@D)/bin/python -m pip install --quiet --no-compile --no-warn-conflicts --requirement $(@D)/floors.txt
	touch $@

# These compile and play every bundled agent, and use each library. The slowest to compile come first.
TESTS ?= \
	tests/planner/test_planner.py::test_the_bundled_weights_play_the_recorded_games \
	tests/env/test_gymnasium.py \
	tests/policy/test_relational.py \
	tests/training/test_sb3.py \
	tests/baselines/test_baselines.py::test_the_moves_are_those_of_the_published_results \
	tests/solver/test_solver.py::test_the_shortest_endings_are_found \
	tests/cli/test_dataset.py::test_seed_observation_and_workers \
	tests/cli/test_main.py::test_a_usage_error_is_one_line \
	tests/training/test_custom_loop.py::test_tensorboard_forgets_what_a_killed_run_logged_after_its_checkpoint \
	tests/cli/test_plot.py \
	tests/env/test_vector.py \
	tests/env/test_sb3.py \
	tests/play/test_serving.py::test_by_default_it_opens_a_browser_and_saves_in_the_users_folder \
	tests/play/test_serving.py::test_a_second_server_on_the_same_saves_points_to_the_first \
	tests/render/test_frames.py

# The first environment's pytest plugins may need newer libraries, so none is loaded by itself.
test-oldest: $(OLDEST)/.installed
	PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 $(<D)/bin/python -m pytest -p xdist.plugin $(PARALLEL) --no-loadscope-reorder $(TESTS)

examples: $(EXAMPLES)

# The networks are too small to gain from threads, and with one a run repeats exactly.
$(EXAMPLES): export OMP_NUM_THREADS := 1

example-ppo: $(INSTALLED)
	$(BIN)/python examples/single_file_ppo.py

example-pqn: $(INSTALLED)
	rm -rf runs/example-pqn
	$(BIN)/python examples/pqn.py --suits 1 --steps 200000 --out runs/example-pqn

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
	$(BIN)/spider-gym eval examples.policy_search:agent ppo --suits 2 --games 50 --validation

example-jax: $(INSTALLED)
	$(BIN)/python examples/jax_ppo.py
	$(BIN)/python examples/jax_mctx.py

example-torchrl: .venv-frameworks/.installed
	$(<D)/bin/python examples/torchrl_ppo.py

example-tianshou: .venv-frameworks/.installed
	$(<D)/bin/python examples/tianshou_dqn.py

example-rllib: .venv-rllib/.installed
	$(<D)/bin/python examples/rllib_ppo.py

notebook: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint constraints.txt --editable ".[notebook]"
	$(BIN)/jupyter lab notebooks

DEVICE ?= auto

accelerator-check: $(INSTALLED)
	$(BIN)/python experiments/accelerator_check.py $(DEVICE)

docs: $(INSTALLED)
	$(BIN)/python experiments/publish.py

site: $(INSTALLED)
	$(BIN)/zensical build --clean --strict
