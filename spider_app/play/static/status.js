// The line of words under the table.

import { ui } from "./page.js";
import { percent } from "./words.js";

let standing = ["", {}];
let offeredBy = null; // the tool whose buttons are on show

/** A button that goes while it has the focus hands the focus to the tool of the same name, or to the one it came from. */
function showOffers(offers, tool) {
  const labels = Object.keys(offers);
  const focused = ui.offers.contains(document.activeElement) ? document.activeElement.textContent : null;
  if (String(labels) !== String([...ui.offers.children].map((button) => button.textContent))) {
    ui.offers.replaceChildren();
    labels.forEach((label, k) => addElement(ui.offers, "button", k ? "" : "primary", label));
    const heir = [...ui.offers.children, ...ui.tools.children].find((button) => button.textContent === focused);
    if (focused) (heir ?? offeredBy).focus();
  }
  for (const button of ui.offers.children) button.onclick = () => offers[button.textContent]();
  offeredBy = tool;
}

function show(words, { tone = "", aside = "", chance = null, offers = {}, tool = ui.new }) {
  ui.status.className = tone;
  ui.words.textContent = words;
  ui.aside.textContent = aside;
  ui.chance.hidden = chance === null;
  if (chance !== null) {
    ui.chance.firstElementChild.textContent = percent(chance);
    ui.chance.style.setProperty("--chance", `${100 * chance}%`);
  }
  showOffers(offers, tool);
}

/**
 * `tone` is "quiet", "busy", "refused" or "urgent"; `aside` is a smaller second line; `offers` maps the labels of
 * buttons to what they do, the chief one first; `tool` is the button of the toolbar that the offers belong to.
 *
 * An urgent standing message offers the ways out of a dead end, so it stays, and lesser words go under it.
 */
export function say(words, options = {}) {
  const [notice, noticeOptions] = standing;
  if (noticeOptions.tone === "urgent" && options.tone !== "urgent") show(notice, { ...noticeOptions, aside: words });
  else show(words, options);
}

/** Set what the line goes back to when nothing else needs saying. It takes what `say` takes. */
export function setStanding(words, options = {}) {
  standing = [words, options];
}

export function rest() {
  show(...standing);
}

/** For screen readers alone. */
export function speak(words) {
  ui.spoken.textContent = words;
}
