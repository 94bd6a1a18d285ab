// Moving cards: by keyboard, and by mouse, finger or pen.

import { board } from "./board.js";
import { game } from "./game.js";
import { isSecondTap, openDialog, rest, say } from "./page.js";

const SLOP = 6; // pixels that a tap may wander
const LIFTED = 2000; // z-index
const { controls } = board;
const { root, stock } = controls;

// The keyboard picks a run up, goes to another column, and drops it.

let held = null; // { src, count, cards, loose }; `loose` lets a drop take as much of the run as fits

export const holding = () => held !== null;

export function putBack() {
  if (!held) return;
  for (const card of held.cards) card.classList.remove("held");
  held = null;
  controls.mark([]);
  rest();
}

const choices = ({ src, count, loose }) => game.movesFrom(src).filter((move) => loose || move[2] === count);

function pickUp(src, count, loose) {
  if (count === 0) return say(`Column ${src} is empty: pick up a run first.`, { tone: "refused" });
  if (count > game.state.movable[src] || game.state.ending) return game.sendToBestSpot(src, count); // to hear why not
  board.unmark();
  held = { src, count, loose, cards: board.cards(src, count) };
  for (const card of held.cards) card.classList.add("held");
  const open = [...new Set(choices(held).map((move) => move[1]))];
  controls.mark(open);
  const name = cardWords(board.position.columns[src].at(-count).name);
  const where = open.length ? `It can go to column ${open.join(" or ")}.` : "No column takes it now.";
  say(`Holding the ${name}${count > 1 ? ` and ${count - 1} more` : ""}. ${where}`, {
    aside: "Go to a column and press Enter, or press its number. Esc puts it back.",
  });
}

async function drop(dst) {
  const { src, count } = held;
  const move = choices(held).findLast((move) => move[1] === dst) ?? [src, dst, count];
  putBack();
  if (dst !== src && (await game.play(move)) && controls.cardsAt(document.activeElement)?.src === dst) {
    controls.button(dst).focus({ preventScroll: true });
  }
}

function takeOrDrop(column, count, loose = false) {
  return held ? drop(column) : pickUp(column, count, loose);
}

/** A digit stands for its column's run. It waits for the move before it, which may have changed that run. */
export function pressColumn(column) {
  const press = () => {
    board.settle();
    controls.button(column).focus();
    takeOrDrop(column, game.state.movable[column], true);
  };
  game.ifPrompt(press).catch((error) => game.refused(error));
}

// From anywhere but a card, an arrow enters the table as it would from the stock.
document.addEventListener("keydown", (event) => {
  if (!board.position || openDialog()) return;
  const { src, count } = controls.cardsAt(event.target) ?? { src: null };
  const faces = src === null ? 0 : board.position.columns[src].filter(({ up }) => up).length;
  const target = {
    ArrowLeft: () => controls.button(((src ?? 0) + 9) % 10),
    ArrowRight: () => controls.button(((src ?? 9) + 1) % 10),
    ArrowUp: () => (count < faces ? controls.button(src, count + 1) : controls.stock),
    ArrowDown: () => controls.button(src ?? 0, Math.max(count - 1, 1)),
  }[event.key];
  if (!target || event.altKey || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  board.settle();
  target().focus();
});

controls.root.addEventListener("keydown", () => board.settle(), { capture: true });
game.on("change", putBack);

// A pointer drags a run, or taps it.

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
  controls.mark([]);
  ended.cards.forEach((card, k) => {
    card.classList.remove("dragged");
    card.animate({ zIndex: [LIFTED + k, LIFTED + k] }, 200);
  });
  return ended;
}

// The focus ring is for the keyboard, and would show on the last card pressed as soon as any key was.
root.addEventListener("mousedown", (event) => event.preventDefault());

root.addEventListener("pointerdown", (event) => {
  const cards = controls.cardsAt(event.target);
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
  controls.mark(press.open, press.open.includes(target) ? target : null);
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
  if (Math.hypot(dx, dy) < 2 * SLOP && !isSecondTap(event)) game.sendToBestSpot(drag.src, drag.count);
});

root.addEventListener("pointercancel", (event) => event.pointerId === press?.pointerId && release() && board.putBack());
game.on("change", release);

root.addEventListener("click", (event) => {
  const byKey = event.detail === 0;
  if (!byKey && dragged) return;
  if (stock.contains(event.target)) return game.play("deal");
  const cards = controls.cardsAt(event.target);
  if (!cards) return;
  if (byKey || holding()) takeOrDrop(cards.src, cards.count);
  else if (cards.count) game.sendToBestSpot(cards.src, cards.count);
});
