"""The browser game, played in Chromium against a real server."""

import re

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect

from browser.playing import (
    PHONE,
    STOCK,
    THINKING_MS,
    button,
    drag,
    has_made,
    is_in_sight,
    play_by_mouse,
    points,
    says,
    shows,
    swipe,
    tap_quickly,
)
from browser.reading import seen, visible
from play.hosting import command, first_moves, greedy_game, serving, stuck_game, won_game
from spider_agents.solver import winnable_deals
from spider_app.play.table import best_spot
from spider_gym import DEAL, UNDO, Game, Move, Replay

pytestmark = pytest.mark.slow


def test_a_game_is_won_by_mouse_counted_and_exported(tab, tmp_path):
    suits, deal, moves = won_game()
    with serving(tmp_path) as server:
        game, page = server.start(suits, deal, moves[:-12]), tab(server.url, width=640, height=560)
        for move in moves[-12:]:
            play_by_mouse(page, move)
            if game.play(move).completed and not game.won:
                shows(page, game)
            has_made(page, game.move_count)
        says(page, f"You won! Score {game.score}, {len(moves)} moves", "#victory")
        says(page, "Your first win at this level. No help.", "#victory")
        assert Axe().run(page).response["violations"] == []

        button(page, "Statistics and games").click()
        expect(page.get_by_role("row", name="Best score").get_by_role("cell").first).to_have_text(str(game.score))
        with page.expect_download() as download:
            page.get_by_role("link", name="Export", exact=True).click()
        replay = Replay.load(download.value.path())
        assert (replay.moves, replay.ending, replay.assists) == (moves, "won", [])


def test_a_finger_drags_taps_and_deals_on_a_small_phone(tab, server):
    game = server.start(2, 3, first_moves(2, 3, 20))
    page = tab(server.url, **PHONE)
    run = max((move for move in game.legal_moves() if move != DEAL), key=lambda move: move.count)
    swipe(page, *points(page, run))
    game.play(run)
    shows(page, game)

    button(page, STOCK).tap()
    game.play(DEAL)
    shows(page, game)

    src, _, count = game.legal_moves()[0]
    page.touchscreen.tap(*points(page, Move(src, 0, count))[0])
    game.play(best_spot(game.view(), src, count))
    shows(page, game)

    button(page, "Undo").tap()
    game.undo()
    shows(page, game)


def test_the_keyboard_alone_picks_up_drops_deals_and_undoes(tab, server):
    game = server.start(1, 1, first_moves(1, 1, 10))
    page = tab(server.url)
    press = page.keyboard.press

    def tab_to(name):
        for _ in range(60):
            if re.search(name, page.evaluate("document.activeElement.ariaLabel ?? ''")):
                return
            press("Tab")
        pytest.fail(f"Tab never reaches {name}")

    for move in [*first_moves(1, 1, 13)[10:], DEAL]:
        if move == DEAL:
            tab_to("^Stock")
        else:
            tab_to(f"column {move.src}$")
            for _ in range(game.view().movable[move.src] - move.count):
                press("ArrowDown")
            press("Enter")
            says(page, "Holding the")
            for _ in range((move.dst - move.src) % 10):
                press("ArrowRight")
        press("Enter")
        game.play(move)
        shows(page, game)

    move = game.legal_moves()[0]
    page.keyboard.type(f"{move.src}{move.dst}")
    game.play(move)
    shows(page, game)
    for key in ("u", "Control+z", "Meta+z"):
        press(key)
        game.undo()
        has_made(page, game.move_count)
    shows(page, game)


def test_an_empty_column_is_a_button_and_a_refusal_says_why(tab, server):
    suits, deal, moves = won_game()
    replay = greedy_game(suits, deal).replay()
    t = next(t for t in range(len(moves)) if () in replay.at(t).view().columns)
    game = server.start(suits, deal, moves[:t])
    empty, page = game.view().columns.index(()), tab(server.url)
    button(page, STOCK).click()
    says(page, f"Cannot deal: column {empty} is empty.")

    spots = [Move(src, dst, 1) for src in range(10) for dst in range(10) if src != dst and empty not in (src, dst)]
    drag(page, next(move for move in spots if move not in game.legal_moves()))
    says(page, re.compile(r"Cannot put \w+♠\S? from column"))
    shows(page, game)

    src = (empty + 1) % 10
    button(page, re.compile(f"of spades, column {src}$")).last.press("Enter")
    button(page, f"Empty column {empty}").press("Enter")
    game.play(Move(src, empty, 1))
    shows(page, game)


def test_a_game_resumes_after_the_server_is_killed(tab, tmp_path):
    with command(tmp_path) as (process, server):
        game, page = server.start(2, 7), tab(server.url)
        for move in first_moves(2, 7, 3):
            play_by_mouse(page, move)
            game.play(move)
            shows(page, game)
        process.kill()
        process.communicate()  # Its workers hold the same pipes, so this also shows that they have ended.
        page.keyboard.press("d")
        says(page, "The server has stopped.")
    with command(tmp_path, server.port):
        expect(page.locator("#message")).not_to_contain_text("stopped")
        page.close()
        page = tab(server.url)
        shows(page, game)
        for _ in range(3):
            page.keyboard.press("u")
            game.undo()
            shows(page, game)


def test_a_tab_that_is_behind_catches_up_and_changes_nothing(tab, server):
    game, page = server.start(2, 11), tab(server.url)
    other = page.context.new_page()
    other.goto(server.url)
    has_made(other, 0)
    other.keyboard.press("d")
    game.play(DEAL)
    shows(page, game)

    server.ask("move", move="deal")  # as another browser would
    game.play(DEAL)
    page.keyboard.press("u")
    says(page, "The game has moved on in another tab")
    shows(page, game)


def test_hint_pause_mute_and_restart_keys(tab, server):
    game, page = server.start(2, 12), tab(server.url)
    page.evaluate(
        """() => {
          const { start } = AudioBufferSourceNode.prototype;
          AudioBufferSourceNode.prototype.start = function (at) {
            document.body.dataset.sounds = Number(document.body.dataset.sounds ?? 0) + 1;
            start.call(this, at);
          };
        }"""
    )
    press, (move,) = page.keyboard.press, first_moves(2, 12, 1)
    press("m")
    expect(button(page, "Mute")).to_have_attribute("aria-pressed", "true")
    press("h")
    says(page, f"from column {move.src} to {move.dst}.")
    expect(page.locator("#helped")).to_be_visible()
    press("y")
    game.play(move)
    shows(page, game)
    expect(page.locator("#time")).not_to_have_text("0:00")
    assert page.locator("body").get_attribute("data-sounds") is None
    press("m")
    press("u")
    expect(page.locator("body")).to_have_attribute("data-sounds", "1")

    with page.expect_response("**/api/clock"):
        press("p")
    assert server.state["seconds"] >= 1
    press("d")
    press("p")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert server.state["length"] == 2

    press("n")
    press("Enter")
    shows(page, Game(2, 12))
    expect(page.locator("#time")).to_have_text("0:00")


def test_winnable_deals_only_deals_one_that_the_solver_won_and_is_remembered(tab, server):
    server.start(4, 123_456, [DEAL])
    page = tab(server.url)
    page.keyboard.press("g")
    page.get_by_label("Winnable deals only").check()
    button(page, "Deal").click()
    expect(page.locator("#new-dialog")).to_be_hidden()
    assert int(server.ask("state")["state"]["deal"]) in winnable_deals(4)
    page.reload()
    shows(page, Game(4, int(server.ask("state")["state"]["deal"])))
    page.keyboard.press("g")
    expect(page.get_by_label("Winnable deals only")).to_be_checked()


def test_a_shared_link_offers_its_deal_and_text_stays_text(tab, server):
    game = server.start(1, 13, [DEAL])
    page = tab(f"{server.url}?suits=4&deal=<b>7</b>", permissions=["clipboard-read", "clipboard-write"])
    button(page, "Deal").click()
    says(page, "not '<b>7</b>'", "#new-error")
    shows(page, game)
    page.get_by_label("Deal number").fill(str(2**63 - 1))
    page.keyboard.press("Enter")
    shows(page, Game(4, 2**63 - 1))
    page.keyboard.press("g")
    button(page, "Copy link").click()
    says(page, "Copied", "#shared")
    assert page.evaluate("navigator.clipboard.readText()") == f"{server.url}?suits=4&deal={2**63 - 1}"


def test_a_damaged_save_is_reported_in_the_page(tab, tmp_path):
    (tmp_path / "saves.sqlite3").write_text("scribble" * 100)
    with serving(tmp_path) as server:
        says(tab(server.url), "saves.damaged-1.sqlite3", "dialog[open]")


def test_a_deep_hint_gives_a_chance_and_the_planner_can_finish_the_game(tab, server):
    suits, deal, moves = won_game()
    server.start(suits, deal, moves[:-4])
    page = tab(server.url, width=640, height=560, motion=True)
    button(page, "Deep hint").click()
    says(page, "from visible cards only", timeout=THINKING_MS)
    says(page, re.compile(r"\d%to win"), "#chance")
    button(page, "Play it").click()
    has_made(page, len(moves) - 3)
    button(page, "Agent").click()
    button(page, "Let the planner take over").click()
    says(page, "Won, with the planner", "#victory")
    expect(page.locator("#table")).to_contain_class("won")
    assert page.evaluate("document.getAnimations().length") >= 104
    assert server.state["assists"][-2:] == ["deep hint", "agent"]


def test_the_game_goes_on_while_the_planner_warms_up(tab, server):
    game, page, held = server.start(2, 16), tab(server.url), []
    page.route("**/api/planner", lambda route: held.append(route))
    page.reload()
    shows(page, game)
    expect(page.locator("#warming")).to_be_visible()
    page.keyboard.press("e")
    says(page, "The planner is warming up.")
    page.keyboard.press("d")
    game.play(DEAL)
    shows(page, game)
    held[0].fulfill(json={})
    expect(page.locator("#warming")).to_be_hidden()
    assert server.state["assists"] == []


def test_the_planner_hands_the_game_back_and_the_review_names_its_moves(tab, server):
    server.start(2, 14)
    page = tab(server.url)
    page.keyboard.press("a")
    tap_quickly(page, button(page, "Let the planner take over"), touch=False)
    expect(page.locator("#moves")).not_to_have_text("0", timeout=THINKING_MS)
    button(page, "Stop").click()
    expect(button(page, "Stop")).to_have_count(0)
    page.keyboard.press("u")
    says(page, "Took back", "#spoken")
    assert server.state["assists"] == ["agent", "undo"]

    server.start(2, 200_002)
    server.ask("move", move="deal", agent=True)
    server.ask("give_up")
    page.reload()
    button(page, "Review").click()
    says(page, "The planner: deal.", "#falls", THINKING_MS)


@pytest.mark.parametrize(("width", "height"), [(360, 640), (740, 360), (820, 1100), (1920, 1000)])
def test_everything_fits_the_window(tab, server, width, height):
    game = server.start(4, 2**63 - 2, [DEAL] * 3)
    page = tab(server.url, width=width, height=height)
    page.keyboard.press("h")
    expect(button(page, "Play it")).to_be_visible()
    outside = """() => [...document.querySelectorAll("body > :not(dialog) :is(button, dd)")].filter((element) => {
      const { left, right, top } = element.getBoundingClientRect();
      return left < 0 || right > innerWidth || top < 0 || top > innerHeight - 10;
    }).map((element) => element.outerHTML)"""
    assert page.evaluate(outside) == []
    assert seen(page) == visible(game.to_dict())
    assert page.evaluate("document.getAnimations().length") == 0  # This browser asks for reduced motion.


def test_questions_and_review_work_and_axe_finds_no_fault(tab, server):
    server.start(*stuck_game())
    page, faults = tab(server.url, **PHONE), {}

    def check(screen):
        if violations := Axe().run(page).response["violations"]:
            faults[screen] = [(fault["id"], fault["nodes"][0]["html"]) for fault in violations]

    says(page, "No useful move is left.")
    check("table")
    for key in "?spng":
        page.keyboard.press(key)
        expect(page.get_by_role("dialog")).to_be_visible()
        check(key)
        page.keyboard.press("Escape")

    page.keyboard.press("a")
    button(page, "How did the agent do on this deal?").tap()
    says(page, re.compile("The planner (won|lost)"), "dialog[open]", THINKING_MS)
    button(page, "Could this deal be won?").tap()
    says(page, "Yes. Seeing all cards, the solver wins", "dialog[open]", THINKING_MS)
    expect(page.get_by_role("link")).to_have_count(0)
    check("questions")
    page.keyboard.press("Escape")

    button(page, "New").tap()
    button(page, "Give up and review").tap()
    check("giving up")
    page.get_by_role("dialog").get_by_role("button", name="Give up").press("Enter")
    says(page, re.compile(r"Move \d+: \S+% to \S+%You: .*The planner"), "#falls", THINKING_MS)
    says(page, "agent result, solver", "#review-about")
    check("review")
    assert not faults
    with page.expect_popup() as popup:
        page.get_by_role("link", name="Watch move by move").tap()
    expect(popup.value.locator(".value")).to_have_text(re.compile(r"planner's chance to win \S+%"))


def test_a_review_says_that_a_deal_was_undone_and_shows_its_answers(tab, server):
    server.start(2, 200_002, [DEAL, UNDO, DEAL])
    server.ask("give_up")
    page, held = tab(server.url, width=1280, height=800), []
    page.route("**/api/review", lambda route: held.append(route), times=1)
    button(page, "Review").click()
    agent, solver = page.locator("#review-questions .answer").all()
    button(page, "How did the agent do on this deal?").click()
    expect(agent).to_contain_text("Watch it", timeout=THINKING_MS)

    held[0].continue_()  # The list of falls now arrives, above the answer.
    falls = page.locator("#falls li")
    expect(falls).to_contain_text(["You: deal. Played twice here, and undone once."], timeout=THINKING_MS)
    expect(falls).to_have_count(1)
    expect(page.locator("#chart").get_by_text("deal")).to_have_text(["deal", "deal, undone"])
    is_in_sight(agent)

    page.locator("#review-dialog").evaluate("(dialog) => (dialog.scrollTop = 0)")
    button(page, "Could this deal be won?").click()
    expect(solver).to_contain_text("Seeing all cards", timeout=THINKING_MS)
    is_in_sight(solver)

    page.set_viewport_size({"width": 640, "height": 360})
    falls.get_by_role("button").click()
    is_in_sight(page.locator("#review-table"))
