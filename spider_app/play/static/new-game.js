// Leaving a game: for a new one, for the same deal again, or for its review. And sharing a deal.

import { game } from "./game.js";
import { deck, openDialog, showAnswer, showDialog, ui, winnableOnly } from "./page.js";
import { showReview } from "./review.js";
import { dealWords, sentence } from "./words.js";

const form = ui.newForm.elements;
const isUnderWay = () => game.state.length > 0 && !game.state.ending;

for (const label of ui.suits.querySelectorAll("label")) {
  const signs = label.querySelector(".signs");
  for (const suit of "SHDC".slice(0, label.control.value)) {
    addSuitIcon(signs, deck, suit);
    signs.lastChild.style.color = deck.inks[suit];
  }
}

export function showNewGame({ suits = game.state.suits, deal = "" } = {}) {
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
export function offerSharedDeal() {
  const query = new URLSearchParams(location.search);
  if (!query.has("deal")) return;
  history.replaceState(null, "", location.pathname);
  showNewGame({ suits: query.get("suits"), deal: query.get("deal").slice(0, form.deal.maxLength) });
}

function restartNow() {
  openDialog()?.close();
  game.start(game.state.suits, game.state.deal).catch((error) => game.refused(error));
}

export function restart() {
  if (isUnderWay()) showDialog(ui.restartDialog);
  else restartNow();
}

export async function reviewThisGame() {
  try {
    if (!game.state.ending) await game.giveUp();
    showReview(game.state);
  } catch (error) {
    openDialog()?.close();
    game.refused(error);
  }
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
ui.giveUp.onclick = reviewThisGame;
