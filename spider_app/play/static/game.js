// This page's copy of the game, its clock, and the requests that keep it in step with the server. It holds no rules.

import { openDialog, ui } from "./page.js";
import { duration } from "./words.js";

const RETRY_MS = 1500;
const PATIENCE_MS = 1000; // after which the page says that it is waiting for the server
const SEARCHES = ["planner", "advice", "agent", "solver", "review"]; // questions that are slow by nature

// Requests

/** The server's refusal, or its silence. `state` is set if this page was behind the game. */
class Refusal extends Error {
  constructor(message, { state, offline = false } = {}) {
    super(message);
    Object.assign(this, { state, offline });
  }
}

/** The headers and content of a successful response, with the content read as "text" or as a "blob". */
async function request(url, options, form) {
  let response, content;
  try {
    const send = () => fetch(url, options);
    // A second try is safe: a change names the position that it is for, so it cannot be made twice.
    response = await send().catch(send);
    content = await response[response.ok ? form : "text"]();
  } catch {
    throw new Refusal("the server has stopped: run spider-gym play again", { offline: true });
  }
  if (response.ok) return { headers: response.headers, content };
  if (response.headers.get("Content-Type") !== "application/json") {
    throw new Refusal(`the server answered ${response.status}: its terminal may say why`);
  }
  const answer = JSON.parse(content);
  throw new Refusal(answer.error, answer);
}

const overdue = new Set(); // the timers of the requests that have outlasted our patience

function showWaiting() {
  ui.waiting.togglePopover(overdue.size > 0);
  updateClock();
}

export async function ask(question, body = {}, options = {}) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const timer = SEARCHES.includes(question) ? null : setTimeout(() => (overdue.add(timer), showWaiting()), PATIENCE_MS);
  try {
    const { content } = await request(`api/${question}`, { ...post, ...options }, "text");
    return JSON.parse(content);
  } finally {
    clearTimeout(timer);
    if (overdue.delete(timer)) showWaiting();
  }
}

/** A File with the name that the server gives it. */
export async function fetchFile(url) {
  const { headers, content } = await request(url, {}, "blob");
  const [, name] = headers.get("Content-Disposition").match(/filename="(.+)"/);
  return new File([content], name, { type: content.type });
}

// The clock. It runs from the first move to the last, while the table is in sight and the server answers.

let banked = 0;
let since = null; // set while it runs
let playing = false;

const seconds = () => banked + (since === null ? 0 : (performance.now() - since) / 1000);

/** Sends "save" at each new second and when the clock stops, so that no time is lost with the tab or the server. */
const clock = new EventTarget();

function updateClock() {
  const wasRunning = since !== null;
  banked = seconds();
  since = playing && !document.hidden && !openDialog() && !overdue.size ? performance.now() : null;
  const text = duration(banked);
  const ticked = ui.time.textContent !== text;
  if (ticked) ui.time.textContent = text;
  if (wasRunning && (ticked || since === null)) clock.dispatchEvent(new Event("save"));
}

function setClock(time, running) {
  [banked, since, playing] = [time, null, running];
  updateClock();
}

setInterval(updateClock, 250);
document.addEventListener("visibilitychange", updateClock);
document.addEventListener("covered", updateClock);
addEventListener("pagehide", () => playing && clock.dispatchEvent(new Event("save")));

// The game

/**
 * Events: "change", with { step, agent } after a move, { fresh } after a new deal, or nothing after catching up;
 * "refusal", with the error and the cards that could not move; and "assists".
 */
class Game extends EventTarget {
  state = null;
  #queue = Promise.resolve();
  #tabs = new BroadcastChannel("spider");
  #retry = null; // set while the server is away
  #slowTurns = 0;
  #deadEnd = Promise.resolve(null);

  constructor() {
    super();
    this.#tabs.onmessage = () => this.refresh();
    document.addEventListener("visibilitychange", () => !document.hidden && this.refresh());
    clock.addEventListener("save", () => {
      // If the server refuses, the next second or the next move carries the time.
      const saving = ask("clock", { at: this.state.at, seconds: seconds() }, { keepalive: true });
      saving.catch((error) => error.offline && this.refused(error));
    });
  }

  on(name, listener) {
    this.addEventListener(name, ({ detail }) => listener(detail));
  }

  #tell(name, detail = {}) {
    this.dispatchEvent(new CustomEvent(name, { detail }));
  }

  #take(state, detail) {
    const goesOn = state.id === this.state?.id && state.deal === this.state.deal && !state.ending;
    setClock(goesOn ? Math.max(seconds(), state.seconds) : state.seconds, state.length > 0 && !state.ending);
    this.state = state;
    this.#deadEnd = this.#askForDeadEnd(state);
    this.#tell("change", detail);
  }

  async #askForDeadEnd({ at, ending, legal }) {
    if (ending || legal.includes("deal")) return null;
    // After the next frame, to leave the processor to the move. A failure here shows with the next move.
    await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
    const answer = await ask("dead_end").catch(() => null);
    return answer?.at === at ? answer.dead_end : null;
  }

  /** Resolves to why the position on the table is a dead end, "too few cards" or "no useful move", or else to null. */
  deadEnd() {
    return this.#deadEnd;
  }

  /** Requests go one at a time, so that each is made from the answer to the last. */
  inTurn(task) {
    const result = this.#queue.then(async () => {
      const start = performance.now();
      try {
        return await task();
      } finally {
        if (performance.now() - start > PATIENCE_MS) this.#slowTurns++;
      }
    });
    this.#queue = result.catch(() => {});
    return result;
  }

  /**
   * `inTurn` for what the player asks. Quick play may run ahead of the answers. But a player who gets no answer presses
   * again, or tries something else, so whatever has waited behind a slow request is refused.
   */
  ifPrompt(task) {
    const slowTurns = this.#slowTurns;
    return this.inTurn(() => {
      if (this.#slowTurns !== slowTurns) throw new Refusal("the server was slow, so your later clicks and keys were ignored");
      return task();
    });
  }

  /** Show why a request failed, and catch up if it shows that this page is behind. */
  refused(error, cards) {
    if (!(error instanceof Refusal)) throw error;
    if (error.state) this.#take(error.state);
    if (error.offline) {
      clearTimeout(this.#retry);
      this.#retry = setTimeout(() => this.refresh(), RETRY_MS);
      if (this.state) setClock(seconds(), false);
    }
    this.#tell("refusal", { error, cards });
  }

  /** Fetch the game as it stands. Resolves to the server's notices. */
  refresh() {
    return this.inTurn(async () => {
      try {
        const { state, notices } = await ask("state");
        if (state.at !== this.state?.at || this.#retry !== null) this.#take(state);
        else this.noteAssists(state);
        this.#retry = null;
        return notices;
      } catch (error) {
        this.refused(error);
        return [];
      }
    });
  }

  /** Take the assists from an answer that may have added one. */
  noteAssists({ at, assists }) {
    if (at !== this.state.at) return;
    this.state.assists = assists;
    this.#tell("assists");
  }

  async #change(question, body, detail) {
    const { state, step } = await ask(question, { ...body, at: this.state.at, seconds: seconds() });
    this.#take(state, { step, ...detail });
    this.#tabs.postMessage(null);
  }

  /** Resolves to whether the move was played. `cards` is [src, count] if the move takes any. */
  async #move(body, cards) {
    const source = () => cards && String(this.state.view.columns[cards[0]]);
    const meant = source();
    const play = () => {
      if (source() !== meant) throw new Refusal("those cards have already moved");
      return this.#change("move", body, { agent: body.agent });
    };
    try {
      await (body.agent ? this.inTurn(play) : this.ifPrompt(play));
      return true;
    } catch (error) {
      this.refused(error, cards);
      return false;
    }
  }

  /** `move` is [src, dst, count], "deal" or "undo". */
  play(move, { agent = false } = {}) {
    return this.#move({ move, agent }, Array.isArray(move) && [move[0], move[2]]);
  }

  sendToBestSpot(src, count) {
    return this.#move({ src, count }, [src, count]);
  }

  /** The legal moves from a column, as the server listed them. */
  movesFrom(src) {
    return this.state.legal.filter((move) => move[0] === src);
  }

  /** Rejects if the server refuses. `deal` is text, or null for a random one. */
  start(suits, deal, winnable = false) {
    return this.ifPrompt(() => this.#change("new", { suits, deal, winnable }, { fresh: true }));
  }

  giveUp() {
    return this.ifPrompt(() => this.#change("give_up", {}));
  }
}

export const game = new Game();
