// The player's records, and the list of games to review or export.

import { ask } from "./api.js";
import { game } from "./game.js";
import { showDialog, ui } from "./page.js";
import { showReview } from "./review.js";
import { count, dealWords, duration, endingWords, helpWords, resultWords, sentence } from "./words.js";

const ROWS = {
  Played: ({ played }) => played,
  Won: ({ wins }) => wins,
  "Win rate": ({ wins, played }) => (played ? `${Math.round((100 * wins) / played)}%` : null),
  "Won with no help": (record) => record.unaided_wins,
  "Best score": (record) => record.best_score,
  "Best time": ({ best_seconds: seconds }) => (seconds === null ? null : duration(seconds)),
  "Fewest moves": (record) => record.fewest_moves,
  Streak: (record) => record.streak,
  "Best streak": (record) => record.best_streak,
};

async function exportToDisk({ id }) {
  try {
    const answer = await ask("export", { game: id });
    game.noteAssists(answer);
    ui.exported.textContent = `Saved as ${answer.path}`;
  } catch (error) {
    ui.exported.textContent = sentence(error.message);
  }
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
    addElement(buttons, "button", "", "Save to disk").onclick = () => exportToDisk(save);
  } else {
    addElement(buttons, "button", "", "Review").onclick = () => showReview(save);
    Object.assign(addElement(buttons, "a", "", "Export"), { href: `games/${save.id}.json`, download: "" });
  }
}

export async function showStatistics() {
  const { records, games, count: total } = await ask("games");
  const body = ui.records.tBodies[0];
  body.replaceChildren();
  for (const [name, figure] of Object.entries(ROWS)) {
    const row = body.insertRow();
    addElement(row, "th", "", name).scope = "row";
    for (const record of records) addElement(row, "td", "", figure(record) ?? "\u2013");
  }
  ui.gamesCount.textContent = total > games.length ? `The latest ${games.length} of ${total}.` : `${count(total, "game")}.`;
  ui.exported.textContent = "";
  ui.games.replaceChildren();
  games.forEach(addGame);
  showDialog(ui.gamesDialog);
}
