// Requests to the server.

/** The server's refusal, or its silence. `state` is set if this page was behind the game. */
export class Refusal extends Error {
  constructor(message, { state, offline = false } = {}) {
    super(message);
    Object.assign(this, { state, offline });
  }
}

/** The headers and content of a successful response, with the content read as "text" or as a "blob". */
async function request(url, options, form) {
  let response, content;
  try {
    const send = () => fetch(url, options);
    // A second try is safe: a change names the position that it is for, so it cannot be made twice.
    response = await send().catch(send);
    content = await response[response.ok ? form : "text"]();
  } catch {
    throw new Refusal("the server has stopped: run spider-gym play again", { offline: true });
  }
  if (response.ok) return { headers: response.headers, content };
  if (response.headers.get("Content-Type") !== "application/json") {
    throw new Refusal(`the server answered ${response.status}: its terminal may say why`);
  }
  const answer = JSON.parse(content);
  throw new Refusal(answer.error, answer);
}

export async function ask(question, body = {}, options = {}) {
  const post = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const { content } = await request(`api/${question}`, { ...post, ...options }, "text");
  return JSON.parse(content);
}

/** A File with the name that the server gives it. */
export async function fetchFile(url) {
  const { headers, content } = await request(url, {}, "blob");
  const [, name] = headers.get("Content-Disposition").match(/filename="(.+)"/);
  return new File([content], name, { type: content.type });
}
