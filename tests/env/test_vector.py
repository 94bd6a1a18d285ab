"""The native vector environment."""

import tracemalloc

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode

from envs import legal, make, make_vec, plainly
from positions import endgame, position
from spider_gym import DEAL, Game, IllegalMove, UsageError
from spider_gym.vector import SpiderVectorEnv

MODES = list(AutoresetMode)
WINNING = 10  # in `almost_won()`


def almost_won():
    return endgame("KS..2S", "AS")


def test_make_vec_gives_the_native_one_with_its_own_metadata():
    batches = [make_vec(2, autoreset_mode=mode.value) for mode in MODES]
    assert all(type(envs) is SpiderVectorEnv for envs in batches)
    assert [envs.metadata["autoreset_mode"] for envs in batches] == MODES
    assert [envs.autoreset_mode for envs in batches] == MODES
    assert make_vec(2).metadata["autoreset_mode"] is SpiderVectorEnv.metadata["autoreset_mode"] is MODES[0]


def test_gymnasiums_own_vector_environment_leaves_our_metadata_alone():
    make_vec(2, vectorization_mode="sync", vector_kwargs={"autoreset_mode": AutoresetMode.DISABLED})
    assert "autoreset_mode" not in make().metadata
    assert make_vec(2).metadata["autoreset_mode"] is AutoresetMode.NEXT_STEP


def deals(envs):
    return [envs.unwrapped.game(row).deal for row in range(envs.num_envs)]


def test_different_int_seeds_share_no_stream_of_deals():
    envs, found, seeds = make_vec(256), set(), (0, 1, np.int64(2), 256, 2**64 - 1, 2**64, 2**64 + 1)
    for seed in seeds:
        for later in (False, True):
            envs.reset(seed=None if later else seed)
            found.update(deals(envs))
    assert len(found) == 2 * 256 * len(seeds)


def test_an_int_seed_gives_each_row_the_same_deals_in_any_size_of_batch():
    small, large, single = make_vec(2), make_vec(5), make()
    for env in (small, large, single):
        env.reset(seed=7)
    assert (deals(small), deals(small)[0]) == (deals(large)[:2], single.unwrapped.game.deal)


def test_a_list_of_seeds_gives_each_row_a_single_environments_deals():
    envs, single, expected = make_vec(3), make(), []
    for seed in (7, 5, 6):
        single.reset(seed=seed)
        expected.append(single.unwrapped.game.deal)
    envs.reset(seed=np.array([7, 5, 6]))
    assert deals(envs) == expected
    envs.reset(seed=[5, None, 7])
    assert (deals(envs)[::2], deals(envs)[1] in expected) == ([expected[1], expected[0]], False)


@pytest.mark.parametrize(("seed", "first"), [(None, [10, 11]), (0, [10, 11]), (9, [14, 10]), ([9, 3], [10, 11])])
def test_an_int_seed_picks_where_the_rows_begin_in_a_list_of_deals(seed, first):
    envs = make_vec(2, deals=range(10, 15))
    envs.reset(seed=seed)
    assert deals(envs) == first


def test_a_start_whose_moves_all_repeat_it_is_refused_for_that_reason_and_by_row():
    aces = ("|* AS", "AS", "AH", "AH", "AD", "AD", "AC", "AC")
    game, envs = position(*aces, "7H 6S", "7H"), make_vec(2, avoid_repeats=True)
    assert game.legal_moves()
    with pytest.raises(UsageError, match=r"game 1: .* avoid_repeats, which masks all its legal moves") as caught:
        envs.reset(options={"game": [Game(1, 7), game]})
    assert "finished" not in str(caught.value)
    with pytest.raises(UsageError, match=r"starts\[2\]: .* turn avoid_repeats off"):
        envs.set_starts([1, 2, game])


def test_reset_takes_a_deal_or_a_game_for_each_row():
    envs = make_vec(3, suits=2)
    envs.reset(options={"deal": np.array([4, 5, 6]), "minari_autoseed": False})
    assert [envs.unwrapped.game(row).to_dict() for row in range(3)] == [Game(2, deal).to_dict() for deal in (4, 5, 6)]
    _, info = envs.reset(options={"game": [almost_won(), None, Game(1, 9)]})
    assert (info["completed"].tolist(), info["suits"].tolist(), deals(envs)[::2]) == ([7, 0, 0], [4, 2, 1], [None, 9])


def test_reset_mask_resets_some_rows_and_fills_every_mask():
    envs = make_vec(3)
    envs.reset(options={"deal": [1, 2, 3]})
    observations, *_, before = envs.step(np.full(3, 100))
    options = {"reset_mask": np.array([False, True, False]), "deal": 9}
    after, info = envs.reset(options=options)
    assert ("reset_mask" in options, deals(envs), info["score"].tolist()) == (True, [1, 9, 3], [499, 500, 499])
    assert plainly([after[::2], info["action_mask"][::2]]) == plainly([observations[::2], before["action_mask"][::2]])


@pytest.mark.parametrize("mode", MODES[:2])
def test_row_i_of_n_plays_every_nth_listed_deal_through_autoresets(mode):
    envs, played = make_vec(2, deals=range(10, 15), max_episode_steps=1, autoreset_mode=mode), []
    envs.reset(seed=0)
    for _ in range(4):
        played.append(deals(envs))
        for _ in range(1 + (mode is AutoresetMode.NEXT_STEP)):
            envs.step([100, 100])
    assert played == [[10, 11], [12, 13], [14, 10], [11, 12]]


@pytest.mark.parametrize("mode", [AutoresetMode.NEXT_STEP, AutoresetMode.DISABLED])
def test_a_finished_row_has_the_deal_set_and_its_action_is_ignored(mode):
    envs = make_vec(1, autoreset_mode=mode, strict=True)
    envs.reset(options={"game": almost_won()})
    assert legal(envs.step([WINNING])[4]["action_mask"]) == legal(envs.unwrapped.action_masks()) == [100]
    _, rewards, terminated, _, info = envs.step([0])
    stays = mode is AutoresetMode.DISABLED
    assert plainly([rewards, terminated, info["illegal"], info["completed"]]) == [[0], [stays], [False], [8 * stays]]


@pytest.mark.parametrize(("limit", "ends"), [({}, [999]), ({"max_episode_steps": -1}, [])])
def test_the_step_limit_is_1000_and_minus_one_lifts_it(limit, ends):
    envs = make_vec(1, patience=None, record=True, **limit)
    envs.reset(options={"game": position("KS", "")})
    assert [step for step in range(1100) if envs.step([(1, 10)[step % 2]])[3][0]] == ends
    replay = envs.unwrapped.replay(0) if ends else envs.unwrapped.game(0).replay()
    assert (len(replay.moves), replay.ending) == ((1000, "step limit") if ends else (1100, None))


def arrays(result):
    return [array for part in result for array in (arrays(part.values()) if isinstance(part, dict) else [part])]


@pytest.mark.parametrize("mode", MODES)
def test_every_call_returns_fresh_arrays(mode):
    envs = make_vec(2, autoreset_mode=mode, max_episode_steps=2)
    results = [envs.reset(seed=0), *(envs.step([100, 100]) for _ in range(3)), envs.reset()]
    for index, result in enumerate(results):
        later = [array for other in results[index + 1 :] for array in arrays(other)]
        assert not any(np.shares_memory(array, other) for array in arrays(result) for other in later)


def test_copy_false_reuses_the_arrays():
    envs = make_vec(2, copy=False)
    assert np.shares_memory(envs.reset(seed=0)[0], envs.step([100, 100])[0])


def test_gymnasiums_statistics_wrapper_counts_episodes():
    envs = gymnasium.wrappers.vector.RecordEpisodeStatistics(make_vec(2, max_episode_steps=3))
    envs.reset(seed=0)
    infos = [envs.step(np.full(2, 100))[4] for _ in range(7)]
    assert [plainly([info["episode"]["r"], info["episode"]["l"]]) for info in infos[2::4]] == [[[-3, -3], [3, 3]]] * 2


def test_it_renders_each_row():
    envs = make_vec(2, render_mode="ansi")
    envs.reset(options={"game": [Game(1, 0), Game(4, 0)]})
    assert [text[:7] for text in envs.render()] == ["suits 1", "suits 4"]


def test_a_replay_needs_record_and_a_finished_game():
    plain, recording = make_vec(2), make_vec(2, record=True)
    for envs in (plain, recording):
        envs.reset(seed=0)
        envs.step([100, 100])
    with pytest.raises(UsageError, match="record=True"):
        plain.unwrapped.replay(0)
    with pytest.raises(UsageError, match="finished no game yet"):
        recording.unwrapped.replay(0)
    assert recording.unwrapped.game(-1).replay().moves == [DEAL]


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda envs: envs.step([100]), r"of shape \(2,\), not int64 of shape \(1,\)"),
        (lambda envs: envs.step([[100], [100]]), r"of shape \(2,\)"),
        (lambda envs: envs.step([100.0, 100.0]), "not float64"),
        (lambda envs: envs.step([True, True]), "not bool"),
        (lambda envs: envs.step([100, 211]), "game 1: an action must be from 0 to 210, not 211"),
        (lambda envs: envs.step([100, -1]), "game 1: an action must be from 0 to 210, not -1"),
        (lambda envs: envs.step(np.array([100, 2**63], np.uint64)), "game 1: an action must be"),
        (lambda envs: envs.reset(seed=[1]), "one for each of the 2 games"),
        (lambda envs: envs.reset(seed=[1, -1]), "a seed must be"),
        (lambda envs: envs.reset(seed=1, options={"deal": [1, 2, 3]}), "a list of 2, not a list of 3"),
        (lambda envs: envs.reset(options={"game": [Game(1, 0), endgame()]}), "game 1: .* finished game"),
        (lambda envs: envs.reset(options={"deal": [1, -1]}), "game 1: a deal number"),
        (lambda envs: envs.reset(options={"reset_mask": [0, 1]}), "reset_mask must be bools"),
        (lambda envs: envs.unwrapped.game(2), "a game's index"),
    ],
)
def test_bad_input_is_named_and_changes_no_row(call, cause):
    envs, twin = make_vec(2, patience=1), make_vec(2, patience=1)
    for each in (envs, twin):
        each.reset(seed=0)
    with pytest.raises(UsageError, match=cause):
        call(envs)
    assert plainly([envs.step([100, 100]), envs.reset()]) == plainly([twin.step([100, 100]), twin.reset()])


def test_strict_names_the_row_and_steps_none():
    envs = make_vec(2, strict=True)
    envs.reset(seed=0)
    with pytest.raises(IllegalMove, match="game 1: action 0 is masked"):
        envs.step([100, 0])
    assert envs.unwrapped.game(0).score == 500


@pytest.mark.parametrize("actions", [np.full(2, 100, np.uint8), np.full(4, 100)[::2], np.broadcast_to(100, 2)])
def test_actions_may_be_any_array_of_integers(actions):
    envs = make_vec(2)
    envs.reset(seed=0)
    assert envs.step(actions)[4]["score"].tolist() == [499, 499]


def test_a_step_or_a_partial_reset_before_the_first_reset_raises():
    envs = make_vec(2)
    with pytest.raises(ResetNeeded):
        envs.step([100, 100])
    with pytest.raises(ResetNeeded):
        envs.reset(options={"reset_mask": np.array([True, False])})


@pytest.mark.parametrize(
    ("size", "options", "cause"),
    [
        (0, {}, "the number of games"),
        (2, {"threads": 0}, "threads"),
        (2, {"autoreset_mode": "never"}, "autoreset_mode must be one of"),
        (2, {"max_episode_steps": 0}, "max_episode_steps"),
        (2, {"suits": 3}, "suits must be"),
        (2, {"render_mode": "human"}, "gymnasium.make alone"),
    ],
)
def test_a_bad_argument_is_named(size, options, cause):
    with pytest.raises(UsageError, match=cause):
        make_vec(size, **options)


def test_a_batch_whose_arguments_were_refused_can_be_closed():
    envs = SpiderVectorEnv.__new__(SpiderVectorEnv)
    with pytest.raises(UsageError, match="suits"):
        envs.__init__(2, suits=3)
    envs.close()
    assert envs.closed


@pytest.mark.filterwarnings("ignore:most of the actions")
def test_a_game_takes_under_2_kb_and_memory_stays_flat():
    make_vec(1).reset()  # Compile first.
    size, rng = 2048, np.random.default_rng(0)
    tracemalloc.start()
    try:
        envs = make_vec(size)
        envs.reset(seed=0)
        del envs.observation_space, envs.action_space  # Gymnasium's batched bounds are buffers too.
        sizes = [tracemalloc.get_traced_memory()[0]]
        for _ in range(250):
            envs.step(rng.integers(101, size=size))
        sizes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert sizes[0] / size < 2000
    assert sizes[1] - sizes[0] < 50_000


@pytest.mark.parametrize("mode", ["NextStep", "SameStep", "Disabled"])
def test_views_are_a_snapshot_of_the_positions_that_the_observations_show(mode):
    envs = gymnasium.make_vec("spider_gym:SpiderSolitaire-v0", 3, autoreset_mode=mode, max_episode_steps=2)
    with pytest.raises(ResetNeeded):
        envs.unwrapped.views()
    (observations, infos), kept = envs.reset(seed=0), []
    for _ in range(5):
        kept.append((envs.unwrapped.views(), observations))
        observations, *_, infos = envs.step(infos["action_mask"].argmax(1))
    for views, observations in kept:
        assert np.array_equal([view.observe() for view in views], observations)
