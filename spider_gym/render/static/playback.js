"use strict";
// Turns a playback's steps into positions for the card table. The steps say everything that happened: no rules here.

const SUIT_SIGNS = { S: "\u2660", H: "\u2665", D: "\u2666", C: "\u2663" };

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

/** A card, or a run by its two ends. */
function runWords(cards) {
  const sign = ({ name }) => (name ? name[0].replace("T", "10") + SUIT_SIGNS[name[1]] : "a card");
  return cards.length > 1 ? `${sign(cards[0])}\u2013${sign(cards.at(-1))}` : sign(cards[0]);
}

function stepWords({ move, lifted, undo }, moved) {
  const words = move === "deal" ? move : `${runWords(moved)} from ${move[0]} to ${move[1]}`;
  if (undo) return `undo ${words}`;
  return words + (lifted.length > 1 ? `, ${lifted.length} runs complete` : lifted.length ? ", run complete" : "");
}

/** One moment for the start and one after each step. `midway` is set where a step is worth showing in two parts. */
function momentsOf({ start, steps }) {
  const dealer = new Dealer(startPosition(start));
  const moments = [{ position: dealer.position(), score: start.score, words: "start", moved: [], runs: [] }];
  for (const sparse of steps) {
    const step = { lifted: [], revealed: [], undo: false, ...sparse };
    const before = dealer.foundations.length;
    const { moved, midway } = step.undo ? dealer.backward(step) : dealer.forward(step);
    moments.push({
      position: dealer.position(),
      midway: step.lifted.length ? midway : null,
      score: step.score,
      words: stepWords(step, moved),
      move: step.undo ? "undo" : step.move,
      moved: moved.map(({ id }) => id),
      marked: step.move !== "deal",
      deal: step.move === "deal" && !step.undo,
      runs: dealer.foundations.slice(before).map(([king]) => king.name[1]),
    });
  }
  return moments;
}
