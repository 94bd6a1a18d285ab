// The timer. It runs from the first move to the last, while the table is in sight.

import { openDialog, ui } from "./page.js";
import { duration } from "./words.js";

let banked = 0;
let since = null; // set while it runs
let playing = false;

export const seconds = () => banked + (since === null ? 0 : (performance.now() - since) / 1000);

/** Sends "save" at each new second and when the clock stops, so that no time is lost with the tab or the server. */
export const clock = new EventTarget();

function update() {
  const wasRunning = since !== null;
  banked = seconds();
  since = playing && !document.hidden && !openDialog() ? performance.now() : null;
  const text = duration(banked);
  const ticked = ui.time.textContent !== text;
  if (ticked) ui.time.textContent = text;
  if (wasRunning && (ticked || since === null)) clock.dispatchEvent(new Event("save"));
}

export function setClock(time, running) {
  [banked, since, playing] = [time, null, running];
  update();
}

setInterval(update, 250);
document.addEventListener("visibilitychange", update);
document.addEventListener("covered", update);
addEventListener("pagehide", () => playing && clock.dispatchEvent(new Event("save")));
