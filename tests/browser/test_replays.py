"""Real games in the player, as saved files."""

import json
import os
import random
from pathlib import Path

import pytest
from playwright.sync_api import expect

from browser.playing import is_in_sight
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


# Step through the game. Returns the number of arrows' labels, and the moves at which one is cut off or covers a rank.
MISPLACED_LABELS = """() => {
  const boxes = (root, selector) => [...root.querySelectorAll(selector)].map((part) => part.getBoundingClientRect());
  const shared = (a, b) => [
    Math.min(a.right, b.right) - Math.max(a.left, b.left),
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top),
  ];
  const misplaced = [];
  let count = 0;
  for (let t = 0; t <= scrub.max; t++, forward.click()) {
    for (const table of document.querySelectorAll(".card-table")) {
      for (const label of boxes(table, ".arrows rect")) {
        const [width, height] = shared(label, table.getBoundingClientRect());
        const covers = boxes(table, ".printed .rank").some((rank) => Math.min(...shared(label, rank)) > 1);
        if (covers || width < label.width - 0.1 || height < label.height - 0.1) misplaced.push(t);
        count++;
      }
    }
  }
  return [count, misplaced];
}"""


@pytest.mark.parametrize(("games", "width", "height"), [(1, 320, 568), (2, 360, 640), (1, 640, 320)])
def test_on_a_phone_labels_and_the_deal_number_can_be_read(visit, tmp_path, games, width, height):
    game = Game(2, 2**63 - 1)
    for move in [DEAL] * 5:
        game.play(move)
    replay = Replay(game, agent="a long name " * 5)
    for t in range(6):
        legal = replay.at(t).legal_moves()
        replay.annotate(t, moves=[(move, 0.3) for move in legal[-3:]], advice=legal[0])
    page = visit(saved(replay.beside(replay) if games == 2 else replay, tmp_path), width=width, height=height)
    count, misplaced = page.evaluate(MISPLACED_LABELS)
    assert (count >= 15 * games, misplaced) == (True, [])
    expect(page.locator(".about").first).to_have_text("2 suits, deal 9223372036854775807")
    assert page.locator(".about").first.evaluate("about => about.scrollWidth <= about.clientWidth")
    is_in_sight(page.locator(".about").first)
