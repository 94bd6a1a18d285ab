import importlib
import json
import sys

import numpy as np
import pytest

from spider_agents.workers import runtime_env


@pytest.fixture
def own_module(tmp_path, monkeypatch):
    (tmp_path / "own_tops.py").touch()
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("RAY_JOB_CONFIG_JSON_ENV_VAR", raising=False)
    yield importlib.import_module("own_tops")
    del sys.modules["own_tops"]


def test_a_module_that_an_option_names_is_uploaded_and_an_installed_one_is_not(own_module, tmp_path):
    environment = runtime_env([{"observation": "own_tops:tops", "weights": np.zeros(1)}])
    assert (environment["working_dir"], "py_modules" in environment) == (str(tmp_path.resolve()), False)


def test_nothing_that_a_submitted_job_sets_is_set_again(own_module, monkeypatch):
    job = {"runtime_env": {"working_dir": "gcs://job.zip", "env_vars": {"OMP_NUM_THREADS": "2"}}}
    monkeypatch.setenv("RAY_JOB_CONFIG_JSON_ENV_VAR", json.dumps(job))
    environment = runtime_env([own_module])
    assert list(environment) == ["env_vars"]
    assert (environment["env_vars"].get("OMP_NUM_THREADS"), environment["env_vars"]["MKL_NUM_THREADS"]) == (None, "1")
