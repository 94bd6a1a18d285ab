"""Real games in the player: as saved files, and in a notebook that was run and exported."""

import json
import os
import random
from pathlib import Path

import nbformat
import pytest
from nbconvert import HTMLExporter
from nbconvert.preprocessors import ExecutePreprocessor
from playwright.sync_api import expect

from browser.reading import seen, visible
from positions import position
from spider_gym import DEAL, UNDO, Game, Move, Replay

pytestmark = pytest.mark.slow


def wander(moves, seed):
    """A game of random moves and some undos, with a deal now and then."""
    game, rng, depth = Game(suits=2, deal=7), random.Random(seed), 0
    for _ in range(moves):
        legal = game.legal_moves()
        on_table = [move for move in legal if move != DEAL]
        undo = depth > 0 and (not legal or rng.random() < 0.25)
        game.play(UNDO if undo else rng.choice(on_table if on_table and rng.random() < 0.9 else legal))
        depth += -1 if undo else 1
    return game.replay()


def saved(replay, tmp_path):
    replay.save_html(tmp_path / "game.html")
    return (tmp_path / "game.html").read_text(encoding="utf-8")


def assert_shows(page, replay, t, seat=0):
    page.get_by_role("slider", name="Move").fill(str(t))
    assert seen(page, seat) == visible(replay.at(t).to_dict())


def test_a_300_move_game_is_small_and_shows_what_the_kernel_played(visit, tmp_path):
    replay = wander(300, seed=0)
    for t in range(301):
        replay.annotate(t, value=t / 301, text="a remark of ordinary length")
    html = saved(replay, tmp_path)
    assert max(len(html), len(replay._repr_html_())) < 150_000
    page = visit(html)
    for t in (0, 1, 37, 150, 299, 300, 90):
        assert_shows(page, replay, t)


def test_a_win_taken_back_and_won_again_shows_what_the_kernel_played(visit, tmp_path):
    spades, hearts = ([rank + suit for rank in "KQJT98765432"] for suit in "SH")
    columns = [spades, ["ah", "AS"], hearts, *[[]] * 7]
    game = Game.from_dict({"suits": 2, "columns": columns, "stock": []})
    for move in (Move(1, 0, 1), Move(1, 2, 1), UNDO, UNDO, Move(1, 0, 1), Move(1, 2, 1)):
        game.play(move)
    replay = game.replay()
    replay.ending = "won"
    page = visit(saved(replay, tmp_path))
    for t in range(7):
        assert_shows(page, replay, t)
    expect(page.get_by_text("won", exact=True)).to_be_visible()


def test_a_recorded_win_in_which_a_deal_completes_a_run_plays_to_its_end(visit, tmp_path):
    if "SPIDER_GYM_GAMES" not in os.environ:
        pytest.skip("SPIDER_GYM_GAMES does not name a folder of recorded games")
    for line in (Path(os.environ["SPIDER_GYM_GAMES"]) / "coolo_solutions.jsonl").read_text().splitlines():
        record = json.loads(line)
        game, lifting_deals = Game.from_dict(record), []
        for t, move in enumerate(record["moves"], 1):
            before = game.completed
            game.play(DEAL if move == "deal" else Move(*move))
            if move == "deal" and game.completed > before:
                lifting_deals.append(t)
        if lifting_deals:
            break
    replay = game.replay()
    page = visit(saved(replay, tmp_path))
    for t in (lifting_deals[0], len(record["moves"])):
        assert_shows(page, replay, t)
    expect(page.locator(".runs")).to_have_text("8/8")


# Step through the game. Returns the moves after which the first outlined card's index is outside its table.
OUT_OF_VIEW = """() => {
  const missed = [];
  for (let t = 1; t <= scrub.max; t++) {
    forward.click();
    for (const table of document.querySelectorAll(".card-table")) {
      const box = table.getBoundingClientRect();
      const tops = [...table.querySelectorAll(".marked")].map((card) => card.getBoundingClientRect().top);
      if (tops.length && (Math.min(...tops) < box.top || Math.min(...tops) + 11 > box.bottom)) missed.push(t);
    }
  }
  return missed;
}"""


@pytest.mark.parametrize(("games", "width", "height"), [(2, 390, 664), (1, 844, 340)])
def test_a_small_table_follows_the_cards_just_moved(visit, tmp_path, games, width, height):
    game = position("|* 9S", "TS", "4D", "5D", "KS", "KS", "KH", "KH", "KD", "KD")  # column 0 holds 95 cards
    for move in (Move(0, 1, 1), UNDO, Move(2, 3, 1), Move(0, 1, 1), UNDO):
        game.play(move)
    replay = game.replay()
    page = visit(saved(replay.beside(replay) if games == 2 else replay, tmp_path), width=width, height=height)
    page.get_by_label("Hidden cards").check()
    assert page.evaluate(OUT_OF_VIEW) == []
    assert page.locator(".card-table").first.evaluate("table => table.scrollTop") > height


def test_a_sanitized_export_shows_the_result_and_how_to_keep_the_player(visit):
    replay = Replay(wander(12, seed=1).final(), agent="Ada", ending="patience")
    output = nbformat.v4.new_output("display_data", {"text/html": replay._repr_html_()})
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell("replay", outputs=[output])])
    html, _ = HTMLExporter(sanitize_html=True).from_notebook_node(notebook)
    assert visit(html, exported=True).locator(".jp-OutputArea-output").inner_text().strip() == (
        "Ada (2 suits, deal 7): lost (too long without progress), 12 moves, 0 runs, score 488. If no player shows,"
        ' trust the notebook, export it with "Sanitize HTML output" off, or use save_html.'
    )


def test_players_in_an_exported_notebook_play_and_leave_each_other_alone(visit, tmp_path):
    wander(12, seed=1).save(tmp_path / "a.json")
    wander(20, seed=2).save(tmp_path / "b.json")
    a, b = (Replay.load(tmp_path / name) for name in ("a.json", "b.json"))
    load = "from spider_gym import Replay\na, b = Replay.load('a.json'), Replay.load('b.json')"
    cells = [nbformat.v4.new_code_cell(source) for source in (load, "a", "a", "a.beside(b)")]
    notebook = nbformat.v4.new_notebook(cells=cells)
    ExecutePreprocessor(timeout=300).preprocess(notebook, {"metadata": {"path": str(tmp_path)}})
    html, _ = HTMLExporter().from_notebook_node(notebook)

    page = visit(html, width=1100, height=2200, exported=True)
    expect(page.locator("iframe[sandbox=allow-scripts]")).to_have_count(3)
    first, second, pair = (page.frame_locator("iframe >> nth=" + k) for k in "012")
    first.get_by_label("Speed").select_option("16")
    first.get_by_role("button", name="Play").click()
    expect(first.locator("#count")).to_have_text("12 / 12", timeout=30_000)
    second.get_by_role("button", name="Step forward").click()
    page.keyboard.press("ArrowRight")
    expect(second.locator("#count")).to_have_text("2 / 12")
    assert_shows(pair, b, 9, seat=1)
    assert [seen(player) for player in (first, second, pair)] == [visible(a.at(t).to_dict()) for t in (12, 2, 9)]
    for iframe in page.locator("iframe").all():
        box = iframe.bounding_box()
        assert box["width"] > 800
        assert box["x"] + box["width"] <= 1100
