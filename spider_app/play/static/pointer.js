// Play by mouse, finger or pen: drag a run, or tap it.

import { board } from "./board.js";
import { game } from "./game.js";
import { holding, putBack, takeOrDrop } from "./keyboard.js";

const SLOP = 6; // pixels that a tap may wander
const LIFTED = 2000; // z-index
const { root, stock } = board.controls;

let press = null; // { pointerId, x, y, src, count }, and `cards` once they are lifted
let dragged = false; // whether the click that ends this press is really a drop

/** The column that cards would land in: the nearest that takes them, of those that they overlap, or else the nearest. */
function aim({ src, count, open }, dx, dy) {
  const { columns, card } = board.boxes;
  const [x, y] = [columns[src].x + dx, columns[src].tops.at(-count) + dy];
  const distance = (column) => Math.abs(columns[column].x - x);
  const near = [...columns.keys()].filter((k) => distance(k) < card.width).sort((a, b) => distance(a) - distance(b));
  if (!near.length || near[0] === src || y + card.height < columns[src].y) return null;
  return near.find((column) => open.includes(column)) ?? near[0];
}

/** Whether a finger may yet mean to scroll, which is then left to the browser. Only a sideways start says otherwise. */
function mayScroll({ pointerType }, dx, dy) {
  const movable = press.count <= game.state.movable[press.src];
  if (pointerType === "mouse" || (movable && !board.scrolls)) return false;
  return Math.abs(dx) <= SLOP || Math.abs(dy) > (movable ? 2 : 1) * Math.abs(dx);
}

function lift() {
  const { src, count } = press;
  dragged = true;
  putBack();
  board.unmark();
  if (count > game.state.movable[src] || game.state.ending) {
    press = null;
    return game.sendToBestSpot(src, count); // to hear why not
  }
  press.open = game.movesFrom(src).filter((move) => move[2] === count).map((move) => move[1]);
  press.cards = board.cards(src, count);
  const under = board.position.columns[src].at(-count - 1);
  if (under) board.table.element(under.id).classList.remove("covered");
  root.classList.add("dragging");
  for (const card of press.cards) card.classList.add("dragged");
}

/** End the press, and return it. */
function release() {
  const ended = press;
  press = null;
  if (!ended?.cards) return null;
  root.classList.remove("dragging");
  board.controls.mark([]);
  ended.cards.forEach((card, k) => {
    card.classList.remove("dragged");
    card.animate({ zIndex: [LIFTED + k, LIFTED + k] }, 200);
  });
  return ended;
}

// The focus ring is for the keyboard, and would show on the last card pressed as soon as any key was.
root.addEventListener("mousedown", (event) => event.preventDefault());

root.addEventListener("pointerdown", (event) => {
  const cards = board.controls.cardsAt(event.target);
  if (press?.cards || event.button !== 0) return;
  dragged = false;
  if (!cards?.count) return;
  press = { pointerId: event.pointerId, x: event.clientX, y: event.clientY, ...cards };
  event.target.setPointerCapture(event.pointerId);
});

root.addEventListener("pointermove", (event) => {
  if (event.pointerId !== press?.pointerId) return;
  const [dx, dy] = [event.clientX - press.x, event.clientY - press.y];
  if (!press.cards && Math.hypot(dx, dy) > SLOP && !mayScroll(event, dx, dy)) lift();
  if (!press?.cards) return;
  const { x, tops } = board.boxes.columns[press.src];
  press.cards.forEach((card, k) => {
    card.style.transform = `translate(${x + dx}px, ${tops.at(k - press.count) + dy}px) scale(1)`;
    card.style.zIndex = LIFTED + k;
  });
  const target = aim(press, dx, dy);
  board.controls.mark(press.open, press.open.includes(target) ? target : null);
});

// Or Chromium takes a quick drag for a fling, and spends the next tap on stopping it.
root.addEventListener("touchmove", (event) => press?.cards && event.preventDefault(), { passive: false });

root.addEventListener("pointerup", (event) => {
  if (event.pointerId !== press?.pointerId) return;
  const drag = release();
  if (!drag) return;
  const [dx, dy] = [event.clientX - drag.x, event.clientY - drag.y];
  const target = aim(drag, dx, dy);
  if (target !== null) return game.play([drag.src, target, drag.count]);
  board.putBack();
  // A hasty click slips a little, and is still a click.
  if (Math.hypot(dx, dy) < 2 * SLOP) game.sendToBestSpot(drag.src, drag.count);
});

root.addEventListener("pointercancel", (event) => event.pointerId === press?.pointerId && release() && board.putBack());
game.on("change", release);

root.addEventListener("click", (event) => {
  const byKey = event.detail === 0;
  // A double click is one wish: its second half would move the card underneath, or deal again.
  if (!byKey && (dragged || event.detail === 2)) return;
  if (stock.contains(event.target)) return game.play("deal");
  const cards = board.controls.cardsAt(event.target);
  if (!cards) return;
  if (byKey || holding()) takeOrDrop(cards.src, cards.count);
  else if (cards.count) game.sendToBestSpot(cards.src, cards.count);
});
