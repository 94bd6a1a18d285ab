"use strict";
// What a card looks like. `deck` is the content of deck.json, and a name is a rank and a suit: "QH", "TS".

const RANK_WORDS = { A: "ace", T: "10", J: "jack", Q: "queen", K: "king" };
const SUIT_WORDS = { S: "spades", H: "hearts", D: "diamonds", C: "clubs" };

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
