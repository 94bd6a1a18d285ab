"""The browser game's table: keys, the clock, dead ends, and columns that are too long for a phone."""

import functools

import pytest
from playwright.sync_api import expect

from browser.playing import (
    PHONE_SIDEWAYS,
    STOCK,
    button,
    finish_requests,
    has_made,
    is_in_sight,
    play_by_mouse,
    points,
    says,
    shows,
    swipe,
)
from play.hosting import first_moves, serving, short_of_cards_game, stuck_game
from spider_gym import DEAL, Game, Move

pytestmark = pytest.mark.slow
WAYS_OUT = ["Undo", "Restart", "New game", "Give up"]


@pytest.fixture
def tab(tab):
    return functools.partial(tab, planner=False)


def hold(page, key):
    for _ in range(6):
        page.keyboard.down(key)
    page.keyboard.up(key)


def test_a_held_enter_deals_once_and_answers_no_question(tab, server):
    game, page = server.start(2, 21), tab(server.url)
    button(page, STOCK).focus()
    hold(page, "Enter")
    finish_requests(page)
    game.play(DEAL)
    shows(page, game)

    button(page, "New").click()
    button(page, "Restart").focus()
    hold(page, "Enter")
    expect(page.get_by_role("dialog", name="Restart this deal?")).to_be_visible()
    assert server.state["length"] == 1
    page.keyboard.press("Enter")
    shows(page, Game(2, 21))


def test_arrows_enter_the_table_from_anywhere_but_a_dialog(tab, server):
    server.start(2, 22)
    page = tab(server.url)
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("group", name="Column 0").get_by_role("button")).to_be_focused()
    button(page, "Mute").click()
    page.keyboard.press("ArrowLeft")
    expect(page.get_by_role("group", name="Column 9").get_by_role("button")).to_be_focused()
    page.keyboard.press("g")
    page.keyboard.press("ArrowRight")
    expect(page.get_by_role("radio", name="4 suits")).to_be_checked()


def test_a_pause_reaches_a_second_window_and_outlasts_a_reload(tab, server):
    server.start(2, 23, [DEAL])
    page = tab(server.url)
    other = page.context.new_page()
    other.goto(server.url)
    has_made(other, 1)
    page.keyboard.press("p")
    expect(other.get_by_role("dialog", name="Paused")).to_be_visible()
    assert other.get_by_role("dialog").bounding_box()["width"] < 300
    page.reload()
    button(page, "Resume").click()
    expect(other.get_by_role("dialog")).to_have_count(0)
    expect(other.locator("#time")).not_to_have_text(other.inner_text("#time"))


def test_a_server_that_hangs_is_shown_and_what_was_pressed_meanwhile_is_dropped(tab, server):
    game, page, held = server.start(2, 26), tab(server.url), []
    page.route("**/api/move", lambda route: held.append(route), times=1)
    move = game.legal_moves()[0]
    play_by_mouse(page, move)
    button(page, STOCK).click()
    expect(page.get_by_text("Waiting for the server")).to_be_visible()
    page.keyboard.type("dd01")
    held[0].continue_()
    says(page, "The server was slow, so your later clicks and keys were ignored.")
    finish_requests(page)
    game.play(move)
    shows(page, game)
    expect(page.get_by_text("Waiting for the server")).to_be_hidden()
    page.keyboard.press("d")
    has_made(page, 2)


def test_a_run_that_leaves_too_few_cards_to_deal_on_is_named_as_the_dead_end(tab, server):
    suits, deal, moves = short_of_cards_game()
    server.start(suits, deal, moves[:-1])
    page = tab(server.url)
    play_by_mouse(page, moves[-1])
    says(page, "Too few cards remain.")
    expect(page.locator("#offers button")).to_have_text(WAYS_OUT)


def test_thinking_time_is_kept_when_the_server_stops_before_the_tab_closes(tab, tmp_path):
    with serving(tmp_path) as server:
        server.start(2, 24, [DEAL], seconds=23)
        page = tab(server.url)
        while server.state["seconds"] < 25:
            page.wait_for_event("response", lambda response: response.url.endswith("/api/clock"))
    says(page, "The server has stopped.")
    shown = int(page.inner_text("#time").removeprefix("0:"))
    page.close()
    with serving(tmp_path) as server:
        assert 25 <= server.state["seconds"] < shown + 1


def test_a_dead_end_keeps_its_ways_out_whatever_is_asked(tab, server):
    server.start(*stuck_game())
    page, assists = tab(server.url), server.state["assists"]
    says(page, "No useful move is left.")
    for key, aside in [("h", "No hint"), ("d", "Cannot deal"), ("e", "No hint"), ("0", "Holding"), ("h", "No hint")]:
        page.keyboard.press(key)
        says(page, aside, "#aside")
        expect(page.locator("#offers button")).to_have_text(WAYS_OUT)
    assert server.state["assists"] == assists

    server.start(2, 25, [DEAL])
    server.ask("give_up")
    page.reload()
    says(page, "You gave this game up.")
    page.keyboard.press("e")
    says(page, "This game is over", "#aside")
    expect(page.locator("#offers button")).to_have_text(["New game", "Restart", "Review"])


def test_a_dead_end_covers_and_resizes_no_card_and_its_undo_keeps_the_focus(tab, server):
    suits, deal, moves = stuck_game()
    server.start(suits, deal, moves)
    page, sizes = tab(server.url), [(360, 640), (640, 360), (700, 900), (1280, 800)]

    def layouts():
        for width, height in sizes:
            page.set_viewport_size({"width": width, "height": height})
            yield page.locator("#table").bounding_box(), page.locator("#status").bounding_box()

    says(page, "No useful move is left.")
    with_notice = list(layouts())
    page.locator("#offers").get_by_text("Undo").focus()
    for length in range(len(moves) + 1, len(moves) + 4):
        page.keyboard.press("Enter")
        has_made(page, length)
    expect(page.locator("#message")).to_have_text("")
    expect(button(page, "Undo")).to_be_focused()
    assert list(layouts()) == with_notice


@pytest.fixture
def tall(tab, server):
    """A phone on its side, and a game whose column 2 has 25 cards."""
    game = server.start(1, 83, first_moves(1, 83, 58))
    assert len(game.view().columns[2]) == 25
    return tab(server.url, **PHONE_SIDEWAYS), game


def scroll_to(page, top):
    page.locator("#table").evaluate("(table, top) => (table.scrollTop = top)", top)


def test_a_swipe_up_or_down_scrolls_and_one_across_drags(tall):
    page, game = tall
    blocked, movable = Move(2, 0, 15), Move(5, 0, 1)
    for cards in (blocked, movable):
        (x, y), _ = points(page, cards)
        swipe(page, (x, y), (x + 8, y - 70))
        page.wait_for_function("() => document.querySelector('#table').scrollTop > 20")
        expect(page.locator("#message")).to_have_text("")
        page.reload()  # This ends the swipe's momentum.
        shows(page, game)
        scroll_to(page, 0)

    move = next(move for move in game.legal_moves() if move != DEAL and move.src != 2)
    (x0, y0), (x1, _) = points(page, move)
    swipe(page, (x0, y0), (x1, y0 + 20))
    game.play(move)
    shows(page, game)


def test_hints_moves_and_answers_come_into_view(tall, server):
    page, _ = tall
    hints = [Move(2, 8, 1), DEAL]
    page.route("**/api/hint", lambda route: route.fulfill(json={"state": server.state, "moves": hints}))
    index = page.locator(".card.marked .index")
    button(page, "Hint").tap()
    is_in_sight(index)
    is_in_sight(page.locator(".spot.aimed"))
    button(page, "Hint").tap()
    is_in_sight(button(page, STOCK))

    button(page, "Hint").tap()
    card = page.locator(f".card[data-id='{page.locator('.card.marked').get_attribute('data-id')}'] .index")
    button(page, "Play it").tap()
    has_made(page, 59)
    scroll_to(page, 0)
    button(page, "Undo").tap()
    has_made(page, 60)
    is_in_sight(card)

    button(page, "New").tap()
    button(page, "Copy link").tap()
    says(page, "deal=83", "#shared")
    is_in_sight(page.locator("#shared"))
