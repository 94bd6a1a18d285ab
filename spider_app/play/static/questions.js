// Two questions about a deal: how the planner does on it, and whether the solver can win it.

import { WARMING, isWarm } from "./advice.js";
import { ask } from "./api.js";
import { game } from "./game.js";
import { showAnswer, ui } from "./page.js";
import { count, sentence } from "./words.js";

const SEARCHING = "The solver is searching. The first time takes longer, as it has to be compiled.";

function agentWords({ won, runs, score, length }) {
  if (won) return `The planner won, in ${count(length, "move")}, with a score of ${score}.`;
  return `The planner lost, with ${runs} of 8 runs after ${count(length, "move")}.`;
}

function solverWords({ length, seconds, stuck, unwinnable }, here) {
  if (stuck) return "No: no useful move is left in this position.";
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
