// A win: the whole pack leaves the foundations for a wreath around the result.

import { ask } from "./api.js";
import { board } from "./board.js";
import { game } from "./game.js";
import { isCalm, ui } from "./page.js";
import { helpWords, resultWords } from "./words.js";

let flights = [];
let timer;

function wreath(animated) {
  board.settle();
  for (const flight of flights) flight.cancel();
  ui.table.classList.add("won");
  const { clientWidth, clientHeight } = ui.table;
  const { width, height } = board.boxes.card;
  const scale = width < 44 ? 1.15 : 0.72;
  const [across, down] = [clientWidth, clientHeight].map((size) => size / 2 - height * scale * 0.6);
  const [wide, tall] = [Math.min(across, down * 1.9), Math.min(down, across * 1.7)];
  const pose = (turn, reach) => {
    const x = clientWidth / 2 + reach * wide * Math.sin(2 * Math.PI * turn);
    const y = clientHeight / 2 - reach * tall * Math.cos(2 * Math.PI * turn);
    return `translate(${x}px, ${y}px) rotate(${turn}turn) scale(${scale}) translate(${-width / 2}px, ${-height / 2}px)`;
  };
  const cards = board.position.foundations.flat();
  flights = cards.map(({ id }, k) => {
    // Each card leaves from the top, makes a lap, and goes on to its own place, so the last to leave go least far.
    const turns = 2 - (k + 1) / cards.length;
    const lap = Array.from({ length: 33 }, (_, i) => pose((turns * i) / 32, 1 - 0.2 * Math.sin((i / 32) * Math.PI) ** 2));
    const frames = [board.table.element(id).style.transform, ...lap].map((transform, i) => ({
      transform,
      zIndex: 400 - k,
      offset: i ? 0.12 + (0.88 * (i - 1)) / 32 : 0,
    }));
    const timing = animated ? { delay: 14 * k, duration: 3000, easing: "cubic-bezier(0.3, 0.2, 0.3, 1)" } : {};
    return board.table.element(id).animate(frames, { ...timing, fill: "forwards" });
  });
}

async function showRecords(state) {
  const { records } = await ask("games");
  const record = records.find(({ suits }) => suits === state.suits);
  const bests = [
    record.best_score === state.score && "best score",
    record.best_seconds === state.seconds && "best time",
    record.fewest_moves === state.length && "fewest moves",
  ].filter(Boolean);
  const news = record.wins === 1 ? ["Your first win at this level."] : bests.length ? [`Your ${bests.join(", ")}.`] : [];
  if (record.streak > 1) news.push(`${record.streak} wins in a row.`);
  if (game.state.at === state.at) ui.victoryRecords.textContent = [...news, `${helpWords(state)}.`].join(" ");
}

/** Show or clear the celebration. It moves only if the game was won `justNow`. */
export function celebrate(state, justNow) {
  clearTimeout(timer);
  for (const flight of flights.splice(0)) flight.cancel();
  ui.table.classList.remove("won");
  ui.victory.hidden = state.ending !== "won";
  if (ui.victory.hidden) return;
  const yours = !state.assists.includes("agent");
  ui.victoryTitle.textContent = yours ? "You won!" : "Won, with the planner";
  ui.victoryFigures.textContent = resultWords(state);
  ui.victoryRecords.textContent = `${yours ? "" : "It counts as a loss in your statistics. "}${helpWords(state)}.`;
  if (yours) showRecords(state).catch((error) => game.refused(error));
  if (justNow) ui.victoryTitle.focus();
  if (justNow && !isCalm()) timer = setTimeout(wreath, 1000, true);
  else wreath(false);
}

new ResizeObserver(() => flights.length && wreath(false)).observe(ui.table);
