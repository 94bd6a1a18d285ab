"""Records and replays of generated games come back whole, and damaged ones are refused as bad input."""

import contextlib
import json

from hypothesis import given
from hypothesis import strategies as st

import plain
from spider_gym import UNDO, Game, Replay, UsageError, View
from strategies import games, mutated, scorings, seeded

texts = st.none() | st.text(max_size=5)


def through_json(document):
    return json.loads(json.dumps(document))


@st.composite
def replays(draw):
    game, standing, notes = Game.from_dict(draw(games).to_dict(), scoring=draw(scorings)), 0, {}
    for t in range(draw(st.integers(0, 6))):
        if not (moves := game.legal_moves() + [UNDO] * bool(standing)):
            break
        move = moves[draw(st.integers(-1, len(moves) - 1))]
        notes[t] = draw(st.sampled_from([{}, {"value": 0.25, "text": "♠"}, {"moves": [(move, 0.5)], "advice": move}]))
        game.play(move)
        standing += -1 if move == UNDO else 1
    replay = Replay(game, agent=draw(texts), ending=draw(texts))
    for t, note in notes.items():
        replay.annotate(t, **note)
    replay.assists, replay.illegal = draw(st.lists(st.text(max_size=3), max_size=2)), [(game.move_count, 55)]
    return replay


@seeded(60)
@given(games)
def test_a_record_round_trips(game):
    record, view = through_json(game.to_dict()), game.view()
    loaded, seen = Game.from_dict(record), through_json(view.to_dict())
    assert (loaded.to_dict(), loaded.view(), loaded.deal) == (game.to_dict(), view, None)
    assert View.from_dict(seen) == View.from_dict(record) == view
    assert set(seen["stock"]) <= {"??"}
    assert [pile.count("??") for pile in seen["columns"]] == list(view.hidden)


@seeded(40)
@given(replays())
def test_a_replay_round_trips(replay):
    loaded = Replay.from_dict(through_json(replay.to_dict()))
    for name in ("moves", "annotations", "agent", "ending", "assists", "illegal"):
        assert getattr(loaded, name) == getattr(replay, name)
    assert (loaded.final().to_dict(), loaded.final().scoring) == (replay.final().to_dict(), replay.final().scoring)


@seeded(250)
@given(games, st.sampled_from([Game, View]), st.data())
def test_a_mutated_record_is_refused_or_is_a_legal_position(game, kind, data):
    record = data.draw(mutated((game if kind is Game else game.view()).to_dict()))
    with contextlib.suppress(UsageError):
        loaded = kind.from_dict(record)
        assert kind.from_dict(loaded.to_dict()).to_dict() == loaded.to_dict()
        if kind is Game:
            assert loaded.legal_moves() == plain.State(record).legal_moves()


@seeded(150)
@given(replays(), st.data())
def test_a_mutated_replay_is_refused_or_can_be_saved_and_shown(replay, data):
    try:
        loaded = Replay.from_dict(data.draw(mutated(replay.to_dict())))
    except UsageError:
        return
    assert Replay.from_dict(through_json(loaded.to_dict())) == loaded
    assert loaded._repr_html_()
