// Effects: small sounds, made on the spot, and the celebration of a win.

import { board } from "./board.js";
import { ask, game } from "./game.js";
import { isCalm, muted, ui } from "./page.js";
import { helpWords, resultWords } from "./words.js";

// Sounds

let audio, noise;

/** Send `source` to the speakers, starting at `volume` and dying away over `length` seconds. */
function ring(source, output, delay, length, volume) {
  const [start, gain] = [audio.currentTime + delay, audio.createGain()];
  gain.gain.setValueAtTime(0, start);
  gain.gain.linearRampToValueAtTime(volume, start + 0.004);
  gain.gain.exponentialRampToValueAtTime(0.0005, start + length);
  output.connect(gain).connect(audio.destination);
  source.start(start);
  source.stop(start + length);
}

function note(frequency, delay, length = 0.35, volume = 0.09) {
  const tone = new OscillatorNode(audio, { type: "triangle", frequency });
  ring(tone, tone, delay, length, volume);
}

/** A card landing on felt. */
function snap(frequency, delay = 0) {
  const source = new AudioBufferSourceNode(audio, { buffer: noise });
  ring(source, source.connect(new BiquadFilterNode(audio, { type: "bandpass", frequency })), delay, 0.07, 0.3);
}

const tune = (semitones, gap, delay) => semitones.forEach((k, i) => note(523.25 * 2 ** (k / 12), delay + i * gap));

const SOUNDS = {
  move: () => snap(1500),
  flip: () => (snap(1500), snap(3200, 0.1)),
  undo: () => snap(800),
  deal: () => Array.from({ length: 10 }, (_, k) => snap(1700 + 90 * k, 0.035 * k)),
  run: () => (snap(1500), tune([0, 4, 7, 12], 0.07, 0.15)),
  win: () => tune([0, 4, 7, 12, 7, 12, 16, 19, 24], 0.12, 0.2),
  refusal: () => (note(165, 0, 0.12, 0.14), note(131, 0.09, 0.18, 0.14)),
};

function playNow(name) {
  if (!audio) {
    audio = new AudioContext();
    noise = audio.createBuffer(1, audio.sampleRate / 10, audio.sampleRate);
    noise.copyToChannel(Float32Array.from({ length: noise.length }, () => 2 * Math.random() - 1), 0);
  }
  if (audio.state === "suspended") audio.resume();
  SOUNDS[name]();
}

/** It waits for the next frame, as opening the speakers can take longer than a move may. */
export function sound(name) {
  if (!muted.on) requestAnimationFrame(() => setTimeout(playNow, 0, name));
}

// A win: the whole pack leaves the foundations for a wreath around the result.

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
  const { statistics } = await ask("games");
  const record = statistics.find(({ suits }) => suits === state.suits);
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
