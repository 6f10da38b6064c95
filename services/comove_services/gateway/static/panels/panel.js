// A card that keeps itself fresh.
import { card } from "../shared/cards.js";
import { button, element, showMessage } from "../shared/dom.js";
import { inWords, isFinal } from "../app/api.js";

// A panel spends at most about a fifth of its time reading.
const REST = 4;

function isInUse({ body }) {
  const { top, bottom } = body.getBoundingClientRect();
  return body.matches(":hover, :focus-within") || (top < 0 && bottom > 0);
}

// A card that shows what `load` gives, through `draw(data, card)`, until it `isSettled`. One that `holds` keeps still
// while someone uses it, and offers what is new instead.
export function panel({ load, draw, isSettled = () => false, holds = false, ...look }) {
  const made = card(look, element("p.empty", "Reading…"));
  const news = Object.assign(button("Show new", () => made.reload()), { className: "news", hidden: true });
  made.firstChild.append(news);
  let shown = null, due = 0, turn = 0;

  made.refresh = async () => {
    if (performance.now() < due) return;
    const started = performance.now(), isLast = isSettled(), own = ++turn;
    due = Infinity;
    const [data, error] = await load().then((found) => [found], (failure) => [null, failure]);
    if (own !== turn || !made.isConnected) return;
    if (!(error ? isFinal(error) && isLast : isLast)) due = performance.now() + REST * (performance.now() - started);
    if (error) return shown ?? showMessage(made.body, inWords(error));
    const text = JSON.stringify(data);
    news.hidden = !(holds && shown && text !== shown && (made.isExtended || isInUse(made)));
    if (text === shown || !news.hidden) return;
    [shown, made.isExtended] = [text, false];
    draw(data, made);
  };
  made.reload = () => {
    [shown, due] = [null, 0];
    return made.refresh();
  };
  return made;
}

export const once = () => true;
