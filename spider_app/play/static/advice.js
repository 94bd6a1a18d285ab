// Help from the server: the classic hint, the planner's deep hint, the planner taking over, and questions about a deal.

import { board } from "./board.js";
import { ask, game } from "./game.js";
import { putBack } from "./input.js";
import { isSecondTap, rest, say, showAnswer, ui } from "./page.js";
import { DEAD_ENDS, count, moveWords, sameMove, sentence } from "./words.js";

const AGENT_MS = 330; // from one of the planner's moves to the next
export const WARMING = "The planner is warming up. The first time, that takes up to a minute.";
const SEARCHING = "The solver is searching. The first time takes longer, as it has to be compiled.";

let hints = null; // { moves, shown }: the classic hints for this position
let plan = null; // { moves, shown, winProbability }: a deep hint, kept for as long as the player follows it
let errand = null; // what the page is waiting for or doing; anything that replaces it calls it off
let agentPlays = false;
let suggestionSent = false; // set until the server has answered it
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

export async function playSuggestion() {
  if (!suggested() || suggestionSent) return;
  suggestionSent = true;
  await game.play(suggested());
  suggestionSent = false;
}

function suggest(aside, winProbability = null) {
  const move = suggested();
  const words = move === "deal" ? "Deal from the stock." : `Move ${moveWords(move, game.state.view.columns)}.`;
  board.suggest(move);
  say(words, { aside, winProbability, offers: { "Play it": playSuggestion }, tool: plan ? ui.deep : ui.hint });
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
    const deadEnd = await game.deadEnd();
    if (wanted()) await (deadEnd ? say("No hint or agent can help from here.") : task(wanted));
  } catch (error) {
    if (wanted()) game.refused(error);
  }
  if (wanted()) [errand, agentPlays] = [null, false];
}

export function hint() {
  const last = hints;
  return run(async (wanted) => {
    const { state, moves } = await game.ifPrompt(() => ask("hint", { at: game.state.at }));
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

function sayNoWay(winProbability) {
  say("The planner finds no way on.", {
    aside: "It sees only the visible cards, and its search has limits.",
    winProbability,
    offers: { Undo: () => game.play("undo") },
  });
}

function showPlan() {
  const step = plan.moves.length > 1 ? `Step ${plan.shown + 1} of ${plan.moves.length}. ` : "";
  suggest(`${step}Planner's estimate, from visible cards only.`, plan.winProbability);
}

export function deepHint() {
  if (plan) return showPlan();
  if (errand?.isDeepHint) return;
  return run(async (wanted) => {
    errand.isDeepHint = true;
    say("The planner is thinking.", { tone: "busy" });
    const advice = await consult(wanted, false);
    if (!advice) return;
    if (!advice.moves.length) return sayNoWay(advice.win_probability);
    plan = { moves: advice.moves, shown: 0, winProbability: advice.win_probability };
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
      if (!advice.moves.length) return sayNoWay(advice.win_probability);
      say("The planner is playing.", { aside: "It sees the visible cards only.", winProbability: advice.win_probability, ...stop });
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
board.controls.root.addEventListener("pointerdown", (event) => agentPlays && !isSecondTap(event) && callOff());

// Two questions about a deal: how the planner does on it, and whether the solver can win it.

function agentWords({ won, runs, score, length }) {
  if (won) return `The planner won, in ${count(length, "move")}, with a score of ${score}.`;
  return `The planner lost, with ${runs} of 8 runs after ${count(length, "move")}.`;
}

function solverWords({ length, seconds, dead_end: deadEnd, unwinnable }, here) {
  if (deadEnd) return `No. ${DEAD_ENDS[deadEnd].join(" ")}`;
  const where = here ? "from this position" : "from the start";
  if (unwinnable) return `No. Seeing all cards, the solver proves that no series of moves wins ${where}.`;
  if (length !== null) return `Yes. Seeing all cards, the solver wins ${where} in ${count(length, "move")}.`;
  return `Unknown. Seeing all cards, the solver found no win ${where} within ${seconds} seconds. There may still be one.`;
}

function watchLink(id, other) {
  const link = document.createElement("a");
  return Object.assign(link, { textContent: "Watch it beside your game", href: `games/${id}?with=${other}`, target: "_blank" });
}

/** Fill `parent` with the questions about a saved game. Only a game that is over may be watched beside the answer. */
export function addQuestions(parent, { id, ending }) {
  parent.replaceChildren(ui.questions.content.cloneNode(true));
  parent.querySelector(".marks").hidden = parent.querySelector("[data-here]").hidden = Boolean(ending);
  parent.querySelector("[data-ask=solver]").hidden = ending === "won";
  for (const section of parent.querySelectorAll(".question")) {
    const [question, answer] = [section.dataset.ask, section.querySelector(".answer")];
    let waiting = false;
    const put = async (here) => {
      const forAgent = question === "agent";
      showAnswer(answer, !forAgent ? SEARCHING : isWarm() ? "The planner is playing." : WARMING);
      const reply = await ask(question, { game: id, here });
      game.noteAssists(reply);
      const link = ending && reply.length !== null ? watchLink(id, forAgent ? "planner" : "solver") : "";
      showAnswer(answer, forAgent ? agentWords(reply) : solverWords(reply, here), " ", link);
    };
    for (const button of section.querySelectorAll("button")) {
      button.onclick = async () => {
        if (waiting) return;
        waiting = true;
        await put("here" in button.dataset).catch((error) => showAnswer(answer, sentence(error.message)));
        waiting = false;
      };
    }
  }
}
