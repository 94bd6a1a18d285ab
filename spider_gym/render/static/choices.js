"use strict";
// What could be played next: a policy's likeliest moves and the planner's choice, as words and as arrows on the table.
// A choice is { kind, move, label, weight, played }, where `kind` is "likely" or "advice".

const LEAST_DRAWN = 0.01; // a less likely move is listed, and gets no arrow
const LABEL_HEIGHT = 16;

/** An annotation's choices that are switched on. `played` is the move that the game went on with. */
function choicesOf({ moves = [], advice } = {}, switches, played) {
  const percent = (share) => (share < 0.01 ? "<1%" : share > 0.99 && moves.length > 1 ? ">99%" : `${Math.round(100 * share)}%`);
  const choices = switches.likely ? moves.map(([move, weight]) => ({ kind: "likely", move, label: percent(weight), weight })) : [];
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

function listChoices(parent, choices, { columns }) {
  parent.replaceChildren();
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

/** Fill `svg`, which covers the table's cloth, with a labelled arrow for each choice. `boxes` are the table's. */
function drawChoices(svg, choices, boxes) {
  svg.replaceChildren();
  const [arrows, labels] = [addSvg(svg, "g", {}), addSvg(svg, "g", {})];
  const taken = [];
  for (const { kind, move, label, weight } of choices.filter(isDrawn)) {
    const [start, control, end] = arrowPoints(move, kind === "advice" ? 0.66 : 0.4, boxes);
    control[1] = Math.min(control[1], Math.max(svg.clientHeight, start[1], end[1]));
    const along = (k) => start.map((from, axis) => (1 - k) ** 2 * from + 2 * k * (1 - k) * control[axis] + k ** 2 * end[axis]);

    const thickness = 1.5 + weight * Math.min(5, boxes.card.width / 10);
    const degrees = (Math.atan2(end[1] - control[1], end[0] - control[0]) * 180) / Math.PI;
    const arrow = addSvg(arrows, "g", { class: `arrow ${kind}` });
    addSvg(arrow, "path", { class: "shaft", d: `M${start}Q${control} ${end}`, "stroke-width": thickness });
    const transform = `translate(${end}) rotate(${degrees}) scale(${3 + thickness * 0.8})`;
    addSvg(arrow, "path", { class: "head", d: "M1.2 0L-1 1.1V-1.1z", transform });
    arrows.prepend(arrow); // the likeliest lies on top

    // A label takes the first place along its arrow, or else under it, that no earlier label covers.
    const width = 10 + 7.5 * label.length;
    const spots = [0.5, 0.35, 0.65, 0.2, 0.8].map(along);
    for (const rows of [1, 2, 3]) spots.push([spots[0][0], spots[0][1] + rows * (LABEL_HEIGHT + 1)]);
    const clear = ([x, y]) => taken.every(([u, v, other]) => Math.abs(x - u) > (width + other) / 2 || Math.abs(y - v) > LABEL_HEIGHT);
    const [x, y] = spots.find(clear) ?? spots[0];
    taken.push([x, y, width]);
    const pill = addSvg(labels, "g", { class: kind, transform: `translate(${x} ${y})` });
    addSvg(pill, "rect", { x: -width / 2, y: -LABEL_HEIGHT / 2, width, height: LABEL_HEIGHT, rx: LABEL_HEIGHT / 2 });
    addSvg(pill, "text", {}).textContent = label;
  }
}
