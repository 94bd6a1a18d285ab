"use strict";
// One game in the player: its table, with the heading above and the annotations below.

class Seat {
  #root;
  #table;
  #arrows;
  #timer;
  #t = 0;
  #switches = {};
  #glide = 0; // of the layout in progress; 0 for one that a change of size causes

  constructor(parent, deck, playback) {
    this.annotations = playback.annotations;
    this.falls = playback.falls;
    this.moments = momentsOf(playback);
    this.#root = parent.appendChild(document.querySelector("#seat").content.firstElementChild.cloneNode(true));
    this.#root.setAttribute("aria-label", playback.title);
    this.#table = new CardTable(this.#part("table"), deck, { onShow: (boxes, position) => this.#onShow(boxes, position) });
    this.#arrows = addSvg(this.#part("cloth"), "svg", { class: "arrows", "aria-hidden": "true" });
    this.#part("title").textContent = this.#part("title").title = playback.title;
    this.#part("about").textContent = this.#part("about").title = playback.about;
    this.#part("ending").textContent = this.#part("ending").title = playback.ending;
    this.#part("ending").classList.toggle("lost", playback.ending.startsWith("lost"));
    const has = (...fields) => this.annotations.some((note) => fields.some((field) => field in note));
    this.#part("note").classList.toggle("used", has("value", "text"));
    this.#part("choices").classList.toggle("used", has("moves", "advice"));
    for (const unused of this.#root.querySelectorAll(".row:not(.used) > div")) unused.removeAttribute("tabindex");
  }

  #part(name) {
    return this.#root.querySelector(`.${name}`);
  }

  setSwitches(switches, glide) {
    this.#switches = switches;
    this.#table.setFourColour(switches.colours);
    this.#gliding(glide, () => this.#table.setOpen(switches.open, glide));
    this.#showAnnotations();
  }

  /** Show the game after `t` moves, or its end if it is shorter. Returns how many glides that takes. */
  show(t, glide) {
    const last = this.moments.length - 1;
    t = Math.min(t, last);
    if (t === this.#t && glide) return 0;
    const { position, moved, marked, score, words } = this.moments[t];
    const crossed = Math.abs(t - this.#t) === 1 ? this.moments[Math.max(t, this.#t)] : {};
    const midway = glide && crossed.midway;
    const first = crossed.deal ? 2 : 1;
    const wait = glide * (t < this.#t ? 2 : first);
    const won = position.foundations.length === 8;
    this.#t = t;

    clearTimeout(this.#timer);
    const lay = (shown, outlined) => {
      this.#gliding(glide, () => this.#table.show(shown, glide));
      this.#table.highlight(outlined);
    };
    const settle = () => lay(position, marked && !won ? moved : []);
    if (midway) {
      lay(midway, []);
      this.#timer = setTimeout(settle, wait);
    } else {
      settle();
    }
    this.#part("score").textContent = score;
    this.#part("runs").textContent = `${position.foundations.length}/8`;
    this.#part("words").textContent = t ? `${t}. ${words}` : words;
    this.#root.classList.toggle("over", t === last);
    this.#root.classList.toggle("cleared", won);
    this.#showAnnotations();
    return first + (midway ? 2 : 0);
  }

  #gliding(glide, layOut) {
    this.#glide = glide;
    layOut();
    this.#glide = 0;
  }

  #choices() {
    const annotation = this.annotations.find(({ t }) => t === this.#t);
    return choicesOf(annotation, this.#switches, this.moments[this.#t + 1]?.move);
  }

  /** After each layout: draw the arrows, and bring into view the cards just moved and then the arrows' ends. */
  #onShow(boxes, position) {
    const moment = this.moments[this.#t];
    const choices = position === moment.position ? this.#choices() : [];
    drawChoices(this.#arrows, choices, boxes);
    // The arrows belong to the cards' new places, so they wait for the cards.
    if (this.#glide) this.#arrows.animate({ opacity: [0, 0, 1] }, 1.2 * this.#glide);
    const ends = choices.filter(isDrawn).flatMap((choice) => endsOf(choice, position));
    this.#table.scrollTo([...moment.moved, ...ends], this.#glide);
  }

  /** The latest value and the latest remark, each dimmed and dated if it belongs to an earlier move. */
  #showAnnotations() {
    const t = this.#t;
    const fill = (field, words) => {
      const annotation = this.annotations.findLast((note) => note.t <= t && field in note);
      const stale = annotation !== undefined && annotation.t < t;
      const date = stale ? ` (move ${annotation.t})` : "";
      this.#part(field).textContent = annotation ? words(annotation[field]) + date : "";
      this.#part(field).classList.toggle("stale", stale);
    };
    const round = (value) => (Math.abs(value) < 100 ? Number(value.toPrecision(3)) : Math.round(value));
    fill("value", (value) => `value ${round(value)}`);
    fill("text", (text) => text);
    const fall = this.falls.find((fall) => fall.t === t);
    this.#part("drop").textContent = fall ? `next falls to ${round(fall.after)}` : "";
    listChoices(this.#part("choices").firstElementChild, this.#choices(), this.moments[t].position);
  }
}
