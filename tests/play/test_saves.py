"""Saves: they resume, old ones load, and damaged ones are set aside."""

import contextlib
import io
import os
import sqlite3
import zipfile
from pathlib import Path, PureWindowsPath

import pytest

from play.hosting import serving
from spider_app.play.saves import FILE_NAME, Save, Saves, read_only_uri
from spider_gym import DEAL, UNDO, Game, UsageError

VERSION_1 = Path(__file__).parents[1] / "fixtures" / "saves-v1.sql"
VERSION_2 = VERSION_1.with_name("saves-v2.sql")


def run_sql(folder, script):
    with contextlib.closing(sqlite3.connect(folder / FILE_NAME)) as db:
        db.executescript(script)


@pytest.fixture
def saved(tmp_path):
    run_sql(tmp_path, VERSION_1.read_text(encoding="utf-8"))
    return tmp_path / FILE_NAME


def test_a_game_resumes_with_its_time_and_its_undo_history(tmp_path):
    folder = tmp_path / "odd ?#% name" / "deeper"
    with serving(folder) as server:
        server.start(4, 7, [DEAL, DEAL, UNDO], seconds=31.5)
        before = server.state
    with serving(folder) as server:
        assert server.state == before
        assert before["seconds"] == 31.5
        assert server.ask("move", move="undo")["state"]["view"] == Game(4, 7).view().to_dict() | {"score": 496}


@pytest.mark.skipif(os.name != "posix", reason="stands in for Windows with a file whose name has backslashes")
@pytest.mark.parametrize("folder", [r"\\server\share\Zoë's 100% #1", r"C:\Users\me"])
def test_sqlite_is_given_a_windows_path_as_it_is_spelled(saved, folder, monkeypatch):
    path = PureWindowsPath(folder, FILE_NAME)
    monkeypatch.chdir(saved.parent)
    saved.rename(str(path))
    with contextlib.closing(sqlite3.connect(read_only_uri(path), uri=True)) as db:
        assert db.execute("SELECT count(*) FROM games").fetchone() == (3,)
        with pytest.raises(sqlite3.OperationalError, match="readonly"):
            db.execute("DELETE FROM games")


def test_version_1_saves_load_for_ever(saved):
    with serving(saved.parent) as server:
        state, answer = server.state, server.ask("games")
        assert server.ask("state")["notices"] == []
        assert (state["suits"], state["deal"], state["length"], state["assists"]) == (2, "7", 4, ["undo", "hint"])
        assert (state["view"]["score"], state["seconds"]) == (496, 42.5)
        assert [game["ending"] for game in answer["games"]] == [None, "gave up", "won"]
        assert [(record["played"], record["wins"]) for record in answer["statistics"]] == [(1, 1), (0, 0), (1, 0)]
        assert server.http.get("/games/1.json").json()["ending"] == "won"


def test_an_upgrade_keeps_every_game_and_does_not_guess_which_moves_were_the_planners(saved):
    run_sql(saved.parent, "UPDATE games SET assists = CASE id WHEN 3 THEN 'undo,agent' ELSE 'agent result' END")
    with contextlib.closing(sqlite3.connect(saved)) as db:
        won, lost, in_progress = (Save(*row) for row in db.execute("SELECT * FROM games"))
    with serving(saved.parent) as server:
        server.ask("move", move="deal", agent=True)
        server.ask("move", move="deal")
    with contextlib.closing(Saves(saved.parent)) as saves:
        assert saves.all()[:2] == [won, lost]
        assert saves.latest().replay().moves == [*in_progress.replay().moves, DEAL, DEAL]
        assert saves.latest().movers == ["unknown"] * 4 + ["planner", "human"]


def test_version_2_saves_load_for_ever_and_are_what_is_written(tmp_path):
    def shape(folder):
        with contextlib.closing(sqlite3.connect(folder / FILE_NAME)) as db:
            return db.execute("PRAGMA user_version").fetchall(), db.execute("PRAGMA table_info(games)").fetchall()

    run_sql(tmp_path, VERSION_2.read_text(encoding="utf-8"))
    with contextlib.closing(Saves(tmp_path)) as saves:
        assert [save.movers for save in saves.all()] == [["unknown"], ["human", "planner", "human", "planner"]]
        assert [save.game().score for save in saves.all()] == [499, 496]
    (tmp_path / "new").mkdir()
    Saves(tmp_path / "new").close()
    assert shape(tmp_path / "new") == shape(tmp_path)


@pytest.mark.parametrize(
    "spoil",
    [
        lambda path: path.write_bytes(b"not a database" * 100),
        lambda path: path.write_bytes(path.read_bytes()[:5000]),
        lambda path: path.write_bytes(path.read_bytes()[:4096] + b"\xff" * 8192),
        lambda path: run_sql(path.parent, "DROP TABLE games"),
        lambda path: run_sql(path.parent, "PRAGMA user_version = 0"),
        lambda path: run_sql(path.parent, "UPDATE games SET moves = CAST(x'ff' AS TEXT) WHERE id = 1"),
    ],
    ids=["other bytes", "cut short", "scrambled", "no table", "no version", "not text"],
)
def test_a_damaged_file_is_set_aside_unchanged(saved, spoil):
    earlier = saved.with_name("saves.damaged-1.sqlite3")
    earlier.write_bytes(b"set aside before")
    spoil(saved)
    content, kept = saved.read_bytes(), saved.with_name("saves.damaged-2.sqlite3")
    with serving(saved.parent) as server:
        (notice,) = server.ask("state")["notices"]
        assert str(kept) in notice
        assert server.ask("move", move="deal")["state"]["length"] == 1
    assert (kept.read_bytes(), earlier.read_bytes()) == (content, b"set aside before")


def test_old_saves_with_an_impossible_value_are_refused_and_left_alone(saved):
    run_sql(saved.parent, "UPDATE games SET seconds = 'soon' WHERE id = 1")
    content = saved.read_bytes()
    with pytest.raises(UsageError, match="CHECK constraint failed: seconds"):
        Saves(saved.parent)
    assert saved.read_bytes() == content


def test_a_game_with_an_illegal_move_is_set_aside_and_the_others_stay(saved):
    run_sql(
        saved.parent, "UPDATE games SET moves = CASE id WHEN 2 THEN 'deal 0,x ' ELSE 'deal 0,0,9 ' END WHERE id > 1"
    )
    with serving(saved.parent) as server:
        assert "move 2 of game 3 is damaged" in server.ask("state")["notices"][0]
        assert [game["id"] for game in server.ask("games")["games"]] == [4, 2, 1]
        assert "move 2 of game 2 is damaged" in server.http.get("/games/2.json").json()["error"]
        first, second = zipfile.ZipFile(io.BytesIO(server.http.get("/games.zip").content)).namelist()
        assert (first.endswith(".json"), second) == (True, "game-2-damaged.txt")
    with contextlib.closing(sqlite3.connect(saved)) as db:
        assert db.execute("SELECT moves, ending FROM games WHERE id = 3").fetchone() == ("deal 0,0,9 ", "damaged")


def test_newer_saves_are_left_alone(saved):
    run_sql(saved.parent, "PRAGMA user_version = 3")
    content = saved.read_bytes()
    with pytest.raises(ValueError, match="save version 3, and this spider-gym reads up to 2: upgrade"):
        Saves(saved.parent)
    assert saved.read_bytes() == content


def test_a_move_that_cannot_be_saved_is_not_played(server, tmp_path):
    with contextlib.closing(sqlite3.connect(tmp_path / FILE_NAME)) as other_program:
        other_program.execute("BEGIN EXCLUSIVE")
        assert "nothing has changed" in server.refusal("move", move="deal")
    assert server.ask("move", move="deal")["state"]["score"] == 499
