// The game's cards on the card table, and the motions that show a step, a refusal or a hint.

import { Controls } from "./controls.js";
import { deck, fourColours, isCalm, ui } from "./page.js";

const GLIDE_MS = 170;
const LIFT_MS = 380;
const ABOVE_ALL = 2000;
const BARE = { columns: Array.from({ length: 10 }, () => []), stock: [], foundations: [] };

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
    this.table.setFourColour(fourColours.on);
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
