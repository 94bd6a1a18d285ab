// The line of words under the table.

import { ui } from "./page.js";
import { percent } from "./words.js";

/**
 * `tone` is "quiet", "busy", "refused" or "urgent"; `aside` is a smaller second line; `offers` maps the labels of
 * buttons to what they do, the chief one first.
 */
export function say(words, { tone = "", aside = "", chance = null, offers = {} } = {}) {
  ui.status.className = tone;
  ui.words.textContent = words;
  ui.aside.textContent = aside;
  ui.chance.hidden = chance === null;
  if (chance !== null) {
    ui.chance.firstElementChild.textContent = percent(chance);
    ui.chance.style.setProperty("--chance", `${100 * chance}%`);
  }
  // Buttons are kept where they can be, so that one that is pressed again and again keeps the focus.
  const entries = Object.entries(offers);
  while (ui.offers.children.length > entries.length) ui.offers.lastChild.remove();
  entries.forEach(([label, act], k) => {
    const button = ui.offers.children[k] ?? addElement(ui.offers, "button", k ? "" : "primary");
    if (button.textContent !== label) button.textContent = label;
    button.onclick = () => act();
  });
}

let standing = [""];

/** Set what the line goes back to when nothing else needs saying. It takes what `say` takes. */
export function setStanding(...message) {
  standing = message;
}

export function rest() {
  say(...standing);
}

/** For screen readers alone. */
export function speak(words) {
  ui.spoken.textContent = words;
}
