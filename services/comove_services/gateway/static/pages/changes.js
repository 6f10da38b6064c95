// Choose a period for the streams that changed most in it, and add a stream for those that moved with it.
import { heading } from "../shared/cards.js";
import { address, periodIn, streamLink } from "../app/addresses.js";
import { Refused, get } from "../app/api.js";
import { hasReached, pipeline, stepsAfter } from "../app/pipeline.js";
import { changeList, similarList, surroundings } from "../panels/changes.js";
import { PERIOD, filters } from "../panels/form.js";
import { markOver, valuesPanel } from "../panels/values.js";

const USUAL_STEPS = 60;

export async function changesPage(query) {
  const { q, stream } = query, period = periodIn(query);
  if (period.from === undefined || period.to === undefined) {
    const { newest } = await get("feed"), to = period.to ?? newest;
    if (to === null) throw new Refused(503, "no step has closed yet");
    return location.replace(address("changes", { q, stream, from: period.from ?? stepsAfter(to, 1 - USUAL_STEPS), to }));
  }
  const span = { ...period, ...surroundings(Math.min(1e5, Math.round((period.to - period.from) / pipeline.settings.step))) };
  const look = { title: "Values", note: streamLink(stream ?? "", period), isSettled: () => hasReached(stepsAfter(period.to, span.after)) };
  const fields = [...PERIOD, { name: "q", label: "Only names with", placeholder: "any words" }, { name: "stream", label: "What moved with", placeholder: "a stream's name" }];
  return [
    heading("What changed", "A score of 3 means that a stream went three times as far as it had before. Pick one to see what moved with it."),
    filters("changes", query, fields),
    stream && valuesPanel(stream, span, () => [markOver(period.from, period.to)], look),
    stream && similarList(stream, period, q),
    changeList(period, q, { wide: !stream }),
  ];
}
