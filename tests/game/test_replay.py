"""Replays and their files."""

import codecs
import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from positions import position
from spider_gym import DEAL, UNDO, Game, Move, Replay, Scoring

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "replay-v1.json"
MOVES = [Move(1, 2, 1), DEAL, UNDO, DEAL]


@pytest.fixture
def game():
    game = position("|4H KS..2S", "|2C 6H", "7H", stock="AS", scoring=Scoring(undo=-10))
    for move in MOVES:
        game.play(move)
    return game


@pytest.fixture
def load(tmp_path):
    def load(content):
        (tmp_path / "game.json").write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        return Replay.load(tmp_path / "game.json")

    return load


def test_a_replay_gives_the_game_at_each_time(game):
    replay = game.replay()
    assert replay.moves == MOVES
    assert [replay.at(t).score for t in range(5)] == [500, 499, 598, 488, 587]
    assert replay.at(-1).to_dict() == replay.final().to_dict() == game.to_dict()
    assert replay.at(2).replay().moves == MOVES[:2]


def test_a_replay_is_not_changed_by_play_on_its_games(game):
    replay = game.replay()
    game.pop()
    replay.final().pop()
    replay.at(4).undo()
    assert replay.moves == MOVES


@pytest.mark.parametrize("t", [5, -6, 1.0, None])
def test_a_time_lies_within_the_game(game, t):
    with pytest.raises(ValueError, match="t must be a whole number from -5 to 4"):
        game.replay().at(t)


def test_a_replay_is_made_from_a_game(game):
    with pytest.raises(ValueError, match="a Replay is made from a Game"):
        Replay(game.to_dict())


def test_annotations_add_up_and_take_numpy_numbers(game, recwarn):
    replay = game.replay()
    replay.annotate(-1, value=np.float32(0.5))
    replay.annotate(np.int64(4), text="a run")
    replay.annotate(0, value=1)
    assert replay.annotations == {0: {"value": 1.0, "text": None}, 4: {"value": 0.5, "text": "a run"}}
    assert not recwarn.list


@pytest.mark.parametrize(
    "note",
    [
        *({"value": value} for value in (float("nan"), 10**400, "0.5")),
        *({"text": text} for text in (5, "x" * 10_001)),
        *({"moves": moves} for moves in ({DEAL: 1}, [DEAL], [(DEAL, 0)] * 17, [(DEAL, 62)], [(DEAL, float("nan"))])),
        {"value": 1, "moves": [(Move(0, 0, 1), 1)]},
        {"text": "an action, not a move", "advice": 100},
    ],
)
def test_a_bad_annotation_changes_nothing(game, note):
    replay = game.replay()
    with pytest.raises(ValueError, match="an annotation's"):
        replay.annotate(1, **note)
    assert replay.annotations == {}


def test_likely_moves_are_sorted_and_advice_is_added_to_them():
    replay = Replay.load(VERSION_1)
    replay.annotate(1, moves=[("DEAL", np.float32(0.25)), (np.array([5, 2, 2]), 0.5), (UNDO, 0)])
    replay.annotate(1, advice=[5, 2, 2])
    replay.annotations[1]["moves"].clear()
    moves = [(Move(5, 2, 2), 0.5), (DEAL, 0.25), (UNDO, 0)]
    assert replay.annotations[1] == {"value": None, "text": None, "moves": moves, "advice": Move(5, 2, 2)}
    assert str(replay.annotations[1]["advice"]) == "5->2 x2"
    assert replay.final().to_dict() == Replay.load(VERSION_1).final().to_dict()


def test_an_annotated_move_must_be_legal_at_its_own_time_in_any_order():
    replay = Replay.load(VERSION_1)
    for t in (5, 0, 3, 4, 1, 2):
        replay.annotate(t, advice=replay.moves[t])
    with pytest.raises(ValueError, match="an annotation's advice must be legal at t=0: cannot move 2 cards"):
        replay.annotate(0, advice=replay.moves[1])


def test_annotating_moves_that_were_not_played_leaves_later_positions_as_they_were():
    replay = Replay.load(VERSION_1)
    for t, played in enumerate(replay.moves):
        others = [move for move in replay.at(t).legal_moves() if move != played][:15]
        replay.annotate(t, moves=[(move, 0) for move in (played, *others)])
    assert [note["moves"][0][0] for note in replay.annotations.values()] == replay.moves


def test_an_explained_file_is_version_1_too_and_loads_for_ever():
    path = VERSION_1.with_name("replay-v1-explained.json")
    replay = Replay.load(path)
    assert replay.annotations == {
        0: {"value": 0.5, "text": None, "moves": [(Move(1, 5, 1), 0.75), (DEAL, 0.125)], "advice": Move(1, 6, 1)},
        1: {"value": None, "text": None, "advice": DEAL},
    }
    assert replay.to_dict() == json.loads(path.read_bytes())


def test_a_saved_replay_loads_with_everything(game, tmp_path):
    replay = Replay(game, agent="Zoë ♠", ending="gave up")
    replay.annotate(2, value=0.25, text="</script>\n")
    replay.illegal.append((1, 55))
    replay.assists.append("hint")
    replay.save(tmp_path / "new folder" / "game.json")
    for loaded in Replay.load(str(tmp_path / "new folder" / "game.json")), pickle.loads(pickle.dumps(replay)):
        assert (loaded.agent, loaded.ending, loaded.illegal, loaded.moves) == ("Zoë ♠", "gave up", [(1, 55)], MOVES)
        assert (loaded.annotations, loaded.final().to_dict()) == (replay.annotations, game.to_dict())
        assert loaded.assists == ["hint"]
        assert loaded == replay != game.replay()


def test_the_highest_deal_number_survives_the_file(load):
    assert load(Game(4, 2**63 - 1).replay().to_dict()).final().deal == 2**63 - 1


def test_a_version_1_file_loads_for_ever():
    replay = Replay.load(VERSION_1)
    assert (replay.agent, replay.ending, replay.deal, replay.illegal) == ("example", "patience", 7, [(2, 0)])
    assert replay.at(0).to_dict() == Game(2, 7).to_dict()
    assert (len(replay.moves), replay.moves[3], replay.final().score) == (6, UNDO, 490)
    assert replay.annotations == {2: {"value": 0.25, "text": "a look at the stock"}}


def test_what_is_saved_is_version_1():
    assert Replay.load(VERSION_1).to_dict() == json.loads(VERSION_1.read_bytes())


def test_a_file_needs_only_its_format_start_and_moves(load):
    document = json.loads(VERSION_1.read_bytes())
    replay = load({key: document[key] for key in ("format", "version", "start", "moves")} | {"comment": "ignored"})
    assert (replay.deal, replay.agent, replay.final().score) == (None, None, 494)


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.encode("utf-16"),
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: json.dumps(json.loads(text), indent="\t", sort_keys=True).encode(),
    ],
    ids=["bom", "utf-16", "crlf", "sorted"],
)
def test_a_file_loads_as_other_programs_save_it(load, resave):
    assert load(resave(VERSION_1.read_text(encoding="utf-8"))) == Replay.load(VERSION_1)


def test_a_file_cut_short_is_refused(load):
    content = VERSION_1.read_bytes().rstrip()
    for length in range(0, len(content), 37):
        with pytest.raises(ValueError, match=r"cannot load the replay .*game\.json: it is cut short"):
            load(content[:length])


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"version": 3}, "format version 3, and this spider-gym reads up to 2: upgrade"),
        ({"version": "1"}, '"version" is missing or is not a whole number'),
        ({"format": "other"}, "not a spider-gym-replay file"),
        ({"start": None}, 'its "start" is not a position'),
        ({"moves": None}, '"moves" must be a list'),
        ({"moves": ["deal", [0, 0, 1]]}, "move 2 is not legal: cannot move 1 card from column 0 to itself"),
        ({"moves": [{"src": 0}]}, "move 1 is not legal: .* is not a move"),
        ({"moves": ["undo"]}, "move 1 is not legal: cannot undo"),
        ({"moves": ["deal", "undo"] * 100_001}, "200,002 entries, and the limit is 200,000"),
        ({"deal": -1}, "a deal number"),
        ({"deal": 2.0**62}, "a deal number"),
        ({"agent": 5}, "agent must be text"),
        ({"assists": "undo"}, "assists must be a list"),
        ({"scoring": {"bonus": 1}}, "scoring must be"),
        ({"illegal": [[99, 0]]}, "t must be"),
        ({"illegal": [0]}, r"must be \[t, action\]"),
        ({"annotations": ["good"]}, "each annotation must be a dict"),
        ({"annotations": [{"t": 0, "value": float("inf")}]}, "finite number"),
    ],
)
def test_a_faulty_file_is_refused_with_its_cause(load, change, cause):
    with pytest.raises(ValueError, match=cause):
        load(json.loads(VERSION_1.read_bytes()) | change)


@pytest.mark.parametrize("content", [b"[]", b"null", b'{"columns": []}'])
def test_other_json_is_not_a_replay(load, content):
    with pytest.raises(ValueError, match="not a spider-gym-replay file"):
        load(content)


def test_nesting_has_a_limit(load):
    with pytest.raises(ValueError, match="nested deeper than the limit"):
        load(b"[" * 200_000 + b"]" * 200_000)


def test_file_size_has_a_limit(tmp_path):
    with (tmp_path / "large.json").open("wb") as file:
        file.truncate(32 * 2**20 + 1)
    with pytest.raises(ValueError, match="larger than the limit of 32 MB"):
        Replay.load(tmp_path / "large.json")


def test_a_replay_too_long_to_load_is_not_saved_over_the_old_file(tmp_path):
    game, path = position("KS", ""), tmp_path / "game.json"
    game.replay().save(path)
    there, back = Move(0, 1, 1), Move(1, 0, 1)
    for _ in range(100_001):
        game.play(there)
        game.play(back)
    with pytest.raises(ValueError, match="at most 200,000 moves"):
        game.replay().save(path)
    assert Replay.load(path).moves == []


def test_a_failed_save_names_the_path_and_leaves_nothing_behind(game, tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(OSError, match="folder"):
        game.replay().save(tmp_path / "folder")
    assert [path.name for path in tmp_path.rglob("*")] == ["folder"]
