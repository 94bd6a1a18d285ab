// Moving cards by keyboard: pick a run up, go to another column, and drop it.

import { board } from "./board.js";
import { game } from "./game.js";
import { openDialog } from "./page.js";
import { rest, say } from "./status.js";

const { controls } = board;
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

export function takeOrDrop(column, count, loose = false) {
  return held ? drop(column) : pickUp(column, count, loose);
}

/** A digit stands for its column's run. It waits for the move before it, which may have changed that run. */
export function pressColumn(column) {
  game.inTurn(() => {
    board.settle();
    controls.button(column).focus();
    takeOrDrop(column, game.state.movable[column], true);
  });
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
