"""The player and its card table, on playbacks written out by hand."""

import json

import pytest
from playwright.sync_api import expect

from browser.reading import DECK, seen, visible
from spider_gym.render import read_static
from spider_gym.render.player import embed
from spider_gym.render.player import page as player_page

pytestmark = pytest.mark.slow


def down_to_two(suit):
    return [rank + suit for rank in "KQJT98765432"]


def step(move, score, lifted=(), revealed=(), undo=False):
    return {"move": move, "lifted": list(lifted), "revealed": list(revealed), "undo": undo, "score": score}


START = {
    "suits": 4,
    "columns": [
        ["4d", *down_to_two("S")],
        ["9c", "AS"],
        ["7h", *down_to_two("H")],
        down_to_two("C"),
        ["5D", "4D"],
        ["6C"],
        *[["td", "JD"]] * 4,
    ],
    "stock": ["2D", "3D", "AH", "AC", "8D", "9D", "QD", "KD", "7C", "8C", *["6H"] * 10],
    "foundations": ["D"],
    "score": 600,
}
STEPS = [
    step([1, 0, 1], 699, lifted=[0], revealed=[0, 1]),
    step([4, 5, 2], 698),
    step([5, 4, 1], 697),
    step("deal", 896, lifted=[2, 3], revealed=[2]),
    step("deal", 695, lifted=[2, 3], revealed=[2], undo=True),
    step([5, 4, 1], 694, undo=True),
    step([4, 5, 2], 693, undo=True),
    step([1, 0, 1], 592, lifted=[0], revealed=[0, 1], undo=True),
]
AFTER_THE_DEAL = {
    "columns": [
        ["4D", "2D"],
        ["9C", "3D"],
        ["7H"],
        [],
        ["4D", "8D"],
        ["6C", "5D", "9D"],
        *[["??", "JD", card] for card in ("QD", "KD", "7C", "8C")],
    ],
    "foundations": ["D", "S", "H", "C"],
    "stock": 10,
    "score": 896,
}


def playback(**changes):
    labels = {"agent": "Ada", "explained_by": None, "deal": 7, "ending": "gave up"}
    return labels | {"start": START, "steps": STEPS, "annotations": {}} | changes


def note(value=None, text=None):
    return {"value": value, "text": text}


def go_to(page, t):
    page.get_by_role("slider", name="Move").fill(str(t))


def press(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def test_steps_move_lift_and_flip_and_undo_takes_them_back(visit):
    page = visit(player_page([playback()]))
    tables = [seen(page)]
    for _ in STEPS:
        press(page, "Step forward")
        tables.append(seen(page))
    assert tables[0] == visible(START)
    assert tables[4] == AFTER_THE_DEAL
    for before, undone in zip(tables[:4], tables[:4:-1], strict=True):
        assert undone == {**before, "score": undone["score"]}
    assert [table["score"] for table in tables[1:]] == [each["score"] for each in STEPS]
    expect(page.get_by_text("lost (gave up)", exact=True)).to_be_visible()

    for table in tables[-2::-1]:
        press(page, "Step back")
        assert seen(page) == table
    expect(page.get_by_text("lost (gave up)", exact=True)).to_be_hidden()


def test_play_keeps_the_chosen_speed_and_pauses_and_starts_over(visit):
    page = visit(player_page([playback()]))
    page.clock.install(time=0)
    page.clock.pause_at(60)
    count = page.locator("#count")
    press(page, "Play")
    page.clock.run_for(1100)
    expect(count).to_have_text("3 / 8")
    press(page, "Pause")
    page.clock.run_for(5000)
    expect(count).to_have_text("3 / 8")

    page.get_by_label("Speed").select_option("8")
    press(page, "Play")
    page.clock.run_for(400)
    expect(count).to_have_text("8 / 8")
    press(page, "Play")
    expect(count).to_have_text("0 / 8")


def test_the_keyboard_works_every_control(visit):
    page = visit(player_page([playback()]))
    keys = [("ArrowLeft", 0), ("ArrowRight", 1), ("Shift+ArrowRight", 4), ("ArrowLeft", 3), ("Shift+ArrowLeft", 1)]
    for key, t in [*keys, ("End", 8), ("ArrowRight", 8), ("Home", 0)]:
        page.keyboard.press(key)
        expect(page.locator("#count")).to_have_text(f"{t} / 8")
    for key in "++-hc ":
        page.keyboard.press(key)
    expect(page.get_by_label("Speed")).to_have_value("2")
    expect(page.get_by_role("switch", name="Hidden cards")).to_be_checked()
    expect(page.get_by_role("switch", name="Four colours")).to_be_checked()
    expect(page.locator("#count")).to_have_text("8 / 8")


def test_a_focused_control_acts_once_on_a_key(visit):
    page = visit(player_page([playback()]))
    page.get_by_role("slider").press("ArrowRight")
    expect(page.locator("#count")).to_have_text("1 / 8")
    page.get_by_role("button", name="Step forward").press(" ")
    expect(page.locator("#count")).to_have_text("2 / 8")
    expect(page.get_by_role("button", name="Play")).to_be_visible()


@pytest.mark.parametrize("control", ["#forward", "#colours", "label:has(#open)"])
def test_space_after_a_click_plays_and_leaves_the_control_alone(visit, control):
    page = visit(player_page([playback()]))
    page.clock.install(time=0)
    page.clock.pause_at(60)
    page.locator(control).click()
    before = page.locator("#count").inner_text(), page.locator(":checked").count()
    page.keyboard.press(" ")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()
    page.keyboard.press(" ")
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    assert (page.locator("#count").inner_text(), page.locator(":checked").count()) == before


def test_space_presses_a_control_that_tab_reached_after_a_click(visit):
    page = visit(player_page([playback()]))
    press(page, "Step forward")
    for key in ("Tab", " "):
        page.keyboard.press(key)
    expect(page.locator("#count")).to_have_text("8 / 8")


def test_clicking_a_mark_on_the_timeline_goes_to_its_move(visit):
    page = visit(player_page([playback()]))
    expect(page.locator(".mark.run")).to_have_count(3)
    mark = page.locator(".mark.deal").bounding_box()
    page.mouse.click(mark["x"] + mark["width"] / 2, mark["y"] + mark["height"] / 2)
    assert seen(page) == AFTER_THE_DEAL
    expect(page.locator(".runs")).to_have_text("4/8")
    expect(page.locator(".words")).to_have_text("4. deal, 2 runs complete")


def test_annotations_make_a_curve_and_show_at_their_move(visit):
    notes = {1: note(0.25, "a run"), 3: note(0.75), 4: note(text="lucky")}
    page = visit(player_page([playback(annotations=notes)]))
    expect(page.locator(".mark.remark")).to_have_count(2)
    curve = page.locator("polyline").evaluate("line => [...line.points].map(({ x, y }) => [x, y])")
    assert (curve[0][0], curve[-1][0]) == (100 / 8, 300 / 8)
    assert curve[-1][1] < curve[0][1]
    for t, value, text in [(0, "", ""), (1, "value 0.25", "a run"), (4, "value 0.75 (move 3)", "lucky")]:
        go_to(page, t)
        expect(page.locator(".value")).to_have_text(value)
        expect(page.locator(".text")).to_have_text(text)


def test_a_long_remark_ends_in_an_ellipsis_and_opens_on_a_click(visit):
    page = visit(player_page([playback(annotations={0: note(text="a long remark " * 30)})]))
    remark, table = page.locator(".note > div"), page.locator(".table").bounding_box()
    is_cut = "row => row.scrollHeight > row.clientHeight"
    expect(remark).to_have_css("-webkit-line-clamp", "1")
    assert remark.evaluate(is_cut)
    remark.click()
    assert not remark.evaluate(is_cut)
    assert page.locator(".table").bounding_box() == table
    page.keyboard.press("Escape")
    assert remark.evaluate(is_cut)


def columns_under(page, arrow):
    """The columns in which an arrow on the table starts and ends."""
    ends = arrow.locator(".shaft").evaluate(
        "path => [0, 1e6].map((length) => path.getPointAtLength(length).matrixTransform(path.getScreenCTM()).x)"
    )
    slots = [slot.bounding_box() for slot in page.locator(".slot.column").all()]
    return [next(k for k, slot in enumerate(slots) if 0 < x - slot["x"] < slot["width"]) for x in ends]


def test_likely_moves_and_advice_are_arrows_and_words_at_their_move_alone(visit):
    moves = [([4, 5, 2], 0.62), ("deal", 0.3), ([1, 6, 1], 0.002)]
    page = visit(player_page([playback(annotations={1: note() | {"moves": moves, "advice": [0, 4, 1]}})]))
    labels = page.locator(".arrows text")
    expect(labels).to_have_count(0)
    press(page, "Step forward")
    expect(labels).to_have_text(["62%", "planner", "30%"])
    expect(page.locator(".choices span")).to_have_text(
        ["62% 5♦\ufe0e\u20134♦\ufe0e 4→5 (played)", "planner 4♦\ufe0e 0→4", "30% deal", "<1% 9♣\ufe0e 1→6"]
    )
    assert columns_under(page, page.locator(".arrow.likely").last) == [4, 5]
    assert columns_under(page, page.locator(".arrow.advice")) == [0, 4]
    page.keyboard.press("l")
    expect(labels).to_have_text(["planner"])
    page.get_by_role("switch", name="Planner").uncheck()
    expect(labels).to_have_count(0)


def test_another_policys_numbers_carry_its_name_and_are_rounded_once(visit):
    notes = {0: note(0.25) | {"moves": [("deal", 0.9049)]}}
    page = visit(player_page([playback(explained_by="ppo", annotations=notes)]))
    expect(page.locator(".title")).to_have_text("Ada, explained by ppo")
    expect(page.locator(".choices span")).to_have_text(["ppo:", "90% deal"])
    expect(page.locator(".value")).to_have_text("ppo's value 0.25")


def test_a_button_visits_the_largest_falls_in_value_in_turn(visit):
    values = {1: 0.9, 2: 0.8, 3: 0.3, 5: 0.6, 6: 0.4}
    page = visit(player_page([playback(annotations={t: note(value) for t, value in values.items()})]))
    expect(page.locator(".mark.fall")).to_have_count(3)
    for t, after in [(2, 0.3), (5, 0.4), (1, 0.8), (2, 0.3)]:
        press(page, "Go to the largest fall in value")
        expect(page.locator("#count")).to_have_text(f"{t} / 8")
        expect(page.locator(".drop")).to_have_text(f"next falls to {after}")


def test_a_switch_shows_the_hidden_cards_and_the_stock(visit):
    page = visit(player_page([playback()]))
    expect(page.get_by_role("img", name="Column 1: 1 face down, ace of spades")).to_be_attached()
    page.get_by_label("Hidden cards").check()
    assert seen(page)["columns"] == START["columns"]
    expect(page.locator(".cropped.printed.down")).to_have_count(20)
    expect(page.get_by_role("img", name="Stock: 2 of diamonds face down, 3 of diamonds")).to_be_attached()
    page.get_by_label("Hidden cards").uncheck()
    assert seen(page) == visible(START)


def test_four_colours_start_as_asked_and_switch_off(visit):
    page = visit(player_page([playback()], four_colour=True))
    inks = "faces => new Set(faces.map((face) => getComputedStyle(face).color)).size"
    assert page.locator(".printed .face").evaluate_all(inks) == 4
    page.get_by_label("Four colours").uncheck()
    assert page.locator(".printed .face").evaluate_all(inks) == 2


@pytest.mark.parametrize("motion", [True, False])
def test_cards_glide_unless_motion_is_reduced(visit, motion):
    page = visit(player_page([playback()]), motion=motion)
    go_to(page, 3)
    gliding = page.locator("#forward").evaluate(
        "button => (button.click(), document.getAnimations().filter((a) => a.effect.target.matches('.card')).length)"
    )
    assert gliding >= 10 if motion else gliding == 0
    expect(page.get_by_role("img", name="Foundation 3: clubs")).to_be_attached()
    page.wait_for_function("() => !document.getAnimations().length")
    assert seen(page) == AFTER_THE_DEAL


def test_leaving_a_step_half_shown_drops_its_second_half(visit):
    page = visit(player_page([playback()]), motion=True)
    page.clock.install()
    press(page, "Step forward")
    press(page, "Go to the start")
    page.clock.run_for(5000)
    expect(page.get_by_role("img", name="Foundation 1: empty")).to_be_attached()


def test_two_games_share_the_controls_and_the_shorter_one_waits(visit):
    page = visit(player_page([playback(), playback(agent="Bob", steps=STEPS[:4], ending="stuck")]), width=1200)
    press(page, "Go to the end")
    assert seen(page, 0) == {**visible(START), "score": 592}
    assert seen(page, 1) == AFTER_THE_DEAL
    ada, bob = (page.get_by_role("region", name=name).bounding_box() for name in ("Ada", "Bob"))
    assert ada["y"] == bob["y"]
    assert ada["x"] + ada["width"] <= bob["x"]


def test_a_game_of_no_moves_with_no_names_shows(visit):
    page = visit(player_page([playback(agent=None, deal=None, ending=None, steps=[], annotations={0: note(-5)})]))
    press(page, "Play")
    expect(page.get_by_role("button", name="Play")).to_be_visible()
    assert seen(page) == visible(START)
    expect(page.locator(".ending")).to_have_text("unfinished")
    expect(page.locator(":is(#fall, #likely, #advice):visible")).to_have_count(0)


def test_the_page_can_start_with_the_hidden_cards_shown(visit):
    page = visit(player_page([playback()], open_cards=True))
    assert seen(page)["columns"] == START["columns"]


@pytest.mark.parametrize("wrap", [player_page, embed])
def test_text_from_a_replay_stays_text(visit, wrap):
    text = "</script></title></noscript></iframe><!--<script>'\"><b id=made>&amp; $data \\u0041 \u2660\U0001f577"
    page = visit(wrap([playback(agent=text, ending=text, steps=[], annotations={0: note(text=text)})]))
    for part in (".title", ".ending", ".text"):
        expect(page.frames[-1].locator(part)).to_have_text(text)
    assert [frame.locator("#made").count() for frame in page.frames] == [0] * len(page.frames)


CLIPPED = """() => {
  const outside = (box) => Math.max(-box.left, -box.top, box.right - innerWidth, box.bottom - innerHeight) > 0.5;
  const parts = [...document.querySelectorAll(".card, .slot, .figure, button, input, select, label, #count")];
  const boxes = [document.documentElement, ...document.querySelectorAll(".card-table")];
  return [
    ...parts.filter((part) => outside(part.getBoundingClientRect())),
    ...boxes.filter((box) => box.scrollHeight > box.clientHeight || box.scrollWidth > box.clientWidth),
  ].map((part) => part.id || part.className || part.tagName);
}"""


@pytest.mark.parametrize("games", [1, 2])
def test_the_player_fits_its_iframe_at_any_width(visit, games):
    game = playback(agent="a long name " * 5, deal=2**63 - 1, annotations={0: note(0.5, "a long remark " * 30)})
    page = visit("<body style='margin:0'>" + embed([game] * games))
    frame = page.frames[1]
    for width in (320, 360, 560, 699, 700, 1000, 1920):
        page.set_viewport_size({"width": width, "height": 1000})
        frame.wait_for_function("width => innerWidth === width", arg=page.locator("iframe").bounding_box()["width"])
        frame.evaluate("() => new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
        assert frame.evaluate(CLIPPED) == [], width


@pytest.mark.parametrize(("width", "height", "stacked"), [(375, 553, True), (320, 480, True), (568, 320, False)])
def test_on_a_phone_two_games_take_the_long_side_and_a_ten_keeps_its_suit(visit, width, height, stacked):
    page = visit(player_page([playback()] * 2), width=width, height=height)
    first, second = (seat.bounding_box() for seat in page.locator(".seat").all())
    assert (first["x"] == second["x"]) == stacked
    overflows = "indexes => indexes.filter((index) => index.scrollWidth > index.clientWidth + 1).length"
    assert page.locator(".index", has_text="10").count() == 8
    assert page.locator(".index").evaluate_all(overflows) == 0


@pytest.mark.parametrize(("height", "scrolls"), [(35, False), (104, True)])
def test_a_tall_column_compresses_and_then_scrolls(visit, height, scrolls):
    start = {**START, "columns": [(down_to_two("S") * 9)[:height], *[[]] * 9], "stock": [], "foundations": []}
    page = visit(player_page([playback(start=start, steps=[])]))
    assert seen(page) == visible(start)
    boxes = page.locator(".index .suit").evaluate_all("suits => suits.map((suit) => suit.getBoundingClientRect())")
    tops = page.locator(".card").evaluate_all("cards => cards.map((card) => card.getBoundingClientRect().top)")
    assert all(box["height"] >= 8 and box["bottom"] <= top for box, top in zip(boxes, tops[1:], strict=False))
    assert page.locator(".card-table").evaluate("table => table.scrollHeight > table.clientHeight") == scrolls


def test_the_card_table_stands_alone_and_learns_a_card_when_it_flips(visit):
    page = visit(
        f"<!doctype html><style>{read_static('table.css')}</style><div id=box style='height:500px'></div>"
        f"<script>{read_static('table.js')}"
        f"const table = new CardTable(box, {json.dumps(DECK)})</script>"
    )
    show = "card => table.show({ columns: [[card], ...Array(9).fill([])], stock: [], foundations: [] })"
    page.evaluate(show, {"id": "x", "name": None, "up": False})
    card = page.locator(".card").element_handle()
    assert card.text_content() == ""
    page.evaluate(show, {"id": "x", "name": "TH", "up": True})
    assert card.text_content() == "10"
    page.evaluate(show, {"id": "y", "name": None, "up": False})
    expect(page.locator(".card")).to_have_count(1)


def test_the_caption_tells_the_result_where_the_iframe_is_stripped(visit):
    page = visit(embed([playback(steps=STEPS[:5])]))
    assert page.locator("body").inner_text().startswith("Ada")
    page.locator("iframe").evaluate("iframe => iframe.remove()")
    expect(page.locator("body")).to_contain_text("Ada (4 suits, deal 7): lost (gave up), 5 moves, 2 runs, score 695.")
