// Joins the parts: shows each change of the game, and gives every button and key its job.

import * as advice from "./advice.js";
import { ask } from "./api.js";
import { board } from "./board.js";
import { celebrate } from "./celebration.js";
import { game } from "./game.js";
import { holding, pressColumn, putBack } from "./keyboard.js";
import { offerSharedDeal, restart, reviewThisGame, showNewGame } from "./new-game.js";
import { fourColours, muted, openDialog, showDialog, ui } from "./page.js";
import "./pointer.js";
import { addQuestions } from "./questions.js";
import { sound } from "./sounds.js";
import { showStatistics } from "./statistics.js";
import { rest, say, setStanding, speak } from "./status.js";
import { dealWords, helpWords, sentence } from "./words.js";

const undo = () => game.play("undo");
const report = (error) => game.refused(error);

function showAssists() {
  ui.helped.hidden = !game.state.assists.length;
  ui.helped.title = helpWords(game.state);
}

function announce({ move, lifted, revealed, undo }, { view, ending }) {
  const top = (column) => cardWords(view.columns[column].at(-1));
  if (undo) speak(`Took back ${move === "deal" ? "a deal" : `the move from column ${move[0]} to ${move[1]}`}.`);
  else {
    const dealt = () => view.columns.flatMap((cards, column) => (cards.length ? top(column) : [])).join(", ");
    const first = move === "deal" ? `Dealt: ${dealt()}.` : `Moved from column ${move[0]} to ${move[1]}.`;
    const runs = lifted.length ? [`Run complete: ${view.foundations.length} of 8.`] : [];
    speak([first, ...runs, ...revealed.map((column) => `Column ${column} turns up the ${top(column)}.`)].join(" "));
  }
  if (undo || ending) return sound(undo ? "undo" : "win");
  sound(lifted.length ? "run" : move === "deal" ? "deal" : revealed.length ? "flip" : "move");
}

async function checkStuck() {
  const { at, stuck } = await ask("stuck");
  if (!stuck || at !== game.state.at) return;
  advice.callOff();
  setStanding("No useful move is left.", {
    tone: "urgent",
    aside: "No series of moves turns up a card, completes a run or allows a deal.",
    offers: { Undo: undo, Restart: restart, "New game": showNewGame, "Give up": reviewThisGame },
  });
  rest();
}

function noteWhereThingsStand({ ending, length }) {
  if (ending === "gave up") {
    setStanding("You gave this game up.", {
      tone: "urgent",
      offers: { "New game": showNewGame, Restart: restart, Review: reviewThisGame },
    });
  } else if (length === 0) {
    setStanding("Drag a card, or tap it to send it to the best spot.", { tone: "quiet" });
  } else {
    setStanding("");
  }
}

game.on("change", (change) => {
  const { state } = game;
  board.show(state, change);
  ui.about.textContent = dealWords(state);
  ui.score.textContent = state.score;
  ui.moves.textContent = state.length;
  for (const tool of [ui.undo, ui.hint, ui.deep]) tool.setAttribute("aria-disabled", Boolean(state.ending));
  showAssists();
  noteWhereThingsStand(state);
  advice.followUp(change);
  if (!advice.isAdvising()) rest();
  celebrate(state, Boolean(change.step));
  if (change.step) announce(change.step, state);
  if (change.fresh) sound("deal");
  // After the next frame, to leave the processor to the move. A failure here shows with the next move.
  if (!state.ending && !state.legal.includes("deal")) {
    requestAnimationFrame(() => setTimeout(() => checkStuck().catch(() => {})));
  }
});

game.on("assists", showAssists);

game.on("refusal", ({ error, cards }) => {
  board.putBack();
  if (error.offline) {
    return say("The server has stopped.", { tone: "urgent", aside: "Your game is saved. Run spider-gym play again." });
  }
  if (cards && !error.state) board.shake(...cards);
  sound("refusal");
  // Words that offer a way out of a dead end stay, with the reason under them.
  if (ui.status.matches(".urgent")) ui.aside.textContent = sentence(error.message);
  else say(sentence(error.message), { tone: "refused" });
});

function showAgent() {
  ui.takeOverQuestion.hidden = Boolean(game.state.ending);
  addQuestions(ui.askQuestions, game.state);
  showDialog(ui.askDialog);
}

function setMuted(on) {
  muted.on = on;
  ui.mute.setAttribute("aria-pressed", on);
}

function onKey(event) {
  if (event.altKey || event.target.matches("#deal")) return;
  const key = event.key.toLowerCase();
  const onTable = {
    u: undo,
    h: advice.hint,
    e: advice.deepHint,
    y: advice.playSuggestion,
    d: () => game.play("deal"),
    n: restart,
    g: () => ui.new.click(),
    a: showAgent,
    s: () => ui.showGames.click(),
    p: () => ui.pause.click(),
    "?": () => ui.showHelp.click(),
    escape: () => (holding() ? putBack() : advice.callOff()),
  };
  let act = /^\d$/.test(key) ? () => pressColumn(Number(key)) : onTable[key];
  if (event.ctrlKey || event.metaKey) act = key === "z" && !event.shiftKey ? undo : null;
  if (openDialog()) act = act && key === "p" && ui.pauseDialog.open ? () => ui.pauseDialog.close() : null;
  if (key === "m" && !event.ctrlKey && !event.metaKey) act = () => ui.mute.click();
  if (!act) return;
  event.preventDefault();
  if (!event.repeat || act === undo) act();
}

function connect() {
  ui.new.onclick = ui.victoryNew.onclick = () => showNewGame();
  ui.undo.onclick = undo;
  ui.hint.onclick = advice.hint;
  ui.deep.onclick = advice.deepHint;
  ui.ask.onclick = showAgent;
  ui.takeOver.onclick = () => (ui.askDialog.close(), advice.takeOver());
  ui.victoryReview.onclick = reviewThisGame;
  ui.pause.onclick = () => showDialog(ui.pauseDialog);
  ui.mute.onclick = () => setMuted(!muted.on);
  ui.showGames.onclick = () => showStatistics().catch(report);
  ui.showHelp.onclick = () => showDialog(ui.helpDialog);
  ui.fourColours.checked = fourColours.on;
  ui.fourColours.onchange = () => board.table.setFourColour((fourColours.on = ui.fourColours.checked));
  ui.noticeDialog.onclose = () => ask("dismiss").then(offerSharedDeal, report);
  document.addEventListener("keydown", onKey);
  setMuted(muted.on);
  // A failure is reported when the planner is asked for something.
  advice.warmUp().catch(() => (ui.warming.hidden = true));
}

game.addEventListener("change", connect, { once: true });
const notices = await game.refresh();
if (notices.length) {
  ui.notice.textContent = notices.join(" ");
  showDialog(ui.noticeDialog);
} else if (game.state) {
  offerSharedDeal();
}
