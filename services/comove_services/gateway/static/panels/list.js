// A panel of rows, which reads more of them when asked.
import { button, element, replace, showMessage } from "../shared/dom.js";
import { inWords } from "../app/api.js";
import { panel } from "./panel.js";

// `read(limit, earlier)` gives the `items` that follow those already shown, and may give a `note`. Where rows have a
// `ts`, `skips` offers to pass over the rest of a burst.
export function list({ read, rowOf, whenEmpty, size = 10, skips = false, ...look }) {
  const load = () => read(size + 1, []);

  function draw({ items, note }, made) {
    if (note !== undefined) made.note.textContent = note;
    if (!items.length) return showMessage(made.body, whenEmpty);
    const rows = element("div"), more = element("div.more"), shown = [];

    function add(found, limit) {
      const added = found.slice(0, limit).map(rowOf), last = found[limit - 1];
      rows.append(...added);
      shown.push(...found.slice(0, limit));
      const isBurst = skips && found[limit] && found[0].ts === found[limit].ts;
      replace(more, found[limit] && button("Show more", () => extend(shown)), isBurst && button("Skip to an earlier time", () => extend([{ ts: last.ts, id: "" }])));
      return added;
    }

    async function extend(earlier) {
      const limit = Math.max(size, Math.min(200, shown.length));
      made.isExtended = true;
      for (const each of more.children) each.disabled = true;
      try {
        add((await read(limit + 1, earlier)).items, limit)[0]?.focus({ preventScroll: true });
      } catch (error) {
        replace(more, button(`${inWords(error)} Try again`, () => extend(earlier)));
      }
    }

    add(items, size);
    replace(made.body, rows, more);
  }

  return panel({ load, draw, holds: true, ...look });
}

// Where the next page starts, in a list that is newest first.
export const cursorAfter = (earlier) => (earlier.length ? `${earlier.at(-1).ts},${earlier.at(-1).id}` : null);
