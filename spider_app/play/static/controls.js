// Real buttons, laid unseen over the stock, each face-up card and each empty column.
// They are in their new places at once, so quick play never has to wait for a gliding card.

import { count } from "./words.js";

function place({ style }, x, y, width, height) {
  Object.assign(style, { left: `${x}px`, top: `${y}px`, width: `${width}px`, height: `${height}px` });
}

function label(element, text) {
  if (element.getAttribute("aria-label") !== text) element.setAttribute("aria-label", text);
}

export class Controls {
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
