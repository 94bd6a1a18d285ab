// The player's records, and the list of games to review or export.

import { ask } from "./api.js";
import { download, onFollow } from "./downloads.js";
import { game } from "./game.js";
import { showAnswer, showDialog, ui } from "./page.js";
import { showReview } from "./review.js";
import { count, dealWords, duration, endingWords, helpWords, rate, resultWords, sentence } from "./words.js";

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
    for (const record of saved.records) addElement(row, "td", "", figure(record) ?? "\u2013");
  }
  showCount(saved);
  answerAfter(ui.heldBack);
  ui.games.replaceChildren();
  saved.games.forEach(addGame);
  showDialog(ui.gamesDialog);
}

onFollow(ui.exportAll, () => exportAll(answerAfter(ui.heldBack)));
