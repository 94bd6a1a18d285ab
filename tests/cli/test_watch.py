import io
import json
import re
from pathlib import Path

import pytest
from PIL import Image
from rich.console import Console

from spider_agents import evaluate, make
from spider_app.cli import watch
from spider_gym import DEAL, Game, Replay

EXPLAINED = Path(__file__).parents[1] / "fixtures" / "replay-v1-explained.json"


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
    assert re.search("\x1b\\[32;107m ?\\w+♣", shown)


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


def test_the_page_starts_with_open_cards_if_asked(cli, short):
    assert cli("watch game.json --html a.html --open-cards").err == "Wrote a.html\n"
    short.save_html("open.html", open_cards=True)
    short.save_html("closed.html")
    assert Path("open.html").read_bytes() == Path("a.html").read_bytes() != Path("closed.html").read_bytes()


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--fps 6", "--fps has no effect on piped text: it is for a terminal and --gif"),
        ("--fps 2 --html a.html --save a.json", "--fps has no effect on --save or --html"),
        ("--four-colour", "--four-colour has no effect on piped text"),
        ("--open-cards --save a.json", "--open-cards has no effect on --save"),
    ],
)
def test_a_flag_that_changes_no_output_is_named(cli, short, words, message):
    status, _, err = cli(f"watch game.json {words}")
    assert (status, message in err) == (0, True)


def test_an_ending_reads_as_a_loss(cli):
    Replay(Game(1, 10_000), ending="patience").save("idle.json")
    assert "deal 10000: lost (too long without progress); moves 0" in cli("watch idle.json").out


def test_likely_moves_and_advice_show_in_a_pipe_and_in_a_terminal(cli, monkeypatch):
    replay = Replay.load(EXPLAINED)
    replay.annotate(1, value=0.125)
    replay.save("game.json")
    choices = "policy: 1->5 x1 75%, deal 13% | planner: 1->6 x1"
    lines = cli("watch game.json").out.splitlines()
    assert f"start | value 0.5 | {choices}" in lines
    assert lines[-2] == f"value fell from 0.5 to 0.125 at move 1: 1->5 x1 | {choices}"
    screen = terminal(monkeypatch)
    cli("watch game.json --fps 50")
    assert f"start | value 0.5\n{choices}\n" in screen.getvalue()


def test_a_policy_explains_its_own_game_and_any_replay(cli, short):
    policy = make("ppo")
    out = cli("watch ppo --suits 4 --deal 10000 --explain").out
    assert re.search(r"^start \| value \S+ \| policy: .* \d+%", out, re.MULTILINE)
    assert len(re.findall(r"^value fell from .* \| policy: ", out, re.MULTILINE)) == 3
    assert cli("watch game.json --explain-with ppo --save explained.json").status == 0
    assert Replay.load("explained.json") == policy.explain(short)
    assert re.search(r"^start \| ppo's value \S+ \| ppo: ", cli("watch explained.json").out, re.MULTILINE)


def test_a_version_2_replay_says_whose_numbers_it_holds():
    path = EXPLAINED.with_name("replay-v2.json")
    assert Replay.load(path).explained_by == "ppo"
    assert Replay.load(path).to_dict() == json.loads(path.read_bytes())


def test_advice_is_the_planners_next_move_in_each_position(cli, short):
    assert cli("watch game.json --advice --save advised.json").status == 0
    annotations, planner = Replay.load("advised.json").annotations, make("planner")
    expected = [planner.advise(short.at(t).view()).moves[0] for t in range(3)]
    assert [annotations[t]["advice"] for t in range(3)] == expected
    assert annotations[1]["value"] == 0.25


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
        ("game.json --save game.json", "written over"),
        ("game.json --explain", "as in --explain-with ppo"),
        ("greedy --explain", "greedy has no probabilities"),
        ("game.json --explain-with greedy", "greedy has no probabilities"),
        ("game.json --explain-with ppo --sample", "are for agents"),
        ("greedy --explain-with ppo --sample", "--sample is for a policy that plays"),
        ("greedy --suits 3", "1, 2 or 4"),
        ("greedy --deal -1", "deal number"),
        ("greedy --fps 0", "--fps"),
        ("greedy --fps nan", "--fps"),
        ("greedy --save new.json --gif new.mp4", "cannot write GIF to a .mp4 file"),
        ("greedy --save new.json --html new.gif", "cannot write HTML to a .gif file"),
        ("greedy --save new.html", "cannot write JSON to a .html file"),
        ("greedy --html .", "it is a folder"),
    ],
)
def test_a_mistake_is_named(refused, short, words, message):
    Path("cut.json").write_bytes(Path("game.json").read_bytes()[:99])
    assert message in refused(f"watch {words}")
    assert not list(Path().glob("new.*"))
    assert Replay.load("game.json") == short


def test_a_run_plays_the_suit_count_that_it_trained_on(cli, pytestconfig):
    assert ", 1 suit, deal 7:" in cli(["watch", pytestconfig.rootpath / "tests/fixtures/ppo-run-v1", "--deal", 7]).out
    assert ", 2 suits, deal 7:" in cli("watch ppo --deal 7").out
