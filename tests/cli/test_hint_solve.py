import io
import json
import re
import sys
from pathlib import Path

import pytest

import spider_agents
from positions import endgame, midgame, position, reshuffled
from spider_gym import Game, Move, Replay

STUCK = position("|* AS", "AS", "AH", "AH", "AD", "AD", "AC", "AC", "KS", "KS")


def write(*games):
    Path("game.json").write_text("\n".join(json.dumps(game.to_dict()) for game in games))


def answer(ran, status=0):
    assert ran.status == status, ran.err
    return json.loads(ran.out)


def test_a_hint_is_the_planners_advice(cli):
    advice = spider_agents.make("planner", budget=300).advise(Game(4, 7).view())
    told = answer(cli("hint --deal 7 --suits 4 --budget 300 --json"))
    assert (told["moves"], told["chance"]) == (json.loads(json.dumps(advice.moves)), advice.chance)
    assert told["position"] == Game(4, 7).view().to_dict()


@pytest.mark.parametrize("form", ["", "--json"])
def test_a_hint_does_not_depend_on_hidden_cards(cli, form):
    game, hints = midgame(2, 3), set()
    for alike in (game, reshuffled(game, 1), reshuffled(game, 2), game.view()):
        write(alike)
        hints.add(cli(f"hint game.json --budget fast {form}"))
    assert [ran.status for ran in hints] == [0]


def test_a_typed_position_comes_from_standard_input_and_keeps_its_column_numbers(cli, monkeypatch):
    typed = "1: K♠..7♠\n2: 6♠..A♠\n" + "".join(f"{number}: -\n" for number in range(3, 11))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(typed.encode()), encoding="ascii"))
    out = cli("hint - --budget fast").out
    assert "\n10: (empty)\n" in out
    assert "\n1. 6S..AS from column 2 onto 7S in column 1 (completes a run)\n" in out


def test_a_position_is_picked_from_a_file_a_replay_or_pysol(cli):
    game = midgame(2, 5)
    write(Game(1, 0), game)
    game.replay().save("replay.json")
    for words, expected in {
        "game.json --position 2": game,
        "replay.json": game,
        "--pysol 9": Game.from_pysol(9, 4),
    }.items():
        assert cli(f"hint {words} --budget 1").out.startswith(f"{expected}\n")


def test_a_hint_on_a_finished_game_says_so(cli):
    write(endgame(), STUCK)
    assert cli("hint game.json --position 1").out.endswith("The game is won.\n")
    assert "found no way" in cli("hint game.json --position 2").out


def test_a_solution_wins_and_is_saved(cli):
    told = answer(cli("solve --deal 3 --suits 1 --seconds 60 --json --save win.json"))
    game = Game(1, 3)
    for move in told["moves"]:
        game.play(move)
    assert (game.won, told["result"], told["score"], told["sees_every_card"]) == (True, "won", game.score, True)
    replay = Replay.load("win.json")
    assert (replay.deal, replay.moves) == (3, game.replay().moves)


def test_a_solution_names_its_cards_and_says_that_it_saw_them_all(cli, monkeypatch):
    write(endgame("KS..7S", "|AS 6S..2S", suits=1))
    monkeypatch.setattr(spider_agents, "solve", lambda game, seconds: [Move(1, 2, 5), Move(1, 2, 1), Move(2, 0, 6)])
    assert cli("solve game.json").out.split("\n\n")[1:] == [
        "1. 6S..2S from column 1 to empty column 2 (turns a card)\n"
        "2. AS from column 1 onto 2S in column 2\n"
        "3. 6S..AS from column 2 onto 7S in column 0 (completes a run)",
        "Won in 3 moves with a score of 1297, seeing every card.\n",
    ]


def test_a_search_that_runs_out_of_time_proves_nothing(cli, monkeypatch):
    monkeypatch.setattr(spider_agents, "solve", lambda game, seconds: None)
    ran = cli("solve --deal 1 --seconds 0.5 --save win.json")
    assert (ran.status, Path("win.json").exists()) == (1, False)
    assert "not found in the time given" in ran.out
    assert not re.search("unwinnable", ran.out, re.IGNORECASE)


def test_a_stuck_game_is_unwinnable(cli):
    write(STUCK)
    assert answer(cli("solve game.json --json"), status=1)["result"] == "unwinnable"


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("hint", "give one position"),
        ("solve game.json --deal 1", "give one position"),
        ("hint absent.txt", "absent.txt: No such file"),
        ("hint game.json", "holds 2 positions: pick one with --position"),
        ("solve game.json --position 3", "from 1 to 2"),
        ("hint --deal 1 --position 1", "--position picks from a file"),
        ("hint game.json --position 1 --suits 4", "holds a 2-suit game"),
        ("hint --pysol 0", "a PySolFC game number must be"),
        ("hint --deal 1 --suits 3", "suits must be 1, 2 or 4"),
        ("hint --deal 1 --budget best", "budget must be"),
        ("solve game.json --position 2", "has 94 unknown cards, so it cannot be solved"),
        ("solve --deal 1 --seconds nan", "--seconds must be"),
        ("solve game.json --position 1 --save game.json", "would be written over"),
    ],
)
def test_mistakes(refused, words, message):
    write(Game(2, 0), Game(2, 1).view())
    assert message in refused(words)
