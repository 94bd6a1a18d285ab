"""The single environment."""

import random
from collections import Counter

import gymnasium
import numpy as np
import pytest
from gymnasium.error import ResetNeeded

import plain
from envs import FEATURES, OPEN_CARDS, begin, legal, make, plainly
from positions import careless_move, endgame, midgame, playable, position
from spider_gym import DEAL, UNDO, Game, IllegalMove, Move, Replay, Scoring, UsageError

THERE, BACK = 1, 10  # from column 0 to column 1, and back
ACES = ("|* AS", "AS", "AH", "AH", "AD", "AD", "AC", "AC")


@pytest.mark.parametrize(("name", "suits"), [("", 1), ("-1Suit", 1), ("-2Suit", 2), ("-4Suit", 4)])
def test_each_id_has_its_suit_count(name, suits):
    env = gymnasium.make(f"spider_gym:SpiderSolitaire{name}-v0")
    assert env.reset(seed=0)[1]["suits"] == env.unwrapped.game.suits == suits


@pytest.mark.parametrize(
    ("options", "count"), [({}, 211), ({"undo": True}, 212), ({"actions": "full"}, 1091), (OPEN_CARDS, 1091)]
)
def test_the_action_space_and_mask_have_one_size(options, count):
    env = make(**options)
    mask, flags = env.reset(seed=0)[1]["action_mask"], env.unwrapped.action_masks()
    assert (env.action_space.n, mask.shape, mask.dtype, flags.dtype) == (count, (count,), np.int8, bool)
    assert legal(mask) == legal(flags)
    assert mask[env.action_space.sample(mask)]


def test_info_has_the_same_keys_on_reset_and_step_and_no_deal_number():
    env = make(suits=2)
    first, later = env.reset(options={"deal": 7})[1], env.step(100)[4]
    facts = {"score": 500, "completed": 0, "suits": 2, "is_success": False, "illegal": False}
    assert {key: value for key, value in first.items() if key != "action_mask"} == facts
    assert list(first) == list(later) == ["action_mask", *facts]


@pytest.mark.parametrize("options", [{}, {"undo": True}, {"avoid_repeats": True, "actions": "full"}, FEATURES])
def test_episodes_follow_the_plain_rules(options):
    """Masks, rewards, scores and endings, with some masked actions among the legal ones."""
    env, met = make(patience=12, **options), Counter()
    undo_action = 211 if options.get("undo") else None
    for seed, game in enumerate(
        [
            *playable(range(15 if "actions" in options else 40)),
            midgame(4, 1, 60),
            position(*ACES, "|KH 7H 6S", "|KD 7D"),
        ]
    ):
        rng, table = random.Random(seed), plain.State(game.to_dict())
        _, info = env.reset(options={"game": game})
        standing, seen, idle, reward, terminated, truncated = [], {table.seen()}, 0, None, False, False
        for _ in range(25):
            actions = table.actions(blocks=9 if "actions" in options else 1)
            if options.get("avoid_repeats"):
                allowed = {action: move for action, move in actions.items() if after(table, move).seen() not in seen}
                met["repeat"] += allowed != actions
                actions = allowed
            if undo_action and standing and not table.won:
                actions[undo_action] = "undo"
            assert legal(info["action_mask"]) == legal(env.unwrapped.action_masks()) == sorted(actions)
            assert (terminated, truncated) == (not actions, bool(actions) and idle == 12)
            assert (info["score"], info["completed"], info["is_success"]) == (table.score, table.completed, table.won)
            if terminated or truncated:
                met["won" if table.won else "lost" if terminated else "truncated"] += 1
                break
            move = careless_move(table, list(actions.values()), rng)
            action = next(action for action in actions if actions[action] == move)
            if rng.random() < 0.1:
                action = rng.randrange(env.action_space.n)
            before, move, idle = table, actions.get(action), idle + 1
            _, reward, terminated, truncated, info = env.step(action)
            assert info["illegal"] == (move is None)
            if move == "undo":
                table = plain.State(standing.pop())
                table.score = before.score - 1 - 100 * (before.completed - table.completed)
            elif move:
                standing.append(table.record())
                table = after(table, move)
                if move == "deal" or (table.hidden, table.completed) != (before.hidden, before.completed):
                    idle, seen = 0, set()
                seen.add(table.seen())
            gain = progress(table) - progress(before) if "reward" in options else table.score - before.score
            assert reward == pytest.approx(gain if move else -1)
        assert env.unwrapped.game.to_dict()["columns"] == table.columns
    assert met["won"] >= 2
    assert met["repeat" if options.get("avoid_repeats") else "truncated"] >= 2


def after(table, move):
    table = plain.State(table.record())
    table.play(move)
    return table


def progress(table):
    links = sum(plain.is_run(pile[at : at + 2]) for pile in table.columns for at in range(len(pile) - 1))
    return table.won + (links + 13 * table.completed - sum(table.hidden)) / 148


class TestReset:
    def test_a_seed_fixes_the_deals_that_follow(self):
        def deals(seed):
            env = make()
            return [(env.reset(seed=None if count else seed), env.unwrapped.game.deal)[1] for count in range(20)]

        assert deals(7) == deals(np.int64(7)) != deals(8)
        assert len({*deals(7), *deals(8), *deals(2**64 - 1), *deals(None), *deals(None)}) == 100
        assert min(deals(7)) >= 2**32

    def test_a_numbered_deal_is_the_games(self):
        env = make(suits=2)
        env.reset(seed=1, options={"deal": 7, "minari_autoseed": False})
        assert (env.unwrapped.game.to_dict(), env.unwrapped.replay().deal) == (Game(2, 7).to_dict(), 7)

    def test_a_game_is_copied_and_starts_a_fresh_history(self):
        game = Game(4, 7)
        game.play(DEAL)
        before = game.to_dict()
        env, _, info = begin(game, undo=True, scoring=Scoring(deal=-5))
        assert (info["suits"], info["score"], info["action_mask"][211]) == (4, 499, 0)
        assert env.step(100)[1] == -5
        assert (game.to_dict(), env.unwrapped.replay().moves) == (before, [DEAL])
        assert Replay.from_dict(env.unwrapped.replay().to_dict()).final().score == 494

    def test_the_environments_game_is_a_copy(self):
        env, *_ = begin(Game(1, 0))
        env.unwrapped.game.play(DEAL)
        assert env.unwrapped.game.deals_left == 5

    def test_a_list_of_suit_counts_is_drawn_from_at_each_reset(self):
        env = make(suits=[1, 4, 4, 4])
        counts = Counter(env.reset(seed=None if count else 0)[1]["suits"] for count in range(400))
        assert set(counts) == {1, 4}
        assert 70 < counts[1] < 130

    def test_listed_deals_cycle_and_a_seed_picks_where_to_begin(self):
        env, played = make(deals=[5, 2**63 - 1, 0]), []
        for seed in (None, None, None, None, 0, None, 5, None):
            env.reset(seed=seed)
            played.append(env.unwrapped.game.deal)
        assert played == [5, 2**63 - 1, 0, 5, 5, 2**63 - 1, 0, 5]

    @pytest.mark.parametrize(
        ("arguments", "cause"),
        [
            ({"seed": -1}, "a seed must be"),
            ({"seed": 1.5}, "a seed must be"),
            ({"options": {"deal": -1}}, "a deal number"),
            ({"options": {"deal": [1, 2]}}, "one deal or game"),
            ({"options": {"dael": 7}}, "reset's options must be"),
            ({"options": {"game": 7}}, "must be a Game"),
            ({"options": {"game": {"columns": []}}}, "must be a list of 10 lists"),
            ({"options": {"game": "{"}}, "not JSON"),
            ({"options": {"game": lambda: Game(1, 0).view()}}, "view.sample"),
            ({"options": {"game": lambda: Game(1, 0), "deal": 7}}, "not both"),
            ({"options": {"game": endgame}}, "finished game: it is won"),
            ({"options": {"game": lambda: position(*ACES, "KS", "KH")}}, "finished game: no action is legal"),
        ],
    )
    def test_a_refused_reset_changes_nothing(self, arguments, cause):
        env, twin = make(), make()
        for each in (env, twin):
            each.reset(seed=0)
            each.step(100)
        options = {key: item() if callable(item) else item for key, item in arguments.get("options", {}).items()}
        with pytest.raises(UsageError, match=cause):
            env.reset(seed=arguments.get("seed", 5), options=options)
        assert plainly([env.step(100), env.reset()]) == plainly([twin.step(100), twin.reset()])

    def test_nothing_works_before_it(self):
        env = make(render_mode="ansi").unwrapped
        calls = env.action_masks, env.replay, env.render, lambda: env.game, lambda: env.to_move(0), lambda: env.step(0)
        for call in calls:
            with pytest.raises(ResetNeeded, match="call reset"):
                call()


class TestEpisodeEnd:
    def test_a_win_terminates_and_a_further_step_raises(self):
        env, *_ = begin(endgame("KS..2S", "AS"), undo=True)
        _, reward, terminated, truncated, info = env.step(BACK)
        assert (reward, terminated, truncated, info["is_success"], info["completed"]) == (99, True, False, True, 8)
        assert (legal(info["action_mask"]), env.unwrapped.replay().ending) == ([], "won")
        with pytest.raises(ResetNeeded, match="the episode is over"):
            env.step(211)

    def test_having_no_legal_action_terminates_even_as_patience_runs_out(self):
        env, *_ = begin(position(*ACES, "|2C KS QS", "KH"), avoid_repeats=True, patience=1)
        _, _, terminated, truncated, info = env.step(89)
        assert (terminated, truncated, info["is_success"]) == (True, False, False)
        assert env.unwrapped.replay().ending == "no moves"

    def test_a_stuck_game_with_moves_left_is_not_terminated(self):
        env, *_ = begin(position(*ACES, "|KH 7H 6S", "|KD 7D"))
        assert env.step(89)[2:4] == (False, False)
        assert env.unwrapped.game.is_stuck()

    def test_with_undo_a_dead_end_is_not_the_end(self):
        game = position(*ACES, "|KD 6S", "7H")
        assert begin(game)[0].step(89)[2]
        _, _, terminated, _, info = begin(game, undo=True)[0].step(89)
        assert (terminated, legal(info["action_mask"])) == (False, [211])

    def test_a_run_that_can_be_split_to_allow_a_deal_is_not_the_end(self):
        env, _, info = begin(endgame("KH..8H KS..4S", stock="3S..AS 7H..AH"))
        for _ in range(9):
            assert not info["action_mask"][100]
            _, _, terminated, _, info = env.step(101)
        assert (terminated, info["action_mask"][100]) == (False, 1)

    @pytest.mark.parametrize(("options", "steps"), [({}, 100), ({"patience": 3}, 3), ({"patience": None}, 1000)])
    def test_going_round_truncates(self, options, steps):
        env, *_ = begin(position("KS", ""), **options)
        ends = [env.step((THERE, BACK)[step % 2])[2:4] for step in range(steps)]
        assert ends == [(False, False)] * (steps - 1) + [(False, True)]
        assert len(env.unwrapped.replay().moves) == steps

    @pytest.mark.parametrize("action", [23, 45, 100], ids=["reveal", "run", "deal"])
    def test_progress_renews_patience(self, action):
        env, *_ = begin(position("7S 6S", "7H", "|2C 8D", "9D", "5H AC", "KC..2C", stock="5D"), patience=2)
        assert [env.step(each)[3] for each in (THERE, action, 0, 0)] == [False, False, False, True]
        assert env.unwrapped.replay().ending == "patience"

    def test_make_takes_another_step_limit(self):
        env, *_ = begin(Game(1, 0), max_episode_steps=2)
        assert [env.step(100)[3] for _ in range(2)] == [False, True]


class TestRewards:
    def test_win_pays_one_on_a_win_alone(self):
        env, *_ = begin(endgame("KS..2S", "AS", "KH..2H", "AH"), **OPEN_CARDS)
        assert [env.step(action)[1] for action in (14, 40, 32)] == [0, 0, 1]

    def test_shaped_pays_for_reveals_links_runs_and_the_win(self):
        env, *_ = begin(endgame("KS..3S", "|AS 2S"), **FEATURES)
        assert [env.step(BACK)[1] * 148 for _ in range(2)] == pytest.approx([2, 2 + 148])

    @pytest.mark.parametrize("cycle", [(THERE, BACK), (23, 211), (100, 211)], ids=["link", "reveal", "deal"])
    def test_no_cycle_earns_a_shaped_reward(self, cycle):
        env, *_ = begin(position("7H 6S", "7S", "|2C 8D", "9H", stock="5S"), undo=True, **FEATURES)
        rewards = [env.step(action)[1] for action in cycle * 10]
        assert rewards[0] > 0
        assert sum(rewards) == pytest.approx(0, abs=1e-12)


class TestMaskedActions:
    @pytest.mark.parametrize("options", [{}, FEATURES, OPEN_CARDS])
    def test_one_changes_nothing_and_gets_a_moves_penalty(self, options):
        env, observation, first = begin(Game(2, 7), scoring=Scoring(move=-3), **options)
        same, reward, _, _, info = env.step(0)
        assert (plainly(same), reward, plainly(info)) == (plainly(observation), -3, plainly(first) | {"illegal": True})
        assert not env.step(100)[4]["illegal"]

    def test_the_replay_notes_them_until_the_next_reset(self):
        env, *_ = begin(Game(2, 7))
        for action in (0, 100, 11, 210):
            env.step(action)
        assert (env.unwrapped.replay().moves, env.unwrapped.replay().illegal) == ([DEAL], [(0, 0), (1, 11), (1, 210)])
        env.reset()
        assert env.unwrapped.replay().illegal == []

    @pytest.mark.parametrize(
        ("options", "actions", "cause"),
        [
            ({}, [100], "action 100 is masked: cannot deal: column 1 is empty"),
            ({"undo": True}, [211], "there is no move to take back"),
            ({"avoid_repeats": True}, [101, BACK], "repeats a position"),
        ],
    )
    def test_strict_raises_and_changes_nothing(self, options, actions, cause):
        env, *_ = begin(position("KS QS", "", "KH", stock="AS"), strict=True, patience=2, **options)
        for action in actions[:-1]:
            env.step(action)
        before = env.unwrapped.replay()
        for _ in range(3):
            with pytest.raises(IllegalMove, match=cause):
                env.step(actions[-1])
        assert env.unwrapped.replay() == before

    @pytest.mark.parametrize(
        "action", [-1, 211, 2**70, 100.0, True, "100", None, [100], np.array([100]), Move(0, 1, 1)]
    )
    def test_an_action_outside_the_space_always_raises(self, action):
        env, *_ = begin(Game(2, 7), patience=1)
        with pytest.raises(UsageError, match="an action must be a whole number from 0 to 210"):
            env.step(action)
        assert env.unwrapped.replay() == Game(2, 7).replay()

    @pytest.mark.parametrize("action", [np.int32(100), np.uint8(100), np.array(100)])
    def test_numpy_integers_are_actions(self, action):
        env, *_ = begin(Game(2, 7))
        env.step(action)
        assert env.unwrapped.replay().moves == [DEAL]


def test_actions_above_210_split_to_further_empty_columns():
    env, _, info = begin(endgame("|AS KS..2S"), actions="full", undo=True, strict=True)
    for block in range(9):
        action, move = 101 + 110 * block + 2, Move(0, block + 1, 3)
        assert (env.unwrapped.to_move(action), env.unwrapped.to_action(move)) == (move, action)
        env.step(action)
        assert env.unwrapped.game.view().columns[block + 1] == ("4S", "3S", "2S")
        assert (env.unwrapped.to_move(1091), env.unwrapped.to_action(UNDO)) == (UNDO, 1091)
        assert legal(env.step(1091)[4]["action_mask"]) == legal(info["action_mask"])


class TestAvoidRepeats:
    def test_a_move_back_is_masked(self):
        env, *_ = begin(position("7H 6S", "7S", stock="5D 5C"), avoid_repeats=True)
        assert not env.step(THERE)[4]["action_mask"][BACK]
        assert env.step(BACK)[4]["illegal"]

    def test_a_whole_column_to_an_empty_one_is_a_repeat(self):
        _, _, info = begin(endgame("KS..8S 3S..AS", "7S..4S"), avoid_repeats=True)
        assert (info["action_mask"][2], info["action_mask"][12]) == (1, 0)

    def test_it_remembers_hundreds_of_positions(self):
        game = endgame("|AS KS..2S", "|AH KH..2H")
        env, _, info = begin(game, avoid_repeats=True, patience=None)
        keys, rng = {game.view().key()}, random.Random(0)
        for _ in range(300):
            view = env.unwrapped.game.view()
            quiet = [a for a in legal(info["action_mask"]) if not env.unwrapped.game.play(view.to_move(a)).revealed]
            info = env.step(rng.choice(quiet))[4]
            keys.add(env.unwrapped.game.view().key())
        assert len(keys) == 301


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"suits": 3}, "suits must be 1, 2 or 4, not 3"),
        ({"suits": [1, 3]}, "suits must be 1, 2 or 4, not 3"),
        ({"suits": []}, "a list of suits must have 1 to 256"),
        ({"reward": "dense"}, "reward must be one of 'score', 'win', 'shaped'"),
        ({"observation": None}, "observation must be one of"),
        ({"actions": 211}, "actions must be one of"),
        ({"patience": 0}, "patience"),
        ({"deals": []}, "deals must be a list"),
        ({"deals": 7}, "deals must be a list"),
        ({"deals": range(2**62)}, "deals must be a list of 1 to 10,000,000"),
        ({"deals": [1, -1]}, "a deal number"),
        ({"undo": "no"}, "undo must be True or False"),
        ({"avoid_repeats": True, "undo": True}, "avoid_repeats cannot go with"),
        ({"avoid_repeats": True, "open_cards": True}, "avoid_repeats cannot go with"),
        ({"scoring": 500}, "scoring must be a Scoring"),
        ({"num_suits": 2}, "no option 'num_suits'"),
    ],
)
def test_a_bad_argument_is_named(options, cause):
    with pytest.raises(UsageError, match=cause):
        make(**options)
