// Downloads. The page fetches each file itself, since a browser gives no reason for a download that fails.

import { fetchFile } from "./api.js";
import { showAnswer } from "./page.js";
import { sentence } from "./words.js";

const KEEP_MS = 60_000; // A browser may read the file a while after the click.

/** Download `url`, and say in `answer` how that went. */
export async function download(url, answer) {
  try {
    const file = await fetchFile(url);
    const href = URL.createObjectURL(file);
    Object.assign(document.createElement("a"), { href, download: file.name }).click();
    setTimeout(() => URL.revokeObjectURL(href), KEEP_MS);
    showAnswer(answer, `Exported as ${file.name}`);
  } catch (error) {
    showAnswer(answer, `Not exported. ${sentence(error.message)}`);
  }
}

/** Run `act` in place of following `link`. */
export function onFollow(link, act) {
  link.onclick = (event) => {
    event.preventDefault();
    act();
  };
}
