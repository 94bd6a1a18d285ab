// Help with the next move: the classic hint, the planner's deep hint, and the planner playing on its own.

import { ask } from "./api.js";
import { board } from "./board.js";
import { game } from "./game.js";
import { putBack } from "./keyboard.js";
import { ui } from "./page.js";
import { rest, say } from "./status.js";
import { moveWords, sameMove } from "./words.js";

const AGENT_MS = 330; // from one of the planner's moves to the next
export const WARMING = "The planner is warming up. The first time, that takes up to a minute.";

let hints = null; // { moves, shown }: the classic hints for this position
let plan = null; // { moves, shown, chance }: a deep hint, kept for as long as the player follows it
let errand = null; // what the page is waiting for or doing; anything that replaces it calls it off
let agentPlays = false;
let warming = null;
let warm = false;

export const isWarm = () => warm;
export const isAdvising = () => agentPlays || plan !== null;

/** Resolves when the planner is ready. */
export function warmUp() {
  warming ??= ask("planner").then(
    () => (warm = ui.warming.hidden = true),
    (error) => {
      warming = null;
      throw error;
    },
  );
  return warming;
}

const suggested = () => (plan ?? hints)?.moves[(plan ?? hints).shown];

export function playSuggestion() {
  if (suggested()) game.play(suggested());
}

function suggest(aside, chance = null) {
  const move = suggested();
  const words = move === "deal" ? "Deal from the stock." : `Move ${moveWords(move, game.state.view.columns)}.`;
  board.suggest(move);
  say(words, { aside, chance, offers: { "Play it": playSuggestion }, tool: plan ? ui.deep : ui.hint });
}

/** Drop whatever help is under way. */
export function callOff() {
  if (agentPlays) say("The game is yours again.");
  else if (errand || suggested()) rest();
  errand = plan = hints = null;
  agentPlays = false;
  board.unmark();
}

/** Run `task`, which must stop when the function that it is given turns false. At a dead end there is no help to give. */
async function run(task) {
  putBack();
  callOff();
  const mine = (errand = {});
  const wanted = () => errand === mine;
  try {
    const stuck = await game.isStuck();
    if (wanted()) await (stuck ? say("No hint or agent can help from here.") : task(wanted));
  } catch (error) {
    if (wanted()) game.refused(error);
  }
  if (wanted()) [errand, agentPlays] = [null, false];
}

export function hint() {
  const last = hints;
  return run(async (wanted) => {
    const { state, moves } = await game.inTurn(() => ask("hint", { at: game.state.at }));
    game.noteAssists(state);
    if (!wanted()) return;
    if (!moves.length) {
      return say("No single move gains anything.", { offers: { "Deep hint": deepHint, Undo: () => game.play("undo") } });
    }
    hints = { moves, shown: last ? (last.shown + 1) % moves.length : 0 };
    suggest(moves.length > 1 ? `Hint ${hints.shown + 1} of ${moves.length}. Ask again for the next.` : "");
  });
}

/** The planner's opinion of the position, or null if it is no longer wanted. */
async function consult(wanted, agent, buttons = {}) {
  if (!warm) say(WARMING, { tone: "busy", ...buttons });
  await warmUp();
  const at = await game.inTurn(() => game.state.at);
  if (!wanted()) return null;
  const answer = await ask("advice", { at, agent });
  game.noteAssists(answer);
  return wanted() ? (answer.advice ?? null) : null;
}

function sayNoWay(chance) {
  say("The planner finds no way on.", {
    aside: "It sees only the visible cards, and its search has limits.",
    chance,
    offers: { Undo: () => game.play("undo") },
  });
}

function showPlan() {
  const step = plan.moves.length > 1 ? `Step ${plan.shown + 1} of ${plan.moves.length}. ` : "";
  suggest(`${step}Planner's estimate, from visible cards only.`, plan.chance);
}

export function deepHint() {
  if (plan) return showPlan();
  if (errand?.isDeepHint) return;
  return run(async (wanted) => {
    errand.isDeepHint = true;
    say("The planner is thinking.", { tone: "busy" });
    const advice = await consult(wanted, false);
    if (!advice) return;
    if (!advice.moves.length) return sayNoWay(advice.chance);
    plan = { ...advice, shown: 0 };
    showPlan();
  });
}

export function takeOver() {
  const stop = { offers: { Stop: callOff }, tool: ui.ask };
  return run(async (wanted) => {
    agentPlays = true;
    say("The planner is playing.", { tone: "busy", ...stop });
    ui.offers.firstChild.focus();
    while (!game.state.ending) {
      const advice = await consult(wanted, true, stop);
      if (!advice) return;
      if (!advice.moves.length) return sayNoWay(advice.chance);
      say("The planner is playing.", { aside: "It sees the visible cards only.", chance: advice.chance, ...stop });
      for (const move of advice.moves) {
        if (!wanted() || !(await game.play(move, { agent: true }))) return;
        await new Promise((resolve) => setTimeout(resolve, move === "deal" ? 2 * AGENT_MS : AGENT_MS));
      }
    }
  });
}

/** Called when the position has changed: a deep hint goes on if it was followed, and any other help ends. */
export function followUp({ step, agent }) {
  if (agentPlays && agent && !game.state.ending) return;
  const followed = plan && step && !step.undo && sameMove(step.move, suggested());
  if (followed && ++plan.shown < plan.moves.length) return showPlan();
  callOff();
}

game.on("refusal", () => agentPlays && callOff());
document.addEventListener("covered", () => agentPlays && callOff());
board.controls.root.addEventListener("pointerdown", () => agentPlays && callOff());
