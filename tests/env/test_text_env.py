"""The environment that takes a language model's reply and gives the next prompt."""

import copy
import pickle
import random
import re

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.utils.env_checker import check_env

import envs
from positions import endgame
from spider_agents import TextAgent
from spider_gym import DEAL, Game, Move, Replay, SpiderTextEnv, UsageError

ID = "spider_gym:SpiderSolitaire-Text-v0"
BAD_REPLIES = ["", "pass", "0->1", "12->3", "deal", "undo", "不知道 ♠", "\ud800\0", "1->0 x" + "9" * 900]


def last_move():
    """1->0 wins."""
    return endgame("KS..2S", "AS")


def begin(game, **options):
    env = gymnasium.make(ID, **options)
    return env, env.reset(options={"game": game})[0]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"suits": [2, 4], "prompt": "♠ {view}", "render_mode": "ansi"}])
def test_the_checker_has_no_warning(options):
    check_env(gymnasium.make(ID, **options).unwrapped)


@pytest.mark.parametrize("options", [{}, {"prompt": "{moves}\n{view} \\boxed{} {latest}"}])
def test_the_prompts_are_those_that_the_text_agent_sends(options):
    env, prompt = begin(game := Game(2, 10_000), **options)
    rng, prompts = random.Random(0), [prompt]

    def model(prompt):
        assert prompt == prompts[-1]
        reply = f"Answer: {rng.choice(game.legal_moves())}" if rng.random() < 0.4 else f"{rng.randrange(20)}->0 x13"
        prompts.append(env.step(reply)[0])
        return reply

    agent = TextAgent(model, tries=100, **options)
    for _ in range(15):
        game.play(agent.act(game.view()))
    assert env.unwrapped.game.to_dict() == game.to_dict()
    assert {prompt.count("was refused") for prompt in prompts} == {0, 1, 2, 3}


def test_every_legal_move_is_played():
    start = endgame("KS..5S", "", "4S..AS", "")
    env = SpiderTextEnv()
    assert Move(0, 3, 2) in start.legal_moves()  # part of a run, to an empty column that is not the leftmost
    for move in start.legal_moves():
        env.reset(options={"game": start})
        assert env.to_move(reply := env.to_action(move)) == move
        assert not env.step(reply)[4]["illegal"]
        assert env.game.moves == [move]


@pytest.mark.parametrize("options", [{}, {"scoring": {"move": -3}}, {"reward": lambda t: t.action - 0.5 * t.illegal}])
def test_rewards_endings_and_infos_are_those_of_the_main_environment(options):
    options = options | {"suits": 2, "patience": 6}
    env, main, rng = gymnasium.make(ID, **options), envs.make(actions="full", **options), random.Random(0)
    env.reset(seed=3), main.reset(seed=3)
    done = False
    while not done:
        action = rng.choice([0, *envs.legal(main.unwrapped.action_masks())])
        _, *results, info = main.step(action)
        del info["action_mask"]
        reply = str(env.unwrapped.game.view().to_move(action)) if action else "pass"
        assert env.step(reply)[1:] == (*results, info)
        done = any(results[1:])
    assert env.unwrapped.replay().illegal == main.unwrapped.replay().illegal != []


@pytest.mark.parametrize("reply", [*BAD_REPLIES, "1->0" + " " * 1_000_000], ids=range(len(BAD_REPLIES) + 1))
def test_a_bad_reply_costs_a_step_and_is_told_why(reply):
    env, first = begin(last_move())
    with pytest.raises(UsageError) as refusal:
        last_move().view().parse_move(reply)
    prompt, reward, terminated, truncated, info = env.step(reply)
    assert prompt.startswith(f"{first}\nYour answer was refused: {str(refusal.value).partition(': write')[0]}")
    assert prompt.encode()
    assert (reward, terminated, truncated, info["illegal"]) == (-1, False, False, True)
    assert env.unwrapped.game.to_dict() == last_move().to_dict()
    assert env.reset(options={"game": last_move()})[0] == first


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    ("limits", "ending"),
    [({"patience": 300}, "patience"), ({"patience": None, "max_episode_steps": 300}, "step limit")],
)
def test_bad_replies_count_toward_the_limits_with_no_warning_about_masks(limits, ending):
    env, _ = begin(last_move(), **limits)
    assert [env.step("pass")[3] for _ in range(300)] == [False] * 299 + [True]
    assert env.unwrapped.replay().ending == ending
    with pytest.raises(ResetNeeded):
        env.step("1->0")


def test_the_spaces_hold_any_reply_and_the_longest_prompts():
    long_runs = endgame(*["QS..AS"] * 8, "KS " * 8, suits=1)
    for options in ({}, {"prompt": "{view}"}, {"prompt": "轮到你了 {view}" + "{moves}" * 20}):
        env, prompt = begin(long_runs, **options)
        for reply in [*BAD_REPLIES, *["<think>" + "\U000e0001" * 20] * 3, "x" * 1_000_001]:
            assert prompt in env.observation_space
            prompt = env.step(reply)[0]
    assert all(reply in env.action_space for reply in [*BAD_REPLIES, "é" * 1_000_000, env.action_space.sample()])
    assert not any(reply in env.action_space for reply in ["x" * 1_000_001, None, 10, b"deal"])


def test_a_replay_keeps_the_end_of_each_reply_that_was_played(tmp_path):
    env, _ = begin(last_move())
    for reply in ("1->5", "pass", "hm " * 1000 + "\ud800 ♠\nAnswer: 5->0"):
        prompt, *_, info = env.step(reply)
    replay = env.unwrapped.replay()
    assert (replay.ending, replay.illegal, info["is_success"]) == ("won", [(1, 0)], True)
    assert [note["text"] for note in replay.annotations.values()] == ["1->5", reply[-1000:]]
    assert "Legal moves: none" in prompt
    replay.save(tmp_path / "game.json"), replay.save_html(tmp_path / "game.html")
    assert Replay.load(tmp_path / "game.json") == replay


@pytest.mark.parametrize("name", ["observation", "actions", "avoid_repeats", "undo", "open_cards", "strict", "suit"])
def test_an_option_that_makes_no_sense_is_refused(name):
    with pytest.raises(UsageError, match=f"text environment has no option '{name}'.*; it has suits, reward"):
        gymnasium.make(ID, **{name: True})


def test_mistakes_are_named_and_change_nothing():
    with pytest.raises(UsageError, match="where the position goes"):
        gymnasium.make(ID, prompt="Play well.")
    with pytest.raises(ResetNeeded):
        SpiderTextEnv().step("deal")
    env, _ = begin(last_move(), reward=lambda t: 1 / int(t.illegal[0]) * t.won)
    env.step("pass")
    twin = copy.deepcopy(env)
    for action in (10, None, b"1->0", ["1->0"]):
        with pytest.raises(UsageError, match="is a reply's text"):
            env.step(action)
    with pytest.raises(ValueError, match="ZeroDivisionError"):
        env.step("1->0")
    assert (env.step("0->1"), env.unwrapped.replay()) == (twin.step("0->1"), twin.unwrapped.replay())


@pytest.mark.parametrize("clone", [copy.deepcopy, lambda env: pickle.loads(pickle.dumps(env))])
def test_a_copy_goes_on_as_the_original_and_apart_from_it(clone):
    env, _ = begin(Game(2, 10_000), prompt="{view} {latest}", max_episode_steps=5)
    env.step("deal"), env.step("pass")

    def rest(env):
        return [env.step(reply) for reply in ("no", "So. Deal", "")], env.unwrapped.replay(), env.reset(), env.spec

    assert rest(clone(env)) == rest(env)


@pytest.mark.filterwarnings("error")
def test_a_vector_of_them_takes_a_reply_for_each_and_resets_itself():
    start = Game(1, 10_000)
    vector = gymnasium.make_vec(ID, 2, deals=[last_move(), start])
    first, _ = vector.reset(seed=0)
    prompts, rewards, terminated, _, infos = vector.step(np.array(["1->0", "不知道"]))
    assert prompts in vector.observation_space and "cannot read '不知道' as" in prompts[1]
    assert envs.plainly([rewards, terminated, infos["illegal"]]) == [[99, -1], [True, False], [False, True]]
    prompts, *_ = vector.step(["", "deal"])
    assert str(start) in prompts[0] != first[0]
    assert re.search("oldest first: (.*)", prompts[1])[1] == DEAL


def test_shared_memory_is_refused_with_the_way_out():
    with pytest.raises(ValueError, match="shared_memory=False"):
        gymnasium.make_vec(ID, 2, vectorization_mode="async")
