"use strict";
// The replay player: one or two games, each on its own card table, under one set of controls.

const MOVE_MS = 520; // from one move to the next, at 1x
const GLIDE_MS = 300;

/** One game: its table, with the heading above and the annotations below. */
class Seat {
  #root;
  #timer;
  #t = 0;

  constructor(parent, deck, playback, annotated) {
    this.annotations = playback.annotations;
    this.moments = momentsOf(playback);
    this.#root = parent.appendChild(document.querySelector("#seat").content.firstElementChild.cloneNode(true));
    this.#root.setAttribute("aria-label", playback.title);
    this.table = new CardTable(this.#part("table"), deck);
    this.#part("title").textContent = this.#part("title").title = playback.title;
    this.#part("about").textContent = playback.about;
    this.#part("ending").textContent = playback.ending ?? "";
    this.#part("note").hidden = !annotated;
  }

  #part(name) {
    return this.#root.querySelector(`.${name}`);
  }

  /** Show the game after `t` moves, or its end if it is shorter. Returns how many glides that takes. */
  show(t, glide) {
    const last = this.moments.length - 1;
    t = Math.min(t, last);
    if (t === this.#t && glide) return 0;
    const { position, moved, score, words } = this.moments[t];
    const crossed = Math.abs(t - this.#t) === 1 ? this.moments[Math.max(t, this.#t)] : {};
    const midway = glide && crossed.midway;
    const first = crossed.deal ? 2 : 1;
    const wait = glide * (t < this.#t ? 2 : first);
    this.#t = t;

    clearTimeout(this.#timer);
    const settle = () => {
      this.table.show(position, glide);
      this.table.highlight(position.foundations.length === 8 ? [] : moved);
    };
    if (midway) {
      this.table.show(midway, glide);
      this.table.highlight([]);
      this.#timer = setTimeout(settle, wait);
    } else {
      settle();
    }
    this.#part("score").textContent = score;
    this.#part("runs").textContent = `${position.foundations.length}/8`;
    this.#part("words").textContent = t ? `${t}. ${words}` : words;
    this.#root.classList.toggle("over", t === last);
    this.#root.classList.toggle("cleared", position.foundations.length === 8);
    this.#showAnnotations(t);
    return first + (midway ? 2 : 0);
  }

  /** The latest value and the latest remark, each dimmed and dated if it belongs to an earlier move. */
  #showAnnotations(t) {
    const fill = (name, annotation, words) => {
      const stale = annotation !== undefined && annotation.t < t;
      const date = stale ? ` (move ${annotation.t})` : "";
      this.#part(name).textContent = annotation ? words(annotation) + date : "";
      this.#part(name).classList.toggle("stale", stale);
    };
    const latest = (field) => this.annotations.findLast((note) => note.t <= t && note[field] !== null);
    const round = (value) => (Math.abs(value) < 100 ? Number(value.toPrecision(3)) : Math.round(value));
    fill("value", latest("value"), ({ value }) => `value ${round(value)}`);
    fill("text", latest("text"), ({ text }) => text);
  }
}

class Player {
  #seats;
  #length;
  #t = 0;
  #timer = null; // set while playing
  #calm = matchMedia("(prefers-reduced-motion: reduce)");
  #ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((element) => [element.id, element]));

  constructor({ deck, playbacks, fourColour }) {
    const ui = this.#ui;
    const annotated = playbacks.some(({ annotations }) => annotations.length);
    const range = valueRange(playbacks);
    this.#seats = playbacks.map((playback) => new Seat(ui.seats, deck, playback, annotated));
    this.#length = ui.scrub.max = Math.max(...playbacks.map(({ steps }) => steps.length));
    for (const seat of this.#seats) addLane(ui.lanes, deck, seat, this.#length, range);
    ui.count.style.minWidth = `${2 * String(this.#length).length + 2}ch`;
    ui.colours.checked = fourColour;

    ui.start.onclick = () => this.#seek(0);
    ui.back.onclick = () => this.#seek(this.#t - 1);
    ui.play.onclick = () => (this.#timer === null ? this.#play() : this.#pause());
    ui.forward.onclick = () => this.#seek(this.#t + 1);
    ui.end.onclick = () => this.#seek(this.#length);
    ui.scrub.oninput = () => this.#seek(ui.scrub.valueAsNumber, 0);
    ui.open.onchange = ui.colours.onchange = () => this.#applySwitches(this.#glide());
    document.addEventListener("keydown", (event) => this.#onKey(event));

    this.#applySwitches(0);
    this.#seek(0, 0);
    ui.player.hidden = false;
  }

  #applySwitches(glide) {
    for (const { table } of this.#seats) {
      table.setFourColour(this.#ui.colours.checked);
      table.setOpen(this.#ui.open.checked, glide);
    }
  }

  #glide() {
    return this.#calm.matches ? 0 : GLIDE_MS / Math.max(this.#ui.speed.value, 0.75);
  }

  #show(t, glide) {
    const ui = this.#ui;
    this.#t = ui.scrub.value = Math.max(0, Math.min(t, this.#length));
    ui.count.textContent = `${this.#t} / ${this.#length}`;
    ui.scrub.setAttribute("aria-valuetext", `move ${this.#t} of ${this.#length}`);
    ui.lanes.style.setProperty("--played", `${(100 * this.#t) / (this.#length || 1)}%`);
    return Math.max(...this.#seats.map((seat) => seat.show(this.#t, glide)));
  }

  #seek(t, glide = this.#glide()) {
    this.#pause();
    this.#show(t, glide);
  }

  #play() {
    const advance = () => {
      const glides = this.#show(this.#t + 1, this.#glide());
      const wait = MOVE_MS / this.#ui.speed.value + (glides - 1) * this.#glide();
      if (this.#t < this.#length) this.#timer = setTimeout(advance, wait);
      else this.#pause();
    };
    const again = this.#t === this.#length;
    if (again) this.#show(0, 0);
    this.#setPlaying(true);
    this.#timer = setTimeout(advance, again ? MOVE_MS : 0);
  }

  #pause() {
    clearTimeout(this.#timer);
    this.#timer = null;
    this.#setPlaying(false);
  }

  #setPlaying(playing) {
    this.#ui.player.classList.toggle("playing", playing);
    this.#ui.play.setAttribute("aria-label", playing ? "Pause" : "Play");
    // A screen reader hears each step that is taken by hand, and is spared the rest.
    for (const words of document.querySelectorAll(".words")) words.setAttribute("aria-live", playing ? "off" : "polite");
  }

  /** The nearest move in `direction` with a deal, a run or a remark, or else that end of the timeline. */
  #nextMark(direction) {
    const remarks = new Set(this.#seats.flatMap((seat) => seat.annotations.filter(({ text }) => text).map(({ t }) => t)));
    const marked = (t) => remarks.has(t) || this.#seats.some(({ moments }) => moments[t]?.deal || moments[t]?.runs.length);
    let t = this.#t + direction;
    while (t > 0 && t < this.#length && !marked(t)) t += direction;
    return t;
  }

  #onKey(event) {
    const ui = this.#ui;
    const step = (direction) => this.#seek(event.shiftKey ? this.#nextMark(direction) : this.#t + direction);
    const changeSpeed = (by) => {
      ui.speed.selectedIndex = Math.max(0, Math.min(ui.speed.selectedIndex + by, ui.speed.length - 1));
    };
    const action = {
      " ": () => ui.play.click(),
      k: () => ui.play.click(),
      arrowleft: () => step(-1),
      arrowright: () => step(1),
      home: () => ui.start.click(),
      end: () => ui.end.click(),
      "+": () => changeSpeed(1),
      "=": () => changeSpeed(1),
      "-": () => changeSpeed(-1),
      h: () => ui.open.click(),
      c: () => ui.colours.click(),
    }[event.key.toLowerCase()];
    const belongsToControl = event.key === " " && event.target.matches("button, select, [type=checkbox]");
    if (!action || belongsToControl || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  }
}

new Player(JSON.parse(document.querySelector("#data").textContent));
