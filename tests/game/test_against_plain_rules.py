"""Seeded games, move by move against the plain statement of the rules."""

import copy
import pickle
import random
from collections import Counter

import numpy as np
from hypothesis import example, given
from hypothesis import strategies as st

import plain
from positions import careless_move, endgame, position, scattered
from spider_gym import Game
from strategies import games, seeded, seeds


def same(game, table):
    record = game.to_dict()
    whole = Counter(card.upper() for pile in (*record["columns"], record["stock"]) for card in pile)
    whole.update(rank + suit for suit in record["foundations"] for rank in plain.RANKS)
    assert whole.total() == 104
    assert set(whole.values()) == {8 // game.suits}
    assert {key: record[key] for key in ("columns", "stock", "score")} == table.record()
    assert (game.completed, game.won, game.deals_left) == (table.completed, table.won, len(table.stock) // 10)
    assert game.legal_moves() == table.legal_moves()


def starts():
    for seed in range(80):
        yield seed, Game.from_dict(scattered(seed)), plain.State(scattered(seed))
    for seed in range(3):
        game = Game((1, 2, 4)[seed % 3], seed)
        yield seed, game, plain.State(game.to_dict())


CLONES = {"copy": Game.copy, "deepcopy": copy.deepcopy, "pickle": lambda game: pickle.loads(pickle.dumps(game))}
THERE_AND_BACK = ["play", "pickle", "undo", "pickle", "pop", "pop"] * 5


def play_and_compare(game, table, move):
    """Play a move in both, and return the table after it."""
    outcome, after = game.play(move), plain.State(table.record())
    after.play(move)
    flipped = [pile[now] for pile, was, now in zip(after.columns, table.hidden, after.hidden, strict=True) if now < was]
    assert list(outcome.revealed) == table.stock[: 10 * (move == "deal")] + flipped
    lifted = Counter(map(plain.suit, table.cards)) - Counter(map(plain.suit, after.cards))
    assert Counter(outcome.completed * 13) == lifted
    return after


def test_play_undo_pop_copy_and_pickle_follow_the_rules():
    met = Counter()

    @seeded(120)
    @given(games, st.lists(st.sampled_from(["play"] * 9 + ["undo", "pop", *CLONES]), min_size=30, max_size=50), seeds)
    @example(endgame("KS..2S", "AS"), THERE_AND_BACK, 0)
    @example(position("|4H KS..2S", stock="AS"), THERE_AND_BACK, 0)
    def check(start, operations, seed):
        game, table, rng = Game.from_dict(start.to_dict()), plain.State(start.to_dict()), random.Random(seed)
        standing, history = [], []  # the records that undo goes back to; (record, standing) that pop goes back to
        left_behind = []
        for operation in operations:
            before = table
            if operation in CLONES:
                left_behind.append((game, table, len(history)))
                game = CLONES[operation](game)
            elif operation == "pop" and history:
                game.pop()
                record, standing = history.pop()
                table = plain.State(record)
            elif operation == "undo" and standing:
                game.undo()
                history.append((table.record(), standing))
                table, standing = plain.State(standing[-1] | {"score": table.score - 1}), standing[:-1]
                table.score -= 100 * (before.completed - table.completed)
            elif operation == "play" and (moves := table.legal_moves()):
                history.append((table.record(), standing))
                standing = [*standing, table.record()]
                table = play_and_compare(game, table, careless_move(table, moves, rng))
            same(game, table)
            met[operation, "lift"] += table.completed != before.completed
            met[operation, "flip"] += table.hidden != before.hidden
            met[operation, "win"] += table.won != before.won
        for original, its_table, move_count in left_behind:
            same(original, its_table)
            assert original.move_count == move_count

    check()
    assert all(met[kind, event] for kind in ("play", "undo", "pop") for event in ("lift", "flip", "win")), met


def test_actions_and_legal_moves_match_one_to_one():
    highest = 0
    for seed, game, table in starts():
        rng = random.Random(seed)
        for _ in range(3):
            view, full = game.view(), table.actions(blocks=9)
            assert sorted(map(str, full.values())) == sorted(map(str, table.legal_moves()))
            assert np.flatnonzero(view.action_mask("full")).tolist() == sorted(full)
            assert np.flatnonzero(view.action_mask()).tolist() == sorted(table.actions())
            assert {action: view.to_move(action) for action in full} == full
            assert {view.to_action(move, "full"): move for move in full.values()} == full
            if not full:
                break
            highest = max(highest, *full)
            move = careless_move(table, table.legal_moves(), rng)
            game.play(move)
            table.play(move)
    assert highest > 101 + 110 * 7


def test_every_move_that_is_not_listed_is_refused():
    for seed in range(12):
        game, table = Game.from_dict(scattered(seed)), plain.State(scattered(seed))
        accepted = []
        for move in [*((src, dst, n) for src in range(10) for dst in range(10) for n in range(1, 14)), "deal"]:
            try:
                game.play(move)
            except ValueError:
                continue
            accepted.append(move)
            game.pop()
        assert set(accepted) == set(table.legal_moves())


def test_is_stuck_agrees_with_a_plain_search():
    answers = Counter()
    for deal in range(50):
        game, rng = Game(4, deal), random.Random(deal)
        for _ in range(5):
            game.play("deal")
        for _ in range(30):
            moves, stuck = game.legal_moves(), plain.State(game.to_dict()).is_stuck()
            if stuck is None:
                break
            assert game.is_stuck() == stuck
            answers[stuck, bool(moves)] += 1
            if stuck:
                break
            game.play(rng.choice(moves))
    assert min(answers[True, True], answers[False, True]) >= 5, answers
