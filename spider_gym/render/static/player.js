"use strict";
// The replay player: one or two games, each on its own card table, under one set of controls. It needs table.js.
// A playback's steps say everything that happened, so there are no rules here.

const MOVE_MS = 520; // from one move to the next, at 1x
const GLIDE_MS = 300;
const LEAST_DRAWN = 0.01; // a less likely move is listed, and gets no arrow
const LABEL_HEIGHT = 16;

// Moments: a game after each of its moves

const runWords = (cards) => runSigns(cards.map(({ name }) => name));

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

// Choices: a policy's likeliest moves and the planner's advice, as words and as arrows on the table.
// A choice is { kind, move, label, weight, played }, where `kind` is "likely" or "advice".

/** An annotation's choices that are switched on. `played` is the move that the game went on with. */
function choicesOf({ moves = [], advice } = {}, switches, played) {
  const label = (probability) => (probability === 1 && moves.length === 1 ? "100%" : percent(probability));
  const choices = switches.likely ? moves.map(([move, weight]) => ({ kind: "likely", move, label: label(weight), weight })) : [];
  // Second in the list, where a narrow row still shows it beside the likeliest move.
  if (switches.advice && advice) choices.splice(1, 0, { kind: "advice", move: advice, label: "planner", weight: 0.25 });
  return choices.map((choice) => ({ ...choice, played: String(choice.move) === String(played) }));
}

const isDrawn = ({ move, weight }) => move !== "undo" && weight >= LEAST_DRAWN;

/** The ids of the cards at the two ends of a choice's arrow. */
function endsOf({ move }, { columns, stock }) {
  const cards = move === "deal" ? [stock[0]] : [columns[move[0]].at(-move[2]), columns[move[1]].at(-1)];
  return cards.filter(Boolean).map(({ id }) => id);
}

/** `policy` names the policy, if it is not the agent that played. */
function listChoices(parent, choices, { columns }, policy) {
  parent.replaceChildren();
  if (policy && choices[0]?.kind === "likely") addElement(addElement(parent, "span", "likely"), "b", "", `${policy}:`);
  for (const { kind, move, label, played } of choices) {
    const item = addElement(parent, "span", kind);
    const words = Array.isArray(move) ? `${runWords(columns[move[0]].slice(-move[2]))} ${move[0]}\u2192${move[1]}` : move;
    addElement(item, "b", "", label);
    item.append(` ${words}${played ? " (played)" : ""}`.replaceAll(" ", "\u00a0"));
    parent.append(" ");
  }
}

/** An arrow's start, control point and end. `lane` from 0 to 1 keeps the planner's arrow off the policy's. */
function arrowPoints(move, lane, { columns, card, stock }) {
  if (move === "deal") {
    const [x, y] = [stock.x + stock.width / 2, stock.y + stock.height * lane];
    return [0, 0.5, 1].map((part) => [x + part * (stock.width / 2 + Math.max(1.5 * card.width, 80)), y]);
  }
  const [from, to] = [columns[move[0]], columns[move[1]]];
  const [top, next] = from.tops.slice(-move[2]);
  const start = [from.x + card.width * lane, next === undefined ? top + card.height * lane : (top + next) / 2];
  const end = [to.x + card.width * lane, to.tops.length ? to.tops.at(-1) + card.height * (0.55 + lane / 2) : to.y + card.height * lane];
  const sag = card.height * lane + 0.12 * Math.abs(end[0] - start[0]);
  return [start, [(start[0] + end[0]) / 2, Math.max(start[1], end[1]) + sag], end];
}

const overlap = (a, b) => a.x < b.x + b.width && b.x < a.x + a.width && a.y < b.y + b.height && b.y < a.y + a.height;

/** A box in `view` that covers none of `taken`: on one of `anchors`, or else as little below or above one as can be. */
function placeLabel(width, anchors, taken, view) {
  const clamp = (value, low, room) => Math.max(low + 1, Math.min(value, low + room - 1));
  for (let distance = 0; distance < view.height; distance += 4) {
    for (const shift of [distance, -distance]) {
      for (const anchor of anchors) {
        const x = clamp(anchor[0] - width / 2, view.x, view.width - width);
        const y = clamp(anchor[1] + shift - LABEL_HEIGHT / 2, view.y, view.height - LABEL_HEIGHT);
        const box = { x, y, width, height: LABEL_HEIGHT, anchor };
        if (!taken.some((other) => overlap(box, other))) return box;
      }
    }
  }
  return null;
}

/** Fill `svg`, which covers the table's cloth, with a labelled arrow for each choice. `view` is the part in sight. */
function drawChoices(svg, choices, boxes, view) {
  svg.replaceChildren();
  const [arrows, labels] = [addSvg(svg, "g", {}), addSvg(svg, "g", {})];
  const taken = [...boxes.print];
  for (const { kind, move, label, weight } of choices.filter(isDrawn)) {
    const [start, control, end] = arrowPoints(move, kind === "advice" ? 0.66 : 0.4, boxes);
    control[1] = Math.min(control[1], Math.max(view.y + view.height, start[1], end[1]));
    const along = (k) => start.map((from, axis) => (1 - k) ** 2 * from + 2 * k * (1 - k) * control[axis] + k ** 2 * end[axis]);

    const thickness = 1.5 + weight * Math.min(5, boxes.card.width / 10);
    const degrees = (Math.atan2(end[1] - control[1], end[0] - control[0]) * 180) / Math.PI;
    const arrow = addSvg(arrows, "g", { class: `arrow ${kind}` });
    addSvg(arrow, "path", { class: "shaft", d: `M${start}Q${control} ${end}`, "stroke-width": thickness });
    const transform = `translate(${end}) rotate(${degrees}) scale(${3 + thickness * 0.8})`;
    addSvg(arrow, "path", { class: "head", d: "M1.2 0L-1 1.1V-1.1z", transform });
    arrows.prepend(arrow); // the likeliest lies on top

    const box = placeLabel(10 + 7.5 * label.length, [0.5, 0.4, 0.6, 0.3, 0.7, 0.2, 0.8, 0.1].map(along), taken, view);
    if (!box) continue; // The row under the table still has it.
    taken.push(box);
    const { x, y, width, height, anchor } = box;
    const middle = [x + width / 2, y + height / 2];
    addSvg(arrow, "path", { class: "leader", d: `M${anchor}L${middle}` });
    const pill = addSvg(labels, "g", { class: kind });
    addSvg(pill, "rect", { x, y, width, height, rx: height / 2 });
    addSvg(pill, "text", { x: middle[0], y: middle[1] }).textContent = label;
  }
}

// The timeline: a lane for each game, with its deals and runs, its values and remarks, and the falls in value

/** The range that the value curves share: 0 to 1 if that holds them all, as it does for win probabilities. */
function valueRange(playbacks) {
  const values = playbacks.flatMap(({ annotations }) => annotations.map(({ value }) => value)).filter(Number.isFinite);
  const low = values.reduce((a, b) => Math.min(a, b), Infinity);
  const high = values.reduce((a, b) => Math.max(a, b), -Infinity);
  if (low >= 0 && high <= 1) return [0, 1];
  return low < high ? [low, high] : [low - 1, high + 1];
}

/** Append a lane to `parent`. `length` is the number of moves that the whole timeline spans. */
function addLane(parent, deck, { moments, annotations, falls }, length, [low, high]) {
  const lane = addElement(parent, "div", "lane");
  const across = (t) => (100 * t) / (length || 1);
  const valued = annotations.filter(({ value }) => value !== undefined);
  if (valued.length) {
    const curve = addSvg(lane, "svg", { class: "curve", viewBox: "0 0 100 100", preserveAspectRatio: "none" });
    const points = valued.map(({ t, value }) => `${across(t)},${94 - (88 * (value - low)) / (high - low)}`);
    const area = [`${across(valued[0].t)},100`, ...points, `${across(valued.at(-1).t)},100`];
    addSvg(curve, "polygon", { points: area.join(" ") });
    addSvg(curve, "polyline", { points: [points[0], ...points].join(" ") }); // twice, so that a lone value is a dot
  }
  const track = addElement(lane, "div", "track");
  track.style.setProperty("--end", `${length ? across(moments.length - 1) : 100}%`);
  const addMark = (kind, t) => {
    const mark = addElement(track, "div", `mark ${kind}`);
    mark.style.left = `${across(t)}%`;
    return mark;
  };
  for (const { t, text } of annotations) if (text) addMark("remark", t);
  moments.forEach(({ deal, runs }, t) => {
    if (deal) addMark("deal", t);
    for (const suit of runs) addSuitIcon(addMark("run", t), deck, suit);
  });
  for (const { t } of falls) addMark("fall", t);
}

// The player

/** One game: its table, with the heading above and the annotations below. */
class Seat {
  #root;
  #table;
  #arrows;
  #policy; // whose numbers the annotations hold, if not the agent's own
  #winProbabilities; // whether the values are known to be those
  #timer;
  #t = 0;
  #switches = {};
  #glide = 0; // of the layout in progress; 0 for one that a change of size causes

  constructor(parent, deck, playback, winProbabilities) {
    this.#policy = playback.explainedBy;
    this.#winProbabilities = winProbabilities;
    this.annotations = playback.annotations;
    this.falls = playback.falls;
    this.moments = momentsOf(playback);
    this.#root = parent.appendChild(document.querySelector("#seat").content.firstElementChild.cloneNode(true));
    this.#root.setAttribute("aria-label", playback.title);
    this.#table = new CardTable(this.#part("table"), deck, { onShow: (boxes, position) => this.#onShow(boxes, position) });
    this.#arrows = addSvg(this.#part("cloth"), "svg", { class: "arrows", "aria-hidden": "true" });
    this.#part("title").textContent = this.#part("title").title = playback.title;
    this.#part("about").textContent = playback.about;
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

  /** After each layout: bring into view the cards just moved and then the arrows' ends, and draw the arrows. */
  #onShow(boxes, position) {
    const moment = this.moments[this.#t];
    const choices = position === moment.position ? this.#choices() : [];
    const ends = choices.filter(isDrawn).flatMap((choice) => endsOf(choice, position));
    drawChoices(this.#arrows, choices, boxes, this.#table.scrollTo([...moment.moved, ...ends], this.#glide));
    // The arrows belong to the cards' new places, so they wait for the cards.
    if (this.#glide) this.#arrows.animate({ opacity: [0, 0, 1] }, 1.2 * this.#glide);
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
    const digits = (value) => (Math.abs(value) < 100 ? Number(value.toPrecision(3)) : Math.round(value));
    const [name, round] = this.#winProbabilities ? ["chance to win", percent] : ["value", digits];
    fill("value", (value) => `${this.#policy ? `${this.#policy}'s ` : ""}${name} ${round(value)}`);
    fill("text", (text) => text);
    const fall = this.falls.find((fall) => fall.t === t);
    this.#part("drop").textContent = fall ? `next falls to ${round(fall.after)}` : "";
    listChoices(this.#part("choices").firstElementChild, this.#choices(), this.moments[t].position, this.#policy);
  }
}

class Player {
  #seats;
  #length;
  #t = 0;
  #timer = null; // set while playing
  #clicked = false; // whether the pointer, and not Tab, chose the control that has the focus
  #notebook = null; // a port to notebook.js, inside a running Jupyter notebook
  #calm = matchMedia("(prefers-reduced-motion: reduce)");
  #ui = Object.fromEntries([...document.querySelectorAll("[id]")].map((element) => [element.id, element]));

  constructor({ deck, playbacks, switches, winProbabilities }) {
    const ui = this.#ui;
    const has = (field) => playbacks.some(({ annotations }) => annotations.some((note) => field in note));
    const range = valueRange(playbacks);
    this.#seats = playbacks.map((playback) => new Seat(ui.seats, deck, playback, winProbabilities));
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
