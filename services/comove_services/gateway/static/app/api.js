// Asking the gateway. Requests are short and none stays open, so any number of tabs can share a browser's connections.

const PATIENCE_MS = 60_000;

export class Refused extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

// Asking the same again would get the same answer.
export const isFinal = (error) => error instanceof Refused && error.status < 500 && error.status !== 401;
export const inWords = (error) => (error instanceof Refused ? `${error.message[0].toUpperCase()}${error.message.slice(1)}.` : "The gateway does not answer.");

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
  const response = await fetch(`api/${path}?${queryText(query)}`, options);
  if (!response.ok) throw new Refused(response.status, (await response.text()) || response.statusText || "refused");
  return response.json();
}
