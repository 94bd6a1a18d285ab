// The course of a game: starting and leaving one, showing each change, and the job of every button and key.

import * as advice from "./advice.js";
import { board } from "./board.js";
import { celebrate, sound } from "./effects.js";
import { ask, game } from "./game.js";
import { showReview, showStatistics } from "./history.js";
import { holding, pressColumn, putBack } from "./input.js";
import { closeDialogs, deck, fourColours, muted, openDialog, paused, rest, say, setStanding, showAnswer, showDialog, speak, ui, whenClosed, winnableOnly } from "./page.js";
import { DEAD_ENDS, dealWords, helpWords, sentence } from "./words.js";

// Leaving a game: for a new one, for the same deal again, or for its review

const form = ui.newForm.elements;
const isUnderWay = () => game.state.length > 0 && !game.state.ending;

for (const label of ui.suits.querySelectorAll("label")) {
  const signs = label.querySelector(".signs");
  for (const suit of "SHDC".slice(0, label.control.value)) {
    addSuitIcon(signs, deck, suit);
    signs.lastChild.style.color = deck.inks[suit];
  }
}

function showNewGame({ suits = game.state.suits, deal = "" } = {}) {
  form.suits.value = game.state.suits;
  form.suits.value = suits; // Anything but 1, 2 or 4 leaves the choice as it is.
  form.deal.value = deal;
  form.winnable.checked = winnableOnly.on;
  ui.newError.textContent = ui.shared.textContent = "";
  ui.newCost.hidden = !isUnderWay();
  ui.giveUp.textContent = game.state.ending ? "Review" : "Give up and review";
  ui.thisDeal.textContent = `On the table: ${dealWords(game.state)}`;
  showDialog(ui.newDialog);
  ui.suits.querySelector(":checked").focus();
}

/** A shared link only fills the form in, so that following one never costs the game on the table. */
function offerSharedDeal() {
  const query = new URLSearchParams(location.search);
  if (!query.has("deal")) return;
  history.replaceState(null, "", location.pathname);
  showNewGame({ suits: query.get("suits"), deal: query.get("deal").slice(0, form.deal.maxLength) });
}

function restartNow() {
  closeDialogs();
  game.start(game.state.suits, game.state.deal).catch((error) => game.refused(error));
}

function restart() {
  if (isUnderWay()) showDialog(ui.restartDialog);
  else restartNow();
}

async function reviewThisGame() {
  try {
    if (!game.state.ending) await game.giveUp();
    showReview(game.state);
  } catch (error) {
    closeDialogs();
    game.refused(error);
  }
}

/** Giving up cannot be taken back, so it is asked about first, as a restart is. */
function giveUp() {
  if (isUnderWay()) showDialog(ui.giveUpDialog);
  else reviewThisGame();
}

ui.newForm.onsubmit = async (event) => {
  event.preventDefault();
  try {
    await game.start(Number(form.suits.value), form.deal.value.replace(/[\s,]/g, "") || null, form.winnable.checked);
    ui.newDialog.close();
  } catch (error) {
    if (error.state || error.offline) game.refused(error);
    showAnswer(ui.newError, sentence(error.message));
  }
};

ui.share.onclick = async () => {
  const link = `${location.origin}/?suits=${game.state.suits}&deal=${game.state.deal}`;
  const note = "The same number gives the same cards on any computer.";
  try {
    await navigator.clipboard.writeText(link);
    showAnswer(ui.shared, `Copied ${link} ${note}`);
  } catch {
    showAnswer(ui.shared, `Copy this: ${link} ${note}`);
  }
};

form.winnable.onchange = () => (winnableOnly.on = form.winnable.checked);
ui.restart.onclick = restart;
ui.restartSure.onclick = restartNow;
ui.giveUp.onclick = giveUp;
ui.giveUpSure.onclick = reviewThisGame;

// Showing each change

const undo = () => game.play("undo");
const report = (error) => game.refused(error);
let deadEnd = null; // its kind, if the position is one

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

function noteWhereThingsStand() {
  const { ending, length } = game.state;
  if (ending === "gave up") {
    setStanding("You gave this game up.", {
      tone: "urgent",
      aside: length ? "" : "It has no move, so it does not count.",
      offers: { "New game": showNewGame, Restart: restart, Review: reviewThisGame },
    });
  } else if (deadEnd) {
    const [notice, aside] = DEAD_ENDS[deadEnd];
    setStanding(notice, {
      tone: "urgent",
      aside,
      offers: { Undo: undo, Restart: restart, "New game": showNewGame, "Give up": giveUp },
    });
  } else if (length === 0) {
    setStanding("Drag a card, or tap it to send it to the best spot.", { tone: "quiet" });
  } else {
    setStanding("");
  }
}

/** The notice of a dead end outlasts a move until the server has looked again, so that it does not blink. */
async function checkForDeadEnd() {
  const { state } = game;
  const found = await game.deadEnd();
  if (state !== game.state || found === deadEnd) return;
  deadEnd = found;
  noteWhereThingsStand();
  if (found) advice.callOff();
  rest();
}

game.on("change", (change) => {
  const { state } = game;
  board.show(state, change);
  ui.about.textContent = dealWords(state);
  ui.score.textContent = state.score;
  ui.moves.textContent = state.length;
  for (const tool of [ui.undo, ui.hint, ui.deep]) tool.setAttribute("aria-disabled", Boolean(state.ending));
  showAssists();
  if (!change.step) deadEnd = null;
  noteWhereThingsStand();
  advice.followUp(change);
  if (!advice.isAdvising()) rest();
  celebrate(state, Boolean(change.step));
  if (change.step) announce(change.step, state);
  if (change.fresh) sound("deal");
  checkForDeadEnd();
});

game.on("assists", showAssists);

game.on("refusal", ({ error, cards }) => {
  board.putBack();
  if (error.offline) {
    return say("The server has stopped.", { tone: "urgent", aside: "Your game is saved. Run spider-gym play again." });
  }
  if (cards && !error.state) board.shake(...cards);
  sound("refusal");
  say(sentence(error.message), { tone: "refused" });
});

// Buttons and keys

function showAgent() {
  ui.takeOverQuestion.hidden = Boolean(game.state.ending);
  advice.addQuestions(ui.askQuestions, game.state);
  showDialog(ui.askDialog);
}

function showSettings() {
  ui.mute.setAttribute("aria-pressed", muted.on);
  ui.fourColours.checked = fourColours.on;
  board.table.setFourColour(fourColours.on);
}

function pause() {
  showDialog(ui.pauseDialog);
  paused.on = true;
}

function onKey(event) {
  // A browser clicks a button for as long as Enter is held, which would deal the whole stock, or answer a question.
  if (event.key === "Enter" && event.repeat && event.target !== ui.undo) event.preventDefault();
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
    p: pause,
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
  ui.pause.onclick = pause;
  ui.pauseDialog.onclose = () => (paused.on = ui.pauseDialog.open);
  paused.onchange = () => (paused.on ? pause() : ui.pauseDialog.close());
  ui.mute.onclick = () => ((muted.on = !muted.on), showSettings());
  ui.showGames.onclick = () => showStatistics().catch(report);
  ui.showHelp.onclick = () => showDialog(ui.helpDialog);
  ui.fourColours.onchange = () => ((fourColours.on = ui.fourColours.checked), showSettings());
  muted.onchange = fourColours.onchange = showSettings;
  document.addEventListener("keydown", onKey);
  showSettings();
  // A failure is reported when the planner is asked for something.
  advice.warmUp().catch(() => (ui.warming.hidden = true));
}

/** Show what waits for the player, one dialog after another. */
async function greet(notices) {
  if (paused.on) {
    pause();
    await whenClosed(ui.pauseDialog);
  }
  if (notices.length) {
    ui.notice.textContent = notices.join(" ");
    showDialog(ui.noticeDialog);
    await whenClosed(ui.noticeDialog);
    ask("dismiss").catch(report);
  }
  offerSharedDeal();
}

game.addEventListener("change", connect, { once: true });
const notices = await game.refresh();
if (game.state) greet(notices);
