// Any number of names, of which the first are shown until more are asked for.
import { button, element } from "./dom.js";
import { count } from "./format.js";

const AT_ONCE = 2000;

export function nameList(names, make = (name) => element("span", name), first = 60) {
  const list = element("div.names");
  const show = (from, to) => {
    const made = names.slice(from, to).map(make);
    list.append(...made);
    if (to < names.length) {
      const more = button(`${count(names.length - to)} more`, () => {
        more.remove();
        show(to, to + AT_ONCE)[0].focus({ preventScroll: true });
      });
      list.append(more);
    }
    return made;
  };
  show(0, first);
  return list;
}
