// The review of a game that is over: where its chance to win fell most, and what the planner would have played.

import { WARMING, isWarm } from "./advice.js";
import { ask } from "./api.js";
import { endsOf } from "./board.js";
import { drawChart } from "./chart.js";
import { download, onFollow } from "./downloads.js";
import { deck, fourColours, showDialog, ui } from "./page.js";
import { addQuestions } from "./questions.js";
import { count, dealWords, endingWords, helpWords, moveWords, percent, resultWords, sameMove, sentence } from "./words.js";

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

function verdict({ view, played, planned, revealed }) {
  if (sameMove(played, planned[0])) return `The planner would have too${revealed ? ": the cards fell badly" : ""}.`;
  if (!planned.length) return "The planner found no way on.";
  const more = planned.length > 1 ? `, then ${count(planned.length - 1, "more move")}` : "";
  const luck = revealed ? " Your move showed new cards, so some of the fall may be luck." : "";
  return `The planner: ${moveWords(planned[0], view.columns)}${more}.${luck}`;
}

function listFalls({ chances, falls }, badges) {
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
    addElement(text, "b", "", `Move ${fall.t + 1}: ${percent(chances[fall.t])} to ${percent(chances[fall.t + 1])}`);
    text.append(`You: ${moveWords(fall.played, fall.view.columns)}.${triesWords(fall)}`);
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
  showDialog(ui.reviewDialog);
  drawChart(ui.chart, { chances: [], deals: [], undone_deals: [], falls: [] }, save.length);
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
