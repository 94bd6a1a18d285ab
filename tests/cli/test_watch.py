import io
import re
from pathlib import Path

import pytest
from PIL import Image
from rich.console import Console

from spider_agents import evaluate, make
from spider_app.cli import watch
from spider_gym import DEAL, Game, Replay


@pytest.fixture
def short(cli):
    """Writes a two-move replay, game.json, whose texts would upset a careless terminal."""
    game = Game(4, 10_000)
    game.play(DEAL)
    game.play(DEAL)
    replay = Replay(game, agent="[red]me\x1b]0;title\x07", ending="\x1b[2Jtea")
    replay.annotate(1, value=0.25, text="[/bold] :smile: \x1b]52;c;x\x07")
    replay.save("game.json")
    return replay


def terminal(monkeypatch, height=40):
    screen, plain = io.StringIO(), {"markup": False, "highlight": False}
    console = Console(file=screen, force_terminal=True, color_system="standard", height=height, _environ={}, **plain)
    monkeypatch.setattr(watch, "out", console)
    return screen


def test_an_agent_plays_the_game_that_evaluate_would(cli):
    status, out, err = cli("watch random --suits 4 --deal 10001 --seed 2 --save game.json")
    assert Replay.load("game.json") == evaluate(make("random"), 4, [10_001], 2).games[0].replay
    assert (status, err) == (0, "Wrote game.json\n")
    assert out.startswith("random, 4 suits, deal 10001: ")


def test_a_random_deal_is_named_and_is_no_benchmark_deal(cli):
    assert int(re.search(r"greedy, 2 suits, deal (\d+)", cli("watch greedy").out)[1]) >= 20_000


def test_a_pipe_gets_the_game_in_plain_text(cli, short):
    out = cli("watch game.json").out
    assert out.startswith(f"{short.at(0)}\nstart\nmove 1/2: deal | value 0.25 | [/bold] :smile: ")
    assert str(short.final()) in out
    assert "\x1b" not in out
    assert "??" not in cli("watch game.json --open-cards").out


def test_a_terminal_gets_each_position_and_no_escape_from_the_file(cli, short, monkeypatch):
    screen = terminal(monkeypatch)
    assert cli("watch game.json --fps 50 --four-colour").status == 0
    shown = screen.getvalue()
    assert all(part in shown for part in ("deals left 5", "deals left 4", "deals left 3", "[/bold]", "[red]me"))
    assert not any(part in shown for part in ("\x1b]", "\x1b[2J", "\x07"))
    assert re.search("\x1b\\[32;107m\\w+♣", shown)


def test_a_low_terminal_keeps_the_ends_of_the_columns(cli, short, monkeypatch):
    screen = terminal(monkeypatch, height=10)
    cli("watch game.json --fps 50")
    card = short.final().view().columns[0][-1]
    assert "rows do not fit" in screen.getvalue()
    assert card[0].replace("T", "10") + "♠♥♦♣"["SHDC".index(card[1])] in screen.getvalue().splitlines()[-2]


def test_files_are_written_in_place_of_the_animation(cli, short):
    status, out, _ = cli("watch game.json --gif a.gif --html a.html --save b.json --fps 2 --four-colour")
    assert (status, out.count("\n")) == (0, 1)
    short.save_html("b.html", four_colour=True)
    assert Path("a.html").read_bytes() == Path("b.html").read_bytes()
    assert Replay.load("b.json") == short
    with Image.open("a.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (3, 500)


def test_a_game_that_ends_in_an_illegal_move_is_still_shown(cli, mine):
    mine("def agent(view): return 'deal'")
    status, out, err = cli("watch mine:agent --deal 10000")
    assert (status, "move 5/5" in out, "the stock is empty" in err) == (0, True, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("lost.json", "lost.json: No such file"),
        ("cut.json", "cut short"),
        ("nobody", "not an agent"),
        ("game.json --deal 3", "are for agents"),
        ("game.json --gif game.json", "written over"),
        ("greedy --suits 3", "1, 2 or 4"),
        ("greedy --deal -1", "deal number"),
        ("greedy --fps 0", "--fps"),
        ("greedy --fps nan", "--fps"),
        ("greedy --html .", "it is a folder"),
    ],
)
def test_a_mistake_is_named(refused, short, words, message):
    Path("cut.json").write_bytes(Path("game.json").read_bytes()[:99])
    assert message in refused(f"watch {words}")
    assert Replay.load("game.json") == short
