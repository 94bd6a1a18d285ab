// What every part of the page shares: its elements, the deck, and the player's settings.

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
