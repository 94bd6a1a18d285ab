"use strict";
// The card table, which the replay player and the browser game share. It lays a position out in any box, and glides the
// cards from one position to the next. It knows no rules and has no controls. Its styles are in table.css.
//
// A position is { columns: [[card] x10], stock: [card], foundations: [[card]] }, each pile from the bottom up and the
// stock in dealing order. A card is { id, name, up }: the id follows it from position to position, and the name is a
// rank and a suit, such as "QH", or null for as long as the card is unknown. `deck` is the content of deck.json.

const RANK_WORDS = { A: "ace", T: "10", J: "jack", Q: "queen", K: "king" };
const SUIT_WORDS = { S: "spades", H: "hearts", D: "diamonds", C: "clubs" };
const SUIT_SIGNS = { S: "\u2660", H: "\u2665", D: "\u2666", C: "\u2663" };

const CARD_SHAPE = 1.4; // height over width
const TRAY_SCALE = 0.62; // the stock and the foundations are small, to leave room for the columns
const LEAST_INDEX = 11; // pixels; when a column cannot show this much of each card, the table scrolls
const FLYING = 1000; // added to the z-index of a card on its way
const MARGIN = 6; // pixels kept above a card that is scrolled to
const SMOOTH_MS = 250; // after a quicker glide, the browser's smooth scrolling would lag behind the cards

// Words and cards

/** A probability as a percentage. Rounding never makes it a certainty. */
function percent(probability) {
  return probability < 0.01 ? "<1%" : probability > 0.99 ? ">99%" : `${Math.round(100 * probability)}%`;
}

/** "TH" as a ten and a heart. The last character asks for the plain sign, where a phone would draw an emoji. */
function cardSign([rank, suit]) {
  return `${rank.replace("T", "10")}${SUIT_SIGNS[suit]}\ufe0e`;
}

/** A card, or a run by its two ends. */
function runSigns(names) {
  return names.length > 1 ? `${cardSign(names[0])}\u2013${cardSign(names.at(-1))}` : cardSign(names[0]);
}

function cardWords([rank, suit]) {
  return `${RANK_WORDS[rank] ?? rank} of ${SUIT_WORDS[suit]}`;
}

/** Append a new element to `parent`. Strings are only ever set as text, never parsed as markup. */
function addElement(parent, tag, className, text = "") {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  element.textContent = text;
  return element;
}

function addSvg(parent, tag, attributes) {
  const element = parent.appendChild(document.createElementNS("http://www.w3.org/2000/svg", tag));
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function addSuitIcon(parent, deck, suit) {
  const icon = addSvg(parent, "svg", { class: "suit", viewBox: "0 0 100 100", fill: "currentColor" });
  addSvg(icon, "path", { d: deck.suits[suit] });
}

/** Print the card `name` on the empty element `face`. */
function printFace(face, deck, [rank, suit]) {
  const art = addSvg(face, "svg", { class: "art", viewBox: "0 0 100 140", fill: "currentColor" });
  const addPip = ([x, y, size], attributes, upsideDown = false) => {
    const transform = `translate(${x} ${y}) scale(${(upsideDown ? -size : size) / 100}) translate(-50 -50)`;
    addSvg(art, "path", { d: deck.suits[suit], transform, ...attributes });
  };
  if (deck.courts[rank]) {
    for (const [colour, d] of deck.courts[rank]) addSvg(art, "path", { d, fill: deck.colours[colour] ?? "currentColor" });
    addPip(deck.emblem, { fill: deck.colours.paper });
  } else {
    for (const pip of deck.pips[rank]) addPip(pip, { class: "pip" }, pip[1] > 90);
    addPip(deck.pips.A[0], { class: "lone-pip" });
  }
  const index = addElement(face, "div", "index");
  addElement(index, "span", "rank", rank === "T" ? "10" : rank);
  addSuitIcon(index, deck, suit);
  face.style.color = `var(--ink-${suit})`;
}

// Positions

/** The position of a record. */
function startPosition({ columns, stock, foundations }) {
  let id = 0;
  const card = (text, up) => ({ id: id++, name: text === "??" ? null : text.toUpperCase(), up });
  return {
    columns: columns.map((column) => column.map((text) => card(text, text !== text.toLowerCase()))),
    stock: stock.map((text) => card(text, false)),
    foundations: foundations.map((suit) => [..."KQJT98765432A"].map((rank) => card(rank + suit, true))),
  };
}

/** A position being changed. Piles are replaced, never edited, so that positions share the piles that they can. */
class Dealer {
  constructor({ columns, stock, foundations }) {
    Object.assign(this, { columns: [...columns], stock, foundations });
  }

  position() {
    return { columns: [...this.columns], stock: this.stock, foundations: this.foundations };
  }

  take(column, count) {
    const cards = this.columns[column];
    this.columns[column] = cards.slice(0, -count);
    return cards.slice(-count);
  }

  give(column, cards, up = true) {
    this.columns[column] = [...this.columns[column], ...cards.map((card) => ({ ...card, up }))];
    return cards;
  }

  /** Play a step. Returns the cards moved, and the position between the move and what followed from it. */
  forward({ move, lifted, revealed }) {
    let moved;
    if (move === "deal") {
      moved = this.stock.slice(0, 10).flatMap((card, column) => this.give(column, [card]));
      this.stock = this.stock.slice(10);
    } else {
      moved = this.give(move[1], this.take(move[0], move[2]));
    }
    const midway = this.position();
    for (const column of lifted) this.foundations = [...this.foundations, this.take(column, 13)];
    for (const column of revealed) this.give(column, this.take(column, 1));
    return { moved, midway };
  }

  /** Take a step back, and return the same as `forward`. */
  backward({ move, lifted, revealed }) {
    for (const column of revealed) this.give(column, this.take(column, 1), false);
    for (const column of [...lifted].reverse()) {
      this.give(column, this.foundations.at(-1));
      this.foundations = this.foundations.slice(0, -1);
    }
    const midway = this.position();
    if (move !== "deal") return { moved: this.give(move[0], this.take(move[1], move[2])), midway };
    const moved = midway.columns.map((_, column) => ({ ...this.take(column, 1)[0], up: false }));
    this.stock = [...moved, ...this.stock];
    return { moved, midway };
  }
}

// The table

class CardTable {
  #root;
  #deck;
  #cloth;
  #slots;
  #legend;
  #cards = new Map(); // id -> { element, face, name, pile }
  #position = { columns: Array.from({ length: 10 }, () => []), stock: [], foundations: [] };
  #places = []; // of the latest layout
  #open = false;
  #options;

  /**
   * Fill `root`, which must get its size from the page and not from its content.
   * `rows` is the least height of the table, in column widths: more makes smaller cards and longer columns.
   * `narrowest` is the column width, in pixels, below which a lack of height no longer shrinks the cards.
   * `finger` is how many pixels to show of each face-up card while there is room, if that is more than its index.
   * `onShow` is called after each layout with the piles' boxes and the position, for a page to lay controls over.
   */
  constructor(root, deck, { rows = 5.6, narrowest = 34, finger = 0, onShow = () => {} } = {}) {
    this.#options = { rows, narrowest, finger, onShow };
    this.#root = root;
    this.#deck = deck;
    root.classList.add("card-table");
    for (const [name, colour] of Object.entries(deck.colours)) root.style.setProperty(`--${name}`, colour);
    this.#cloth = addElement(root, "div", "cloth");
    const addSlot = (kind) => {
      const slot = addElement(this.#cloth, "div", `slot ${kind}`);
      slot.setAttribute("role", "img");
      return slot;
    };
    this.#slots = {
      stock: addSlot("stock"),
      foundations: Array.from({ length: 8 }, () => addSlot("foundation")),
      columns: Array.from({ length: 10 }, () => addSlot("column")),
    };
    this.#slots.columns.forEach((slot, column) => addElement(slot, "span", "number", column));
    this.#legend = addElement(this.#cloth, "div", "legend", "Stock: the lowest row is dealt next");
    this.setFourColour(false);
    new ResizeObserver(() => this.show(this.#position)).observe(root);
  }

  setFourColour(on) {
    const inks = on ? this.#deck.fourInks : this.#deck.inks;
    for (const [suit, ink] of Object.entries(inks)) this.#root.style.setProperty(`--ink-${suit}`, ink);
  }

  /** Print the face-down cards whose names are known, and spread the stock over the columns that it will go to. */
  setOpen(on, glide = 0) {
    this.#open = on;
    this.show(this.#position, glide);
  }

  /** The element of the card with this id, for a page to drag or decorate. The next `show` puts it back. */
  element(id) {
    return this.#cards.get(id)?.element;
  }

  /** Outline the cards with these ids, and no others. */
  highlight(ids) {
    for (const [id, { element }] of this.#cards) element.classList.toggle("marked", ids.includes(id));
  }

  /**
   * Scroll the least that shows the cards with these ids. Where they do not all fit, the earlier ids win.
   * Returns the box of the cloth that will be in view.
   */
  scrollTo(ids, glide = 0) {
    const { clientWidth, clientHeight, scrollTop } = this.#root;
    const tops = new Map(this.#places.map(({ card, y }) => [card.id, y]));
    const reach = Math.min(2 * parseFloat(this.#root.style.getPropertyValue("--full-index")), clientHeight - MARGIN);
    let [from, to] = [Infinity, -Infinity];
    for (const y of ids.map((id) => tops.get(id)).filter(Number.isFinite)) {
      const [above, below] = [Math.min(from, y - MARGIN), Math.max(to, y + reach)];
      if (below - above <= clientHeight) [from, to] = [above, below];
    }
    const smooth = glide >= SMOOTH_MS && !matchMedia("(prefers-reduced-motion: reduce)").matches;
    const lowest = this.#cloth.offsetHeight - clientHeight;
    const top = Math.max(0, Math.min(from, Math.max(scrollTop, to - clientHeight), lowest));
    this.#root.scrollTo({ top, behavior: smooth ? "smooth" : "instant" });
    return { x: 0, y: top, width: clientWidth, height: clientHeight };
  }

  /** Show `position`. A card takes `glide` milliseconds to its new place; a deal or a run takes twice that in all. */
  show(position, glide = 0) {
    this.#position = position;
    if (matchMedia("(prefers-reduced-motion: reduce)").matches) glide = 0;
    for (const slot of Object.values(this.#slots).flat()) slot.style.transitionDuration = `${glide}ms`;
    const { places, boxes } = this.#layOut(position);
    this.#places = places;

    // Cards that go to or from the stock or a foundation leave one after another; a move stays in one piece.
    const travelling = places.filter(({ card, pile }) => (this.#cards.get(card.id)?.pile ?? pile) !== pile);
    const isColumn = (pile) => pile.startsWith("column");
    const oneByOne = travelling.filter(({ card, pile }) => !isColumn(pile) || !isColumn(this.#cards.get(card.id).pile));
    for (const place of places) {
      const delay = oneByOne.includes(place) ? (glide * oneByOne.indexOf(place)) / oneByOne.length : 0;
      const element = this.#put(place, glide, delay);
      if (glide && travelling.includes(place)) {
        element.animate({ zIndex: [FLYING + place.z, FLYING + place.z] }, glide + delay);
      }
    }
    const present = new Set(places.map(({ card }) => card.id));
    for (const [id, { element }] of this.#cards) {
      if (present.has(id)) continue;
      element.remove();
      this.#cards.delete(id);
    }
    this.#describe(position);
    this.#options.onShow(boxes, position);
  }

  #isPrinted(card) {
    return card.name !== null && (card.up || this.#open);
  }

  /** Size the table, move its slots, and return a place for every card, as #put takes it, and the piles' boxes. */
  #layOut({ columns, stock, foundations }) {
    const { clientWidth, clientHeight } = this.#root;
    const pitch = Math.min(clientWidth / 10.15, Math.max(clientHeight / this.#options.rows, this.#options.narrowest));
    const width = Math.max(1, Math.round(pitch * 0.91));
    const height = Math.round(width * CARD_SHAPE);
    const index = Math.max(14, Math.round(width * 0.3));
    const left = (column) => Math.round((clientWidth - width) / 2 + (column - 4.5) * pitch);
    const tray = width < 44 ? 0.85 : TRAY_SCALE;
    const trayTop = 4;
    const spread = this.#open && stock.length > 0 && stock.every(({ name }) => name !== null);
    const stockStrip = Math.max(13, Math.round(index * 0.72));
    const trayBottom = trayTop + Math.round(height * tray);
    const stockBottom = trayBottom + (spread ? 6 + Math.ceil(stock.length / 10) * (stockStrip + 1) : 0);
    const top = stockBottom + 19;

    this.#root.style.setProperty("--card-width", `${width}px`);
    this.#root.style.setProperty("--card-height", `${height}px`);
    this.#root.style.setProperty("--full-index", `${index}px`);
    this.#root.classList.toggle("small", width < 44);

    const places = [];
    const stockLeft = (deal) => left(0) + Math.round(deal * width * tray * 0.32);
    const deals = Math.ceil(stock.length / 10);
    placeAt(this.#slots.stock, stockLeft(0), trayTop, tray);
    placeAt(this.#legend, stockLeft(0), trayBottom, 1);
    this.#slots.stock.style.opacity = spread ? 0 : 1;
    this.#legend.hidden = !spread;
    stock.forEach((card, k) => {
      const deal = Math.floor(k / 10);
      const where = spread
        ? { x: left(k % 10), y: stockBottom - (deal + 1) * (stockStrip + 1), strip: stockStrip, cropped: true }
        : { x: stockLeft(deals - 1 - deal), y: trayTop, scale: tray, buried: k % 10 > 0 };
      places.push({ card, pile: "stock", z: stock.length - k, ...where });
    });
    this.#slots.foundations.forEach((slot, k) => {
      const x = Math.round(left(9) + width - width * tray - (7 - k) * pitch * tray);
      placeAt(slot, x, trayTop, tray);
      // A run lifts from its ace, which leaves the king on top.
      [...(foundations[k] ?? [])].reverse().forEach((card, z, run) => {
        places.push({ card, pile: `foundation ${k}`, x, y: trayTop, z, scale: tray, buried: z < run.length - 1 });
      });
    });
    const stockWidth = stockLeft(Math.max(deals - 1, 0)) - stockLeft(0) + width * tray;
    const boxes = {
      card: { width, height },
      stock: { x: stockLeft(0), y: trayTop, width: stockWidth, height: height * tray },
      columns: columns.map((_, column) => ({ x: left(column), y: top, tops: [] })), // `tops` has each card's y
    };
    let bottom = 0;
    columns.forEach((cards, column) => {
      placeAt(this.#slots.columns[column], left(column), top, 1);
      const steps = this.#fan(cards.slice(0, -1), clientHeight - top - height - 6, index);
      let y = top;
      cards.forEach((card, z) => {
        const strip = this.#isPrinted(card) && steps[z] < index ? steps[z] : undefined;
        places.push({ card, pile: `column ${column}`, x: left(column), y, z, strip });
        boxes.columns[column].tops.push(y);
        y += steps[z] ?? 0;
      });
      // The top card may run off the table's edge: scrolling starts only when its index would.
      if (y + index * 1.2 > clientHeight) bottom = Math.max(bottom, y + height + 4);
    });
    this.#cloth.style.height = `${bottom}px`;
    // What must stay readable under anything that a page lays over the table: ranks, suits and the columns' numbers.
    const printed = places.filter(({ card, buried }) => this.#isPrinted(card) && !buried);
    boxes.print = [
      ...printed.map(({ x, y, scale = 1, strip = index }) => ({ x, y, width: width * scale, height: 1.06 * strip * scale })),
      ...boxes.columns.map(({ x }) => ({ x: x + width / 2 - 4, y: top - 14, width: 8, height: 12 })),
    ];
    return { places, boxes };
  }

  /** How many pixels show of each covered card of a column, to fit `room` if they can. Backs give way first. */
  #fan(covered, room, index) {
    const faces = covered.filter((card) => this.#isPrinted(card)).length;
    const backs = covered.length - faces;
    const fit = (pixels, count, least, most) => Math.floor(Math.max(least, Math.min(most, pixels / (count || 1))));
    const loose = Math.max(index * 1.16, this.#options.finger);
    const back = fit(room - faces * loose, backs, index * 0.24, loose * 0.362);
    const face = fit(room - backs * back, faces, LEAST_INDEX, loose);
    return covered.map((card) => (this.#isPrinted(card) ? face : back));
  }

  /** `strip` is the height left for the index; a `cropped` card is that strip alone; a `buried` one is out of sight. */
  #put({ card, pile, x, y, z, scale = 1, strip, cropped = false, buried = false }, glide, delay) {
    if (!this.#cards.has(card.id)) {
      const element = addElement(this.#cloth, "div", "card");
      element.setAttribute("aria-hidden", "true");
      element.dataset.id = card.id;
      addElement(element, "div", "back");
      this.#cards.set(card.id, { element, face: addElement(element, "div", "face"), name: null });
    }
    const known = this.#cards.get(card.id);
    const { element, face } = known;
    const printed = this.#isPrinted(card);
    if (printed && known.name !== card.name) {
      face.replaceChildren();
      printFace(face, this.#deck, card.name);
      known.name = card.name;
    }
    known.pile = pile;
    const [wasAt, wasPrinted] = [element.style.transform, element.classList.contains("printed")];
    element.classList.toggle("printed", printed);
    element.classList.toggle("down", !card.up && this.#open);
    element.classList.toggle("cropped", cropped);
    element.classList.toggle("buried", buried);
    element.style.zIndex = z + 1;
    element.style.setProperty("--index", strip ? `${strip}px` : "");
    placeAt(element, x, y, scale);
    // Only on cards that change: a new value makes the browser restyle all that is printed on the card.
    if (element.style.transform !== wasAt || printed !== wasPrinted) {
      element.style.setProperty("--glide", `${glide}ms`);
      element.style.setProperty("--delay", `${delay}ms`);
    }
    return element;
  }

  /** The slots speak for the cards, so that a screen reader hears the table pile by pile. */
  #describe({ columns, stock, foundations }) {
    const words = (cards) => {
      const printed = cards.filter((card) => this.#isPrinted(card));
      const names = printed.map(({ name, up }) => cardWords(name) + (up ? "" : " face down"));
      if (printed.length < cards.length) names.unshift(`${cards.length - printed.length} face down`);
      return names.join(", ") || "empty";
    };
    const label = (slot, text) => slot.setAttribute("aria-label", text);
    label(this.#slots.stock, `Stock: ${words(stock)}`);
    this.#slots.columns.forEach((slot, k) => label(slot, `Column ${k}: ${words(columns[k])}`));
    this.#slots.foundations.forEach((slot, k) => {
      label(slot, `Foundation ${k}: ${SUIT_WORDS[foundations[k]?.[0].name[1]] ?? "empty"}`);
    });
  }
}

function placeAt(element, x, y, scale) {
  element.style.transform = `translate(${x}px, ${y}px) scale(${scale})`;
}
