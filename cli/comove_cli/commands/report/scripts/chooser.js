// Rows of which one is open, with its detail right under it, so that it never opens off screen.
import { button, element, replace, row } from "shared/dom.js";

// `cellsOf` gives what `row` takes, and `show(item, target)` draws the detail. The first is open if `opens`.
export function chooser(items, cellsOf, show, { size = 8, opens = true } = {}) {
  const detail = element("div.detail");
  let current = null;

  function open(made, item) {
    current?.removeAttribute("aria-current");
    (current = made).ariaCurrent = "true";
    replace(detail);
    made.after(detail);
    return show(item, detail);
  }

  // Closing a detail above would move the row away from under the pointer.
  async function pick(made, item) {
    const { top } = made.getBoundingClientRect();
    await open(made, item);
    scrollBy(0, made.getBoundingClientRect().top - top);
    detail.scrollIntoView({ block: "nearest" });
  }

  const rowOf = (item) => row({ ...cellsOf(item), onclick: (event) => pick(event.currentTarget, item) });
  const rows = element("div", items.slice(0, size).map(rowOf)), more = element("div.more");
  let shown = size;
  function extend() {
    const added = items.slice(shown, (shown *= 5)).map(rowOf);
    rows.append(...added);
    added[0].focus({ preventScroll: true });
    if (shown >= items.length) more.replaceChildren();
  }
  if (items.length > size) more.append(button("Show more", extend));
  // A chart needs its width, which it has once the page is put together.
  if (opens && items.length) queueMicrotask(() => open(rows.firstChild, items[0]));
  return [rows, more];
}
