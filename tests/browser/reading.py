"""Read a card table the way a person does: from where the cards lie and what is printed on them."""

import json

from spider_gym.render import read_static

DECK = json.loads(read_static("deck.json"))

READ_TABLE = """(table, suits) => {
  const box = (element) => element.getBoundingClientRect();
  const name = (card) => {
    if (box(card.querySelector(".face")).width < 1) return "??";
    const shape = card.querySelector(".index path").getAttribute("d");
    const rank = card.querySelector(".rank").textContent.replace("10", "T");
    const text = rank + Object.keys(suits).find((suit) => suits[suit] === shape);
    return card.matches(".down") ? text.toLowerCase() : text;
  };
  const cards = [...table.querySelectorAll(".card")].sort((a, b) => a.style.zIndex - b.style.zIndex);
  const on = (slot, reach) => cards.filter((card) => {
    const below = box(card).top - box(slot).top;
    return Math.abs(box(card).left - box(slot).left) < 1 && below > -1 && below < reach;
  });
  const piles = (kind, reach) => [...table.querySelectorAll(`.slot.${kind}`)].map((slot) => on(slot, reach).map(name));
  const columns = piles("column", Infinity);
  const runs = piles("foundation", 1).filter((run) => run.length);
  const stock = cards.length - columns.flat().length - runs.flat().length;
  return { columns, foundations: runs.map((run) => run.at(-1)[1]), stock };
}"""


def seen(page, seat=0):
    """The columns, the foundations' suits, the number of cards in the stock, and the score."""
    table = page.locator(".card-table").nth(seat).evaluate(READ_TABLE, DECK["suits"])
    return {**table, "score": int(page.locator(".score, #score").nth(seat).inner_text())}


def visible(record):
    """What `seen` should give for a position record."""
    return {
        "columns": [[card if card.isupper() else "??" for card in column] for column in record["columns"]],
        "foundations": list(record["foundations"]),
        "stock": len(record["stock"]),
        "score": record["score"],
    }
