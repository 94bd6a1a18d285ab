// Questions to the server.

/** The server's refusal, or its silence. `state` is set if this page was behind the game. */
export class Refusal extends Error {
  constructor(message, { state, offline = false } = {}) {
    super(message);
    Object.assign(this, { state, offline });
  }
}

export async function ask(question, body = {}, options = {}) {
  let response, text;
  try {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const send = () => fetch(`api/${question}`, { ...request, ...options });
    // A second try is safe: a change names the position that it is for, so it cannot be made twice.
    response = await send().catch(send);
    text = await response.text();
  } catch {
    throw new Refusal("the server has stopped: run spider-gym play again", { offline: true });
  }
  if (response.headers.get("Content-Type") !== "application/json") {
    throw new Refusal(`the server answered ${response.status}: its terminal may say why`);
  }
  const answer = JSON.parse(text);
  if (!response.ok) throw new Refusal(answer.error, answer);
  return answer;
}
