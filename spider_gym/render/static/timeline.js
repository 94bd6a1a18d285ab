"use strict";
// One game's lane of the timeline: its length, its deals and runs, the agent's values and remarks, and the falls.

/** The range that the value curves share: 0 to 1 if that holds them all, as it does for chances to win. */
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
  const percent = (t) => (100 * t) / (length || 1);
  const valued = annotations.filter(({ value }) => value !== undefined);
  if (valued.length) {
    const curve = addSvg(lane, "svg", { class: "curve", viewBox: "0 0 100 100", preserveAspectRatio: "none" });
    const points = valued.map(({ t, value }) => `${percent(t)},${94 - (88 * (value - low)) / (high - low)}`);
    const area = [`${percent(valued[0].t)},100`, ...points, `${percent(valued.at(-1).t)},100`];
    addSvg(curve, "polygon", { points: area.join(" ") });
    addSvg(curve, "polyline", { points: [points[0], ...points].join(" ") }); // twice, so that a lone value is a dot
  }
  const track = addElement(lane, "div", "track");
  track.style.setProperty("--end", `${length ? percent(moments.length - 1) : 100}%`);
  const addMark = (kind, t) => {
    const mark = addElement(track, "div", `mark ${kind}`);
    mark.style.left = `${percent(t)}%`;
    return mark;
  };
  for (const { t, text } of annotations) if (text) addMark("remark", t);
  moments.forEach(({ deal, runs }, t) => {
    if (deal) addMark("deal", t);
    for (const suit of runs) addSuitIcon(addMark("run", t), deck, suit);
  });
  for (const { t } of falls) addMark("fall", t);
}
