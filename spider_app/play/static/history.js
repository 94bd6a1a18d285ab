// Past games: their downloads, the review of one game, and the statistics of all.

import { WARMING, addQuestions, isWarm } from "./advice.js";
import { endsOf } from "./board.js";
import { ask, fetchFile, game } from "./game.js";
import { deck, fourColours, showAnswer, showDialog, ui } from "./page.js";
import { count, dealWords, duration, endingWords, helpWords, moveWords, rate, resultWords, sameMove, sentence } from "./words.js";

const KEEP_MS = 60_000; // A browser may read a downloaded file a while after the click.

// How a review names whoever played a move. Saves of version 1 do not say which moves were the planner's.
const MOVERS = {
  human: { who: "You", move: "Your move" },
  planner: { who: "The planner", move: "Its move" },
  unknown: { who: "Played", move: "The move" },
};

// Downloads. The page fetches each file itself, since a browser gives no reason for a download that fails.

/** Download `url`, and say in `answer` how that went. */
async function download(url, answer) {
  try {
    const file = await fetchFile(url);
    const href = URL.createObjectURL(file);
    Object.assign(document.createElement("a"), { href, download: file.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), KEEP_MS);
    showAnswer(answer, `Exported as ${file.name}`);
  } catch (error) {
    showAnswer(answer, `Not exported. ${sentence(error.message)}`);
  }
}

/** Run `act` in place of following `link`. */
function onFollow(link, act) {
  link.onclick = (event) => {
    event.preventDefault();
    act();
  };
}

// The review: where the chance to win fell most, and what the planner would have played there

/** Draw the win probabilities known so far in a game of `length` moves. Returns a numbered badge for each fall. */
function drawChart(root, { win_probabilities: probabilities, deals, undone_deals: undone, falls }, length) {
  const scale = [0.2, 0.5].find((most) => probabilities.length && Math.max(...probabilities) <= most) ?? 1;
  const [x, y] = [(t) => (100 * t) / (length || 1), (probability) => 100 * (1 - probability / scale)];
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
  if (!probabilities.length) return [];

  const points = probabilities.map((probability, t) => `${x(t)},${y(probability)}`).join(" ");
  addSvg(svg, "polygon", { points: `0,100 ${points} ${x(probabilities.length - 1)},100` });
  addSvg(svg, "polyline", { points });
  const [first, peak, last] = [probabilities[0], Math.max(...probabilities), probabilities.at(-1)].map(percent);
  root.setAttribute("aria-label", `The chance to win starts at ${first}, peaks at ${peak} and ends at ${last}`);
  return falls.map(({ t }, k) => addLabel("number-badge", k + 1, x(t), y(probabilities[t])));
}

let shown = null; // the fall on the small table
let visit = null; // changes when another review is opened
const table = new CardTable(ui.reviewTable, deck, { onShow: drawArrows });
const arrows = addSvg(ui.reviewTable.querySelector(".cloth"), "svg", { class: "arrows", "aria-hidden": "true" });

function drawArrows({ columns, card, stock }) {
  arrows.replaceChildren();
  for (const [kind, move] of shown ? movesOf(shown) : []) {
    const lane = kind === "played" ? 0.38 : 0.62;
    const point = ({ x, y, tops }, length) => [x + card.width * lane, (tops.at(-length) ?? y) + card.height * lane];
    const [[x1, y1], [x2, y2]] =
      move === "deal"
        ? [stock.width / 2, stock.width + card.width].map((x) => [stock.x + x, stock.y + stock.height * lane])
        : [point(columns[move[0]], move[2]), point(columns[move[1]], 1)];
    const [cx, cy] = [(x1 + x2) / 2, move === "deal" ? y1 : Math.max(y1, y2) + card.height * (0.3 + lane)];
    const barb = (turn) => {
      const angle = Math.atan2(cy - y2, cx - x2) + turn;
      return `M${x2} ${y2}l${10 * Math.cos(angle)} ${10 * Math.sin(angle)}`;
    };
    addSvg(arrows, "path", { class: kind, d: `M${x1} ${y1}Q${cx} ${cy} ${x2} ${y2}${barb(0.5)}${barb(-0.5)}` });
  }
}

const movesOf = ({ played, planned }) => Object.entries({ played, planned: planned[0] }).filter(([, move]) => move);

function showFall(fall) {
  shown = fall;
  const position = startPosition(fall.view);
  table.show(position);
  for (const card of ui.reviewTable.querySelectorAll(".card")) card.classList.remove("played", "planned");
  for (const [kind, move] of movesOf(fall)) {
    const cards = move === "deal" ? [] : position.columns[move[0]].slice(-move[2]);
    for (const { id } of cards) table.element(id).classList.add(kind);
  }
  ui.reviewTable.scrollTop = 0;
  table.scrollTo(movesOf(fall).flatMap(([, move]) => (move === "deal" ? [] : endsOf(move, position))));
}

/** A move that was played more than once from one position is listed once, under its last try. */
function triesWords({ tries, undone }) {
  if (tries === 1) return undone ? " It was undone." : "";
  const times = (number) => ["once", "twice"][number - 1] ?? `${number} times`;
  return ` Played ${times(tries)} here${undone ? `, and undone ${times(undone)}` : ""}.`;
}

function verdict({ view, played, mover, planned, revealed }) {
  if (sameMove(played, planned[0])) {
    return `${mover === "planner" ? "It would play that again" : "The planner would have too"}${revealed ? ": the cards fell badly" : ""}.`;
  }
  if (!planned.length) return "The planner found no way on.";
  const more = planned.length > 1 ? `, then ${count(planned.length - 1, "more move")}` : "";
  const luck = revealed ? ` ${MOVERS[mover].move} showed new cards, so some of the fall may be luck.` : "";
  return `The planner's advice: ${moveWords(planned[0], view.columns)}${more}.${luck}`;
}

function listFalls({ win_probabilities: probabilities, falls }, badges) {
  const choose = (k) => {
    buttons.forEach((button, i) => button.setAttribute("aria-pressed", i === k));
    badges.forEach((badge, i) => badge.classList.toggle("chosen", i === k));
    showFall(falls[k]);
  };
  ui.falls.replaceChildren();
  const buttons = falls.map((fall, k) => {
    const button = addElement(addElement(ui.falls, "li", ""), "button", "");
    addElement(button, "span", "number-badge", k + 1);
    const text = addElement(button, "span", "");
    addElement(text, "b", "", `Move ${fall.t + 1}: ${percent(probabilities[fall.t])} to ${percent(probabilities[fall.t + 1])}`);
    text.append(`${MOVERS[fall.mover].who}: ${moveWords(fall.played, fall.view.columns)}.${triesWords(fall)}`);
    addElement(text, "small", "", verdict(fall));
    button.onclick = badges[k].onclick = () => {
      choose(k);
      ui.reviewTable.scrollIntoView({ block: "nearest" });
    };
    return button;
  });
  ui.fallsAndTable.hidden = !falls.length;
  if (falls.length) choose(0);
  // The list has pushed down any answer that was asked for meanwhile.
  [...ui.reviewDialog.querySelectorAll(".answer:not(:empty)")].at(-1)?.scrollIntoView({ block: "nearest" });
}

/** `save` is a game as the server lists it. The server works through it in batches, for as long as it is asked. */
export async function showReview(save) {
  const mine = (visit = {});
  ui.reviewAbout.textContent = `${endingWords(save)}: ${dealWords(save)}. ${resultWords(save)}. ${helpWords(save)}.`;
  ui.reviewWatch.href = `games/${save.id}`;
  ui.reviewExport.href = `games/${save.id}.json`;
  ui.reviewExported.textContent = "";
  ui.reviewProgress.textContent = isWarm() ? "The planner is going through the game." : WARMING;
  ui.fallsAndTable.hidden = true;
  table.setFourColour(fourColours.on);
  addQuestions(ui.reviewQuestions, save);
  showDialog(ui.reviewDialog, { over: ui.gamesDialog.open });
  drawChart(ui.chart, { win_probabilities: [], deals: [], undone_deals: [], falls: [] }, save.length);
  try {
    while (ui.reviewDialog.open) {
      const review = await ask("review", { game: save.id });
      if (visit !== mine) return;
      const badges = drawChart(ui.chart, review, save.length);
      if (!review.done) continue;
      ui.reviewWatch.href += "?with=review";
      ui.reviewProgress.textContent = review.falls.length ? "" : "No move cost as much as one point in a hundred.";
      return listFalls(review, badges);
    }
  } catch (error) {
    if (visit === mine) ui.reviewProgress.textContent = sentence(error.message);
  }
}

onFollow(ui.reviewExport, () => download(ui.reviewExport.href, ui.reviewExported));

// Statistics: the player's records, and the list of games to review or export

const ROWS = {
  Played: ({ played }) => played,
  Won: ({ wins }) => wins,
  "Win rate": ({ wins, played }) => (played ? rate(wins, played) : null),
  "Won with no help": (record) => record.unaided_wins,
  "Best score": (record) => record.best_score,
  "Best time": ({ best_seconds: seconds }) => (seconds === null ? null : duration(seconds)),
  "Fewest moves": (record) => record.fewest_moves,
  Streak: (record) => record.streak,
  "Best streak": (record) => record.best_streak,
};

/** The line that says how an export went. It moves to just after the control that was pressed. */
function answerAfter(element) {
  ui.exported.textContent = "";
  element.after(ui.exported);
  return ui.exported;
}

async function exportToDisk({ id }, answer) {
  try {
    const saved = await ask("export", { game: id });
    game.noteAssists(saved);
    showAnswer(answer, `Saved as ${saved.path}`);
  } catch (error) {
    showAnswer(answer, `Not saved. ${sentence(error.message)}`);
  }
}

/** Say how many games there are, and which of them the zip file leaves out. */
function showCount({ games, count: total, held_back: held }) {
  ui.gamesCount.textContent = total > games.length ? `The latest ${games.length} of ${total}.` : `${count(total, "game")}.`;
  ui.exportAll.hidden = total === held;
  ui.heldBack.hidden = !held;
  if (!held) return;
  const holds = total === held ? "Nothing can be exported yet." : `The zip file holds ${count(total - held, "game")}.`;
  const which = held === 1 ? "The game in progress is" : `The game in progress and ${count(held - 1, "earlier game")} of its deal are`;
  ui.heldBack.textContent = `${holds} ${which} held back until you finish or give up, since a replay shows all cards.`;
}

/** The games are counted again first, as another tab may have begun a deal since they were listed. */
async function exportAll(answer) {
  try {
    showCount(await ask("games"));
  } catch (error) {
    return showAnswer(answer, `Not exported. ${sentence(error.message)}`);
  }
  if (!ui.exportAll.hidden) download(ui.exportAll.href, answer);
}

function addGame(save) {
  const item = addElement(ui.games, "li", "");
  const text = addElement(item, "div", "");
  const day = new Date(1000 * save.started).toLocaleDateString(undefined, { dateStyle: "medium" });
  addElement(text, "p", "", `${endingWords(save)}: ${dealWords(save)}`);
  addElement(text, "p", "fine", `${day}. ${resultWords(save)}. ${helpWords(save)}.`);
  const buttons = addElement(item, "div", "buttons");
  if (save.secret) {
    addElement(text, "p", "fine", "This deal is being played. Its file shows all cards, so saving it counts as help.");
    addElement(buttons, "button", "", "Save to disk").onclick = () => exportToDisk(save, answerAfter(buttons));
  } else {
    addElement(buttons, "button", "", "Review").onclick = () => showReview(save);
    const link = Object.assign(addElement(buttons, "a", "", "Export"), { href: `games/${save.id}.json`, download: "" });
    onFollow(link, () => download(link.href, answerAfter(buttons)));
  }
}

export async function showStatistics() {
  const saved = await ask("games");
  const body = ui.records.tBodies[0];
  body.replaceChildren();
  for (const [name, figure] of Object.entries(ROWS)) {
    const row = body.insertRow();
    addElement(row, "th", "", name).scope = "row";
    for (const record of saved.statistics) addElement(row, "td", "", figure(record) ?? "\u2013");
  }
  showCount(saved);
  answerAfter(ui.heldBack);
  ui.games.replaceChildren();
  saved.games.forEach(addGame);
  showDialog(ui.gamesDialog);
}

onFollow(ui.exportAll, () => exportAll(answerAfter(ui.heldBack)));
