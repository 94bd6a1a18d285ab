// The page around the cards: its elements, the player's settings, double taps, the dialogs and the status line.

const DOUBLE_TAP_MS = 500;
const DOUBLE_TAP_PIXELS = 32;
const REPEATABLE = "#undo, #hint, #mute, #offers button, label, input"; // controls that a player may press again at once

/** The elements that have an id, which is put in camel case: `ui.newDialog`. */
export const ui = Object.fromEntries(
  [...document.querySelectorAll("[id]")].map((node) => [node.id.replace(/-(.)/g, (_, c) => c.toUpperCase()), node]),
);

export const deck = await (await fetch("table/deck.json")).json();

const calm = matchMedia("(prefers-reduced-motion: reduce)");
export const isCalm = () => calm.matches;

// Settings

/**
 * A switch that this browser remembers, and that its windows share: `onchange` is called when another one sets it.
 * A browser that may store nothing keeps it until the page is closed.
 */
function setting(name) {
  const remembered = (act) => {
    try {
      return act(localStorage);
    } catch {
      return null;
    }
  };
  let on = remembered((store) => store.getItem(name)) === "true";
  const shared = {
    onchange() {},
    get on() {
      return on;
    },
    set on(value) {
      on = value;
      remembered((store) => store.setItem(name, value));
    },
  };
  addEventListener("storage", ({ key, newValue }) => {
    if (key !== name) return;
    on = newValue === "true";
    shared.onchange();
  });
  return shared;
}

export const muted = setting("muted");
export const paused = setting("paused");
export const fourColours = setting("fourColours");
export const winnableOnly = setting("winnableOnly");

// Double taps. A double tap or click acts once. Its second half would deal again, move the card underneath, or press
// whatever the first half has put under the finger, so it is dropped here, before any control hears of it.

let lastTap = null; // { x, y, time, control }
let followsTap = false; // whether the latest press came close after `lastTap`, in time and in place

const controlOf = ({ target }) => target.closest("button, a, label") ?? target;

/** Whether an event of the pointer belongs to the second half of a double tap. */
export function isSecondTap(event) {
  const control = controlOf(event);
  return followsTap && !(control === lastTap.control && control.matches(REPEATABLE));
}

function noteWhetherPressFollowsTap({ clientX: x, clientY: y, timeStamp }) {
  const isNear = lastTap !== null && Math.hypot(x - lastTap.x, y - lastTap.y) < DOUBLE_TAP_PIXELS;
  followsTap = isNear && timeStamp - lastTap.time < DOUBLE_TAP_MS;
}

function dropSecondTap(event) {
  if (event.detail === 0) return; // A key or a script has pressed it.
  if (isSecondTap(event)) {
    event.preventDefault();
    event.stopPropagation();
    // A longer burst acts once too, except on the cards, where steady tapping is quick play.
    if (!lastTap.control.matches("[data-count]")) lastTap.time = event.timeStamp;
  } else {
    lastTap = { x: event.clientX, y: event.clientY, time: event.timeStamp, control: controlOf(event) };
  }
  followsTap = false;
}

addEventListener("pointerdown", noteWhetherPressFollowsTap, { capture: true });
addEventListener("mousedown", (event) => isSecondTap(event) && event.preventDefault(), { capture: true }); // or it takes the focus
addEventListener("click", dropSecondTap, { capture: true });

// Dialogs

export const openDialog = () => document.querySelector("dialog[open]");

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog[open]")) dialog.close();
}

/** Show `dialog` in place of any other; or `over` it, so that closing returns to the other as it was left. */
export function showDialog(dialog, { over = false } = {}) {
  if (!over) closeDialogs();
  dialog.showModal();
  dialog.scrollTop = 0;
  document.dispatchEvent(new Event("covered"));
}

export const whenClosed = (dialog) => new Promise((resolve) => dialog.addEventListener("close", resolve, { once: true }));

/** Put the answer to a press in `element`, and scroll its dialog as far as it takes to see it. */
export function showAnswer(element, ...content) {
  element.replaceChildren(...content);
  element.scrollIntoView({ block: "nearest" });
}

for (const dialog of document.querySelectorAll("dialog")) {
  let pressedOutside = false;
  const isOutside = ({ target, clientX: x, clientY: y }) => {
    const { left, right, top, bottom } = dialog.getBoundingClientRect();
    return target === dialog && (x < left || x > right || y < top || y > bottom);
  };
  dialog.addEventListener("pointerdown", (event) => (pressedOutside = isOutside(event)));
  dialog.addEventListener("click", (event) => {
    if (event.target.closest("[data-close]") || (pressedOutside && isOutside(event))) dialog.close();
  });
}

// The status line, under the table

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

function show(words, { tone = "", aside = "", winProbability = null, offers = {}, tool = ui.new }) {
  ui.status.className = tone;
  ui.words.textContent = words;
  ui.aside.textContent = aside;
  ui.chance.hidden = winProbability === null;
  if (winProbability !== null) {
    ui.chance.firstElementChild.textContent = percent(winProbability);
    ui.chance.style.setProperty("--chance", `${100 * winProbability}%`);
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
