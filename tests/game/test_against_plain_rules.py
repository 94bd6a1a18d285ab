"""Seeded games, move by move against the plain statement of the rules."""

import random
from collections import Counter

import numpy as np

import plain
from positions import careless_move, scattered
from spider_gym import Game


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


def test_play_undo_and_pop_follow_the_rules():
    met = Counter()
    for seed, game, table in starts():
        rng = random.Random(seed)
        standing, history = [], []  # the records that undo goes back to; (record, standing) that pop goes back to
        for _ in range(40 if game.deal is None else 200):
            same(game, table)
            before, moves, choice = table, table.legal_moves(), rng.random()
            if history and choice < 0.12:
                kind, (record, standing) = "pop", history.pop()
                game.pop()
                table = plain.State(record)
            elif standing and choice < 0.24:
                kind = "undo"
                history.append((table.record(), standing))
                game.undo()
                table, standing = plain.State(standing[-1] | {"score": table.score - 1}), standing[:-1]
                table.score -= 100 * (before.completed - table.completed)
            elif moves:
                move = careless_move(table, moves, rng)
                kind = "deal" if move == "deal" else "move"
                history.append((table.record(), standing))
                standing, table = [*standing, table.record()], plain.State(table.record())
                outcome = game.play(move)
                table.play(move)
                pairs = zip(table.columns, before.hidden, table.hidden, strict=True)
                flipped = [pile[now] for pile, was, now in pairs if now < was]
                assert list(outcome.revealed) == before.stock[: 10 * (move == "deal")] + flipped
                lifted = Counter(map(plain.suit, before.cards)) - Counter(map(plain.suit, table.cards))
                assert Counter(outcome.completed * 13) == lifted
            else:
                continue
            met[kind, "lift"] += table.completed != before.completed
            met[kind, "flip"] += table.hidden != before.hidden
            met[kind, "win"] += table.won != before.won
            met["three empty columns"] += table.columns.count([]) >= 3
    wanted = [(kind, event) for kind in ("move", "undo", "pop") for event in ("lift", "flip", "win")]
    assert all(met[case] >= 3 for case in [*wanted, ("deal", "lift"), "three empty columns"]), met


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
