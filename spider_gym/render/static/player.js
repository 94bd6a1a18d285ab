"use strict";
// The replay player: one or two games, each on its own card table, under one set of controls.

const MOVE_MS = 520; // from one move to the next, at 1x
const GLIDE_MS = 300;

class Player {
  #seats;
  #length;
  #t = 0;
  #timer = null; // set while playing
  #clicked = false; // whether the pointer, and not Tab, chose the control that has the focus
  #notebook = null; // a port to notebook.js, inside a running Jupyter notebook
  #calm = matchMedia("(prefers-reduced-motion: reduce)");
  #ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((element) => [element.id, element]));

  constructor({ deck, playbacks, switches }) {
    const ui = this.#ui;
    const has = (field) => playbacks.some(({ annotations }) => annotations.some((note) => field in note));
    const range = valueRange(playbacks);
    this.#seats = playbacks.map((playback) => new Seat(ui.seats, deck, playback));
    this.#length = ui.scrub.max = Math.max(...playbacks.map(({ steps }) => steps.length));
    for (const seat of this.#seats) addLane(ui.lanes, deck, seat, this.#length, range);
    ui.count.style.minWidth = `${2 * String(this.#length).length + 2}ch`;
    for (const [name, on] of Object.entries(switches)) ui[name].checked = on;
    ui.likely.parentElement.hidden = ui.likely.disabled = !has("moves");
    ui.advice.parentElement.hidden = ui.advice.disabled = !has("advice");
    ui.fall.hidden = ui.fall.disabled = !playbacks.some(({ falls }) => falls.length);

    ui.start.onclick = () => this.#seek(0);
    ui.back.onclick = () => this.#seek(this.#t - 1);
    ui.play.onclick = () => (this.#timer === null ? this.#play() : this.#pause());
    ui.forward.onclick = () => this.#seek(this.#t + 1);
    ui.end.onclick = () => this.#seek(this.#length);
    ui.scrub.oninput = () => this.#seek(ui.scrub.valueAsNumber, 0);
    ui.fall.onclick = () => this.#seek(this.#nextFall());
    for (const name of ["open", "colours", "likely", "advice"]) ui[name].onchange = () => this.#applySwitches(this.#glide());
    document.addEventListener("pointerdown", () => (this.#clicked = true));
    document.addEventListener("keyup", ({ key }) => key === "Tab" && (this.#clicked = false)); // also from outside the iframe
    addEventListener("message", ({ source, ports }) => source === parent && (this.#notebook ??= ports[0] ?? null));
    document.addEventListener("keydown", (event) => this.#onKey(event));

    this.#applySwitches(0);
    this.#seek(0, 0);
    ui.player.hidden = false;
  }

  #applySwitches(glide) {
    const { open, colours, likely, advice } = this.#ui;
    const switches = { open: open.checked, colours: colours.checked, likely: likely.checked, advice: advice.checked };
    for (const seat of this.#seats) seat.setSwitches(switches, glide);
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

  /** The nearest move in `direction` with a deal, a run, a remark or a fall, or else that end of the timeline. */
  #nextMark(direction) {
    const notes = this.#seats.flatMap(({ annotations, falls }) => [...annotations.filter(({ text }) => text), ...falls]);
    const noted = new Set(notes.map(({ t }) => t));
    const marked = (t) => noted.has(t) || this.#seats.some(({ moments }) => moments[t]?.deal || moments[t]?.runs.length);
    let t = this.#t + direction;
    while (t > 0 && t < this.#length && !marked(t)) t += direction;
    return t;
  }

  /** The move before the largest fall in value; from one fall, the move before the next largest. */
  #nextFall() {
    const falls = this.#seats.flatMap(({ falls }) => falls).sort((a, b) => a.after - a.before - (b.after - b.before));
    const times = [...new Set(falls.map(({ t }) => t))];
    return times[(times.indexOf(this.#t) + 1) % times.length];
  }

  /** Keys that are pressed in an iframe never reach the page around it, so those of a notebook are passed on. */
  #passToNotebook(event) {
    const { key, ctrlKey, metaKey, shiftKey, altKey } = event;
    const save = key.toLowerCase() === "s" && (ctrlKey || metaKey) && !altKey;
    if (!this.#notebook || !(save || key === "Escape")) return;
    event.preventDefault();
    this.#notebook.postMessage({ save, ctrlKey, metaKey, shiftKey });
  }

  #onKey(event) {
    const ui = this.#ui;
    if (event.key === "Escape" && event.target.matches(".row > *")) event.target.blur();
    else this.#passToNotebook(event);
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
      l: () => ui.likely.click(),
      p: () => ui.advice.click(),
      f: () => ui.fall.click(),
    }[event.key.toLowerCase()];
    const onControl = event.key === " " && event.target.matches("button, select, [type=checkbox]");
    if (!action || (onControl && !this.#clicked) || event.ctrlKey || event.metaKey || event.altKey) return;
    if (onControl) event.target.blur(); // Firefox would still press the control when the key comes up.
    event.preventDefault();
    action();
  }
}

new Player(JSON.parse(document.querySelector("#data").textContent));
