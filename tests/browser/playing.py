"""Play the browser game as a person does: by where the cards lie, and by what the buttons are called."""

import re
import time

from playwright.sync_api import expect

from browser.reading import seen, visible

# A busy machine is slow, not wrong. And the planner and the solver may have to be compiled.
PATIENCE_MS, THINKING_MS = 20_000, 180_000
STOCK = re.compile("^Stock")
PHONE = {"width": 360, "height": 640, "has_touch": True, "is_mobile": True}
PHONE_SIDEWAYS = PHONE | {"width": 640, "height": 360}

POINTS = """([src, dst, count]) => {
  const box = (element) => element.getBoundingClientRect();
  const slots = [...document.querySelectorAll("#table .slot.column")].map(box);
  const cards = [...document.querySelectorAll("#table .card")].map(box)
    .filter(({ left, top }) => Math.abs(left - slots[src].left) < 1 && top > slots[src].top - 1)
    .sort((a, b) => a.top - b.top);
  const [from, to] = [cards.at(-count), slots[dst]];
  return [[from.left + from.width / 2, from.top + 5], [to.left + to.width / 2, to.top + to.height]];
}"""


def wait_until(condition):
    deadline = time.monotonic() + THINKING_MS / 1000
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def points(page, move):
    """A point on the cards of a move, and one in the column that they go to."""
    return page.evaluate(POINTS, list(move))


def drag(page, move):
    start, end = points(page, move)
    page.mouse.move(*start)
    page.mouse.down()
    page.mouse.move(*end)
    page.mouse.up()


def play_by_mouse(page, move):
    if move == "deal":
        button(page, STOCK).click()
    else:
        drag(page, move)


def swipe(page, start, end):
    """Move a finger between two points in small steps."""
    (x0, y0), (x1, y1) = start, end
    screen = page.context.new_cdp_session(page)
    for kind, part in [("touchStart", 0), *(("touchMove", k / 10) for k in range(1, 11)), ("touchEnd", None)]:
        touches = [] if part is None else [{"x": x0 + part * (x1 - x0), "y": y0 + part * (y1 - y0)}]
        screen.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": touches})
    screen.detach()


def tap_quickly(page, control, times=2, *, touch=True, after_first=lambda: None):
    """Tap or click the middle of a control, 200 ms apart by the events' own clock, however slow the machine is."""
    box, screen, start = control.bounding_box(), page.context.new_cdp_session(page), time.time()
    point = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
    for k in range(times):
        for is_down in (True, False):
            when = {"timestamp": start + 0.2 * k + (0 if is_down else 0.05)}
            if touch:
                kind = (
                    {"type": "touchStart", "touchPoints": [point]}
                    if is_down
                    else {"type": "touchEnd", "touchPoints": []}
                )
                screen.send("Input.dispatchTouchEvent", kind | when)
            else:
                kind = {"type": "mousePressed" if is_down else "mouseReleased", "button": "left", "clickCount": k + 1}
                screen.send("Input.dispatchMouseEvent", kind | point | when)
        if k == 0:
            after_first()
    screen.detach()
    finish_requests(page)


def finish_requests(page):
    """Wait until the page has seen its latest events, and the server has answered all that they asked."""
    page.evaluate("""async () => {
      await new Promise((drawn) => requestAnimationFrame(() => requestAnimationFrame(drawn)));
      await (await import("/game.js")).game.inTurn(() => {});
    }""")


def button(page, name):
    return page.get_by_role("button", name=name, exact=isinstance(name, str))


def says(page, words, where="#message", timeout=PATIENCE_MS):
    expect(page.locator(where)).to_contain_text(words, timeout=timeout)


def is_in_sight(locator):
    """All of it can be seen, but for a rounded pixel, with no scrolling."""
    expect(locator).to_be_in_viewport(ratio=0.97)


def has_made(page, moves):
    try:
        expect(page.locator("#moves")).to_have_text(str(moves), timeout=PATIENCE_MS)
    except AssertionError as error:
        error.add_note(f"The page says: {page.inner_text('#message')}")
        raise


def shows(page, game):
    has_made(page, len(game.replay().moves))
    assert seen(page) == visible(game.to_dict())
