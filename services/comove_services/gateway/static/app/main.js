// One round after another: see how the gateway is, and then bring the page up to date.
import { byId } from "../shared/dom.js";
import { address } from "./addresses.js";
import { get } from "./api.js";
import { askForToken, onLogin } from "./login.js";
import { pipeline } from "./pipeline.js";
import { refreshPage, showPage } from "./router.js";
import { readFeed, showFailure, showState } from "./status.js";

const ROUND_MS = 1500, ANSWER_WITHIN_MS = 5000, FEED_WITHIN_MS = 2000;
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
let wake = () => {}, wasCatchingUp = false;

async function round() {
  const { state, ready, pairs, ...settings } = await get("summary", {}, ANSWER_WITHIN_MS);
  // A gateway that has restarted may have other monitors, and one that has caught up knows more.
  const isNew = JSON.stringify(settings) !== JSON.stringify(pipeline.settings) || (ready && wasCatchingUp);
  pipeline.settings = settings;
  wasCatchingUp = state === "catching-up";
  askForToken(false);
  showState(state);
  const reading = readFeed();
  if (!isNew) return refreshPage();
  await Promise.race([reading, pause(FEED_WITHIN_MS)]);
  showPage();
}

addEventListener("hashchange", () => {
  scrollTo(0, 0);
  byId("search").value = "";
  if (pipeline.settings) showPage();
});
document.addEventListener("visibilitychange", () => wake());
onLogin(() => wake());
byId("find").onsubmit = (event) => {
  event.preventDefault();
  location.hash = address("search", { q: byId("search").value.trim() });
};

for (;;) {
  const woken = new Promise((resolve) => (wake = resolve));
  if (!document.hidden || !pipeline.settings) {
    await round().catch((error) => {
      askForToken(error.status === 401);
      showFailure(error);
    });
  }
  await Promise.race([woken, pause(ROUND_MS)]);
}
