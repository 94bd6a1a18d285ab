// Small sounds, made on the spot.

import { muted } from "./page.js";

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
