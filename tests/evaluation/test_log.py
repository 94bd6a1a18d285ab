"""The results log, from Python. `tests/cli/test_eval_results.py` has the command and damaged files."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces

from spider_agents import TextAgent, evaluate, from_policy, make, registry, tensors
from spider_gym import Game, Observation, UsageError, potential

FIXTURES = Path(__file__).parents[1] / "fixtures"
DEALS = range(10_000, 10_004)


@pytest.fixture
def logged(tmp_path):
    return lambda agent, **more: evaluate(agent, deals=DEALS, max_steps=3, results=tmp_path / "log", **more)


class Forwarder:
    def __init__(self):
        self.inner = make("greedy")

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def reset(self, seed):
        pass

    def act(self, view):
        return None


@pytest.mark.parametrize(
    "agent",
    [
        lambda: from_policy(lambda observations, masks: masks.argmax(1)),
        lambda: TextAgent(lambda prompt: "deal"),
        lambda: make("text", model=lambda prompt: "deal"),
        Forwarder,
    ],
)
def test_custom_code_reuses_games_only_on_the_users_word(logged, caplog, agent):
    first = logged(agent())
    with pytest.raises(UsageError, match=r"cannot tell .* reuse=True"):
        logged(agent())
    assert logged(agent(), reuse=True).seconds_per_game == first.seconds_per_game
    assert "Reused 4 of the 4 games" in caplog.text


def test_a_fingerprint_is_the_users_word(logged):
    agent = TextAgent(lambda prompt: "deal")
    agent.fingerprint = "model 1"
    assert logged(agent).seconds_per_game == logged(agent).seconds_per_game
    agent.fingerprint = "model 2"
    with pytest.raises(UsageError, match="other weights, code or options"):
        logged(agent)


@pytest.mark.parametrize("change", ["budget", "weights", "code"])
def test_a_built_in_agent_resumes_until_anything_in_it_changes(logged, tmp_path, monkeypatch, change):
    options = {"path": shutil.copy(tensors.BUNDLED / "planner.safetensors", tmp_path), "budget": 10}
    first, again = (logged(make("planner", **options)) for _ in range(2))
    assert first.seconds_per_game == again.seconds_per_game
    if change == "budget":
        options["budget"] = 20
    elif change == "weights":
        weights, metadata = tensors.read(options["path"])
        tensors.save(options["path"], weights | {"output": -weights["output"]}, metadata)
    else:
        monkeypatch.setattr(registry, "_source_digest", lambda: "an edited search")
    with pytest.raises(UsageError, match="other weights, code or options"):
        logged(make("planner", **options))


def test_reuse_does_not_mix_other_settings(logged):
    logged(make("random"))
    with pytest.raises(UsageError, match="seed 0, not 1"):
        logged(make("random"), seed=1, reuse=True)


def test_a_log_serves_one_evaluation_at_a_time(logged, tmp_path):
    def meanwhile(game):
        with pytest.raises(UsageError, match="another evaluation is using"):
            logged(make("greedy"))

    first = logged(make("random"), on_game=meanwhile)
    logged(make("greedy"))
    assert logged(make("random")).seconds_per_game == first.seconds_per_game


def test_the_games_in_a_log_of_release_0_1_are_reused_on_the_users_word(tmp_path):
    log = shutil.copy(FIXTURES / "release-0.1/results.jsonl", tmp_path)
    settings = {"suits": 1, "deals": DEALS[:2], "max_steps": 6, "results": log}
    with pytest.raises(UsageError, match="reuse=True"):
        evaluate(make("ppo"), **settings)
    assert evaluate(make("ppo"), **settings, reuse=True).seconds_per_game == 0.020290517000034924
    planned = evaluate(make("planner", budget=30), 2, DEALS[:1], max_steps=6, results=log, reuse=True)
    assert planned.seconds_per_game == 0.0019273660000180826


def test_a_results_log_that_cannot_be_written_fails_before_any_game(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(OSError, match=r"run\.jsonl"):
        evaluate(lambda view: pytest.fail("played"), deals=DEALS, results=tmp_path / "file/run.jsonl")


TOPS = Observation(lambda views: {"top": views.top}, spaces.Dict({"top": spaces.Box(0, 127, (10,), np.int8)}))


@pytest.mark.parametrize("observation", [TOPS, "text"], ids=["Dict", "text"])
def test_custom_observations_and_rewards_go_through_the_results_log(tmp_path, observation):
    def policy(observations, masks):
        seen.append(observations["top"][0].tolist() if observation is TOPS else observations[0])
        return masks.argmax(1)

    seen, view = [], Game(2, DEALS[0]).view()
    agent = from_policy(policy, observation=observation, reward=potential(lambda views: views.score), patience=3)
    first = evaluate(agent, deals=DEALS, results=tmp_path / "run.jsonl")
    assert seen[0] == (view.observe(TOPS)["top"].tolist() if observation is TOPS else str(view))
    seen.clear()
    assert (evaluate(agent, deals=DEALS, results=tmp_path / "run.jsonl", reuse=True), seen) == (first, [])
