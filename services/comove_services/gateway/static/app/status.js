// The line at the top: what is being watched, and whether what the page shows is current.
import { byId } from "../shared/dom.js";
import { duration, several } from "../shared/format.js";
import { Refused, get, inWords } from "./api.js";
import { clock } from "./clock.js";
import { pipeline } from "./pipeline.js";

const UNWELL = "UNWELL: ", PROGRESS_EVERY_MS = 10_000;
let state = "connecting", failure = null, unwell = [];
let isReading = false, progressDue = 0;

function trouble() {
  const { feed } = pipeline;
  if (failure instanceof Refused) return ["refused", failure.status === 401 ? "" : inWords(failure)];
  if (failure) return ["not answering", "The gateway does not answer. What you see may be out of date."];
  if (state === "no-broker") return ["no broker", "The gateway cannot reach Kafka. What you see may be out of date."];
  if (state === "catching-up") return ["catching up", "The gateway is still reading its topics, so lists are incomplete."];
  if (feed?.stale) return ["no ticks", `No tick has been read for ${duration(1000 * feed.quiet_seconds)}.`];
  if (feed?.newest === null) return ["waiting", ""];
  return unwell.length ? ["unwell", `The pipeline is unwell: ${unwell[0]}`] : null;
}

function watching() {
  const { settings, feed } = pipeline;
  if (!settings) return "";
  const monitors = several(settings.correlation.length + settings.discord.length + settings.entropy.length, "monitor");
  if (!feed) return monitors;
  const parts = [several(feed.streams, "stream"), monitors, `steps of ${duration(settings.step)}`];
  parts.push(feed.newest === null ? "no step has closed yet" : `up to ${clock(feed.newest)} ${settings.zone}`);
  if (feed.quiet_seconds !== null) parts.push(`last tick ${feed.quiet_seconds < 3 ? "just now" : `${duration(1000 * feed.quiet_seconds)} ago`}`);
  return parts.join(" · ");
}

function show() {
  const [label, warning] = trouble() ?? ["live", ""];
  Object.assign(byId("state"), { textContent: label, className: `badge ${label === "live" ? "live" : "trouble"}` });
  byId("watching").textContent = watching();
  if (byId("warning").textContent !== warning) byId("warning").textContent = warning;
  byId("warning").hidden = !warning;
}

// These may wait for Kafka, so the page's rounds do not wait for them.
export async function readFeed() {
  if (isReading) return;
  isReading = true;
  pipeline.feed = await get("feed").catch(() => pipeline.feed);
  isReading = false;
  show();
}

async function readProgress() {
  progressDue = Infinity;
  const lines = await get("progress").catch(() => []);
  unwell = lines.filter((line) => line.startsWith(UNWELL)).map((line) => line.slice(UNWELL.length));
  progressDue = Date.now() + PROGRESS_EVERY_MS;
}

export function showState(reported) {
  [state, failure] = [reported, null];
  byId("prefix").textContent = pipeline.settings.prefix === "comove" ? "" : pipeline.settings.prefix;
  if (Date.now() > progressDue) readProgress();
  show();
}

export function showFailure(error) {
  failure = error;
  show();
}
