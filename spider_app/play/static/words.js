// Moves, games and numbers, as a player reads them. The words for cards and percentages are in table.js.

/** A notice and its reason, for each kind of dead end that the server names. */
export const DEAD_ENDS = {
  "no useful move": ["No useful move is left.", "No moves lead to a new card, a run or a deal."],
  "too few cards": ["Too few cards remain.", "The next deal needs a card in each of the ten columns."],
};

export const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;

/** One of the server's messages as a sentence, with "TH" as a ten and a heart. */
export function sentence(message) {
  const text = message.replace(/(?<=^| )[A2-9TJQK][SHDC](?= |:|$)/g, cardSign);
  return `${text[0].toUpperCase()}${text.slice(1)}.`;
}

/** `columns` holds the cards' names before the move. */
export function moveWords(move, columns) {
  if (move === "deal") return "deal";
  const [src, dst, length] = move;
  return `${runSigns(columns[src].slice(-length))} from column ${src} to ${dst}`;
}

export const sameMove = (one, other) => String(one) === String(other);

/** "0%" and "100%" are kept for none and all. */
export const rate = (part, whole) => (part === 0 ? "0%" : part === whole ? "100%" : percent(part / whole));

export function duration(seconds) {
  const [hours, minutes, rest] = [seconds / 3600, (seconds / 60) % 60, seconds % 60].map(Math.floor);
  const two = (number) => String(number).padStart(2, "0");
  return hours ? `${hours}:${two(minutes)}:${two(rest)}` : `${minutes}:${two(rest)}`;
}

export const dealWords = ({ suits, deal }) => `${count(suits, "suit")}, deal ${deal}`;

export const resultWords = ({ score, length, seconds }) => `Score ${score}, ${count(length, "move")}, ${duration(seconds)}`;

export function endingWords({ ending, assists, length }) {
  if (ending === "won") return assists.includes("agent") ? "Won with the planner (counts as a loss)" : "Won";
  if (ending && !length) return "Not played";
  return ending ? "Gave up" : "In progress";
}

export const helpWords = ({ assists }) => (assists.length ? `Helped: ${assists.join(", ")}` : "No help");
