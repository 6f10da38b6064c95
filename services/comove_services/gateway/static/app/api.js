// Asking the gateway. Requests are short and none stays open, so any number of tabs can share a browser's connections.

const PATIENCE_MS = 60_000;

export class Unanswered extends Error {}

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// Asking the same again would get the same answer.
export const isFinal = (error) => error instanceof Refused && error.status < 500 && error.status !== 401;

// Any other error is a fault of the page, which the console should show too.
export function inWords(error) {
  if (!(error instanceof Refused || error instanceof Unanswered)) reportError(error);
  return `${error.message[0].toUpperCase()}${error.message.slice(1)}.`;
}

export function queryText(query) {
  const entries = Object.entries(query).flatMap(([name, value]) => [value].flat().map((one) => [name, one]));
  return String(new URLSearchParams(entries.filter(([, value]) => (value ?? "") !== "")));
}

function credentials() {
  const token = sessionStorage.getItem("token");
  // A header holds bytes.
  return token ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(token))}` } : {};
}

export async function get(path, query = {}, patience = PATIENCE_MS) {
  const options = { headers: credentials(), signal: AbortSignal.timeout(patience), cache: "no-store" };
  const [response, text] = await fetch(`api/${path}?${queryText(query)}`, options)
    .then(async (answer) => [answer, await answer.text()])
    .catch(() => Promise.reject(new Unanswered("the gateway does not answer")));
  if (!response.ok) throw new Refused(response.status, text || response.statusText || "refused");
  return JSON.parse(text);
}
