// The page around the cards: its elements, the player's settings, the dialogs, and the status line under the table.

/** The elements that have an id, which is put in camel case: `ui.newDialog`. */
export const ui = Object.fromEntries(
  [...document.querySelectorAll("[id]")].map((node) => [node.id.replace(/-(.)/g, (_, c) => c.toUpperCase()), node]),
);

export const deck = await (await fetch("table/deck.json")).json();

const calm = matchMedia("(prefers-reduced-motion: reduce)");
export const isCalm = () => calm.matches;

export const openDialog = () => document.querySelector("dialog[open]");

export function showDialog(dialog) {
  openDialog()?.close();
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

/** A switch that this browser remembers. One that may store nothing keeps it until the page is closed. */
function setting(name) {
  const remembered = (act) => {
    try {
      return act(localStorage);
    } catch {
      return null;
    }
  };
  let on = remembered((store) => store.getItem(name)) === "true";
  return {
    get on() {
      return on;
    },
    set on(value) {
      on = value;
      remembered((store) => store.setItem(name, value));
    },
  };
}

export const muted = setting("muted");
export const paused = setting("paused");
export const fourColours = setting("fourColours");
export const winnableOnly = setting("winnableOnly");

// The status line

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
