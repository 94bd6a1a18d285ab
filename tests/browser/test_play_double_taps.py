"""In the browser game, a double tap or a burst of clicks acts once, whatever comes to lie under the finger."""

import functools

import pytest
from playwright.sync_api import expect

from browser.playing import PHONE, STOCK, button, has_made, says, tap_quickly
from spider_app.play.table import Hints
from spider_gym import DEAL, Game

pytestmark = pytest.mark.slow


@pytest.fixture
def tab(tab):
    return functools.partial(tab, planner=False)


def test_two_taps_on_new_leave_its_dialog_open_and_the_game_alone(tab, server):
    server.start(2, 31, [DEAL])
    page, at = tab(server.url, **PHONE), server.state["at"]
    dialog = page.get_by_role("dialog", name="New game")
    for width, height in [(360, 452), (360, 512), (360, 560), (360, 740), (640, 360)]:
        page.set_viewport_size({"width": width, "height": height})
        tap_quickly(page, button(page, "New"), after_first=dialog.wait_for)
        assert dialog.is_visible() and server.state["at"] == at, height
        page.keyboard.press("Escape")
        page.touchscreen.tap(1, 1)  # elsewhere, so that the next tap is a first one


def test_two_taps_on_a_hint_into_a_dead_end_do_not_give_up_and_giving_up_asks_first(tab, server):
    game, hints, moves = Game(1, 200_000), Hints(), []
    while not game.is_stuck():
        moves.append(hints.at(game.view())[0])
        game.play(moves[-1])
        hints.after(moves[-1])
    server.start(1, 200_000, moves[:-1])
    page = tab(server.url, **PHONE)
    for k, height in enumerate((512, 640)):
        page.set_viewport_size({"width": 360, "height": height})
        if k:
            page.keyboard.press("u")
        button(page, "Hint").tap()
        tap_quickly(page, button(page, "Play it"), after_first=lambda: says(page, "No useful move is left."))
        assert (server.state["ending"], server.state["length"]) == (None, len(moves) + 2 * k)
        assert not page.get_by_role("dialog").count()

    button(page, "Give up").press("Enter")
    expect(page.get_by_role("dialog", name="Give this game up?")).to_be_visible()
    page.keyboard.press("Enter")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert server.state["ending"] is None


@pytest.mark.parametrize("touch", [False, True])
def test_a_burst_deals_once_and_keeps_a_dialog_open_but_undo_repeats(tab, server, touch):
    server.start(2, 32, [DEAL, DEAL])
    page = tab(server.url, **(PHONE if touch else {}))
    tap_quickly(page, button(page, STOCK), 4, touch=touch)
    assert server.state["length"] == 3
    for name in ("Pause", "New"):
        tap_quickly(page, button(page, name), 3, touch=touch)
        assert page.get_by_role("dialog").is_visible()
        page.keyboard.press("Escape")
    tap_quickly(page, button(page, "Undo"), 3, touch=touch)
    has_made(page, 6)
