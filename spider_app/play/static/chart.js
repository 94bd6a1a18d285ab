// The review's chart of the chance to win.

import { percent } from "./words.js";

/** Draw the chances known so far in a game of `length` moves. Returns a numbered badge for each fall. */
export function drawChart(root, { chances, deals, undone_deals: undone, falls }, length) {
  const scale = [0.2, 0.5].find((most) => chances.length && Math.max(...chances) <= most) ?? 1;
  const [x, y] = [(t) => (100 * t) / (length || 1), (chance) => 100 * (1 - chance / scale)];
  const addLabel = (className, text, left, top) => {
    const label = addElement(root, "span", className, text);
    Object.assign(label.style, { left: `${left}%`, top: `${top}%` });
    return label;
  };
  root.replaceChildren();
  const svg = addSvg(root, "svg", { viewBox: "0 0 100 100", preserveAspectRatio: "none" });
  for (const level of [0, scale / 2, scale]) {
    addSvg(svg, "line", { x1: 0, x2: 100, y1: y(level), y2: y(level) });
    addLabel("level", `${100 * level}%`, 0, y(level));
  }
  // Where labels would overlap, the deals that stood keep theirs.
  const labels = [];
  for (const t of [...deals.filter((t) => !undone.includes(t)), ...undone]) {
    const [kind, text, width] = undone.includes(t) ? ["deal undone", "deal, undone", 80] : ["deal", "deal", 30];
    addSvg(svg, "line", { class: kind, x1: x(t), x2: x(t), y1: 0, y2: 100 });
    const middle = (x(t) * root.clientWidth) / 100;
    if (labels.some((label) => Math.abs(label.middle - middle) < (label.width + width) / 2)) continue;
    labels.push({ middle, width });
    addLabel("", text, x(t), -7);
  }
  addLabel("time", "start", 0, 100);
  addLabel("time last", `move ${length}`, 100, 100);
  root.setAttribute("aria-label", "The chance to win over time");
  if (!chances.length) return [];

  const points = chances.map((chance, t) => `${x(t)},${y(chance)}`).join(" ");
  addSvg(svg, "polygon", { points: `0,100 ${points} ${x(chances.length - 1)},100` });
  addSvg(svg, "polyline", { points });
  const [first, peak, last] = [chances[0], Math.max(...chances), chances.at(-1)].map(percent);
  root.setAttribute("aria-label", `The chance to win starts at ${first}, peaks at ${peak} and ends at ${last}`);
  return falls.map(({ t }, k) => addLabel("number-badge", k + 1, x(t), y(chances[t])));
}
