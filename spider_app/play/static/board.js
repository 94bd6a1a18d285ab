// The game's cards on the card table, the buttons over them, and the motions that show a step, a refusal or a hint.

import { deck, isCalm, ui } from "./page.js";
import { count } from "./words.js";

const GLIDE_MS = 170;
const LIFT_MS = 380;
const ABOVE_ALL = 2000;
const BARE = { columns: Array.from({ length: 10 }, () => []), stock: [], foundations: [] };

function place({ style }, x, y, width, height) {
  Object.assign(style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
}

function label(element, text) {
  if (element.getAttribute("aria-label") !== text) element.setAttribute("aria-label", text);
}

/**
 * Real buttons, laid unseen over the stock, each face-up card and each empty column.
 * They are in their new places at once, so quick play never has to wait for a gliding card.
 */
class Controls {
  #groups;
  #spots;

  constructor(cloth) {
    this.root = addElement(cloth, "div", "controls");
    this.stock = addElement(this.root, "button", "stock");
    addElement(this.stock, "span", "");
    this.#groups = Array.from({ length: 10 }, () => addElement(this.root, "div", "pile"));
    this.#spots = this.#groups.map(() => addElement(this.root, "div", "spot"));
    for (const group of this.#groups) group.setAttribute("role", "group");
  }

  /** The cards that a button stands for: the top `count` of column `src`. Null for anything else. */
  cardsAt(element) {
    const src = this.#groups.indexOf(element.parentElement);
    return src < 0 ? null : { src, count: Number(element.dataset.count) };
  }

  /** The button for the top `count` cards of a column, or else the one that Tab stops at. */
  button(column, count) {
    const group = this.#groups[column];
    return group.querySelector(`[data-count="${count}"]`) ?? group.querySelector("[tabindex='0']");
  }

  lay({ columns, stock }, { movable }, boxes) {
    const deals = stock.length ? `${count(stock.length / 10, "deal")} left` : "No deals left";
    this.stock.firstChild.textContent = deals;
    label(this.stock, `Stock: ${deals}`);
    place(this.stock, boxes.stock.x, boxes.stock.y, boxes.stock.width, boxes.stock.height);
    columns.forEach((cards, column) => this.#layColumn(column, cards, movable[column], boxes));
  }

  #layColumn(column, cards, movable, { card: { width, height }, columns }) {
    const [group, { x, y, tops }] = [this.#groups[column], columns[column]];
    const faces = cards.filter(({ up }) => up).length;
    const hadFocus = group.contains(document.activeElement);
    const bottom = (tops.at(-1) ?? y) + height;
    label(group, `Column ${column}${cards.length > faces ? `, ${cards.length - faces} face down` : ""}`);
    place(this.#spots[column], x, bottom - height, width, height);

    // Buttons are added and taken at the bottom of the column, so that the top card's is always the same one.
    while (group.children.length > Math.max(faces, 1)) group.firstChild.remove();
    while (group.children.length < Math.max(faces, 1)) group.prepend(document.createElement("button"));
    [...group.children].forEach((button, k) => {
      const length = faces - k;
      const top = length ? tops.at(-length) : y;
      const lifts = length > 0 && length <= movable;
      button.dataset.count = length;
      button.className = lifts ? "movable" : "";
      button.tabIndex = length === movable ? 0 : -1;
      place(button, x, top, width, bottom - top);
      if (!length) return label(button, `Empty column ${column}`);
      const rest = !lifts ? ", blocked" : length > 1 ? ` to ${cardWords(cards.at(-1).name)}` : "";
      label(button, `${cardWords(cards.at(-length).name)}${rest}, column ${column}`);
    });
    if (hadFocus && !group.contains(document.activeElement)) this.button(column).focus({ preventScroll: true });
  }

  /** Outline the columns that are `open`, and light up the one that is `aimed` at, which may be "stock". */
  mark(open, aimed = null) {
    this.stock.classList.toggle("aimed", aimed === "stock");
    this.#spots.forEach((spot, column) => {
      spot.classList.toggle("open", open.includes(column));
      spot.classList.toggle("aimed", column === aimed);
    });
  }

  wait(on) {
    this.root.classList.toggle("waiting", on);
  }
}

/** `position` with the names that `view` shows. A card has no name until the server turns it up. */
function named(position, view) {
  const name = (card, text) => (text === "??" ? card : { ...card, name: text });
  return {
    columns: position.columns.map((cards, column) => cards.map((card, k) => name(card, view.columns[column][k]))),
    stock: position.stock,
    foundations: position.foundations.map((run, k) =>
      run.map((card, rank) => name(card, "KQJT98765432A"[rank] + view.foundations[k])),
    ),
  };
}

/** The ids of the card that a move lifts and of the card, if any, that it lands on. */
export function endsOf([src, dst, count], { columns }) {
  return [columns[src].at(-count), ...columns[dst].slice(-1)].map(({ id }) => id);
}

class Board {
  position = null;
  boxes = null;
  #state = null;
  #timer = null; // set while a step is half shown
  #nudges = [];

  constructor() {
    const onShow = (boxes, position) => {
      this.boxes = boxes;
      if (position === this.position) this.controls.lay(this.position, this.#state, boxes);
    };
    this.table = new CardTable(ui.table, deck, { rows: 6.3, narrowest: 48, finger: 27, onShow });
    const cloth = ui.table.querySelector(".cloth");
    this.controls = new Controls(cloth);
    const sizes = new ResizeObserver(() => ui.table.classList.toggle("scrolls", cloth.offsetHeight > ui.table.offsetHeight));
    for (const element of [cloth, ui.table]) sizes.observe(element);
    // The buttons speak for these piles.
    for (const slot of ui.table.querySelectorAll(".slot:not(.foundation)")) slot.setAttribute("aria-hidden", "true");
  }

  /** Whether a column is too long for the table. */
  get scrolls() {
    return ui.table.classList.contains("scrolls");
  }

  /** Show `state`, which `step` led to, or which was freshly dealt, or neither. */
  show(state, { step, fresh }) {
    this.settle();
    this.unmark();
    this.#state = state;
    ui.table.classList.toggle("over", state.ending === "gave up");
    if (step) return this.#step(step, state.view);
    this.position = startPosition(state.view);
    this.table.show(BARE); // Ids now stand for other cards, so the old ones go.
    if (fresh && !isCalm()) this.#gather();
    this.#finish(fresh ? LIFT_MS : 0);
  }

  /** Put the whole pack on the stock, to be dealt from there. */
  #gather() {
    const { columns, stock } = this.position;
    this.table.show({ ...BARE, stock: [...columns.flat(), ...stock].map((card) => ({ ...card, up: false })) });
    ui.table.getBoundingClientRect(); // The browser must see them there, or they would not glide.
  }

  #step(step, view) {
    const dealer = new Dealer(this.position);
    const { moved, midway } = step.undo ? dealer.backward(step) : dealer.forward(step);
    this.position = named(dealer.position(), view);
    if (!step.lifted.length || step.undo || isCalm()) {
      this.#finish(GLIDE_MS);
      if (this.scrolls && step.move !== "deal" && !step.lifted.length) this.table.scrollTo([moved[0].id], GLIDE_MS);
      return;
    }

    // The run is seen whole before it flies.
    const names = new Map([...this.position.columns, ...this.position.foundations].flat().map((card) => [card.id, card.name]));
    const columns = midway.columns.map((cards) => cards.map((card) => ({ ...card, name: names.get(card.id) })));
    this.#timer = setTimeout(() => this.settle(), GLIDE_MS * (step.move === "deal" ? 2 : 1) + 40);
    this.controls.wait(true);
    this.table.show({ ...midway, columns }, GLIDE_MS);
  }

  /** Finish a step that is half shown. */
  settle() {
    if (this.#timer === null) return;
    clearTimeout(this.#timer);
    this.#timer = null;
    this.controls.wait(false);
    this.#finish(LIFT_MS);
  }

  #finish(glide) {
    this.table.show(this.position, glide);
    const dress = ({ id }, covered, blocked) => {
      this.table.element(id).classList.toggle("covered", covered);
      this.table.element(id).classList.toggle("blocked", blocked);
    };
    this.position.columns.forEach((cards, column) => {
      cards.forEach((card, k) => dress(card, k < cards.length - 1, k < cards.length - this.#state.movable[column]));
    });
    for (const card of this.position.foundations.flat()) dress(card, false, false);
  }

  /** Send cards that were dragged back to their places. */
  putBack() {
    if (this.#state && this.#timer === null) this.#finish(GLIDE_MS);
  }

  /** The elements of the top `count` cards of a column. */
  cards(src, count) {
    return this.position.columns[src].slice(-count).map(({ id }) => this.table.element(id));
  }

  shake(src, count) {
    if (isCalm()) return;
    for (const card of this.cards(src, count)) card.animate({ translate: ["0", "-5px", "5px", "-3px", "3px", "0"] }, 280);
  }

  /** Bring a move's cards and their target into view, mark them, and slide them there and back. */
  suggest(move) {
    this.settle();
    this.unmark();
    if (move === "deal") {
      ui.table.scrollTop = 0;
      return this.controls.mark([], "stock");
    }
    const [src, dst, count] = move;
    this.table.highlight(this.position.columns[src].slice(-count).map(({ id }) => id));
    this.table.scrollTo(endsOf(move, this.position), GLIDE_MS);
    this.controls.mark([], dst);
    if (isCalm()) return;
    const [from, to] = [this.boxes.columns[src], this.boxes.columns[dst]];
    const y = to.tops.length ? to.tops.at(-1) + this.boxes.card.width / 3 : to.y;
    const there = `${to.x - from.x}px ${y - from.tops.at(-count)}px`;
    this.#nudges = this.cards(src, count).map((card, k) => {
      const frames = { translate: ["0 0", there, there, "0 0"], zIndex: [ABOVE_ALL + k, ABOVE_ALL + k] };
      return card.animate({ ...frames, easing: "ease-in-out" }, { delay: 250, duration: 1100 });
    });
  }

  unmark() {
    for (const nudge of this.#nudges.splice(0)) nudge.cancel();
    this.table.highlight([]);
    this.controls.mark([]);
  }
}

export const board = new Board();
