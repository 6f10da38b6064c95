// The form for the token. A token is kept for this tab only, and only until it is refused.
import { byId } from "../shared/dom.js";

export function onLogin(proceed) {
  byId("login").onsubmit = (event) => {
    event.preventDefault();
    sessionStorage.setItem("token", byId("token").value.replace(/[\0-\x1f\x7f]/g, "").trim());
    proceed();
  };
}

export function askForToken(isNeeded) {
  const refused = isNeeded && sessionStorage.getItem("token"), wasHidden = byId("login").hidden;
  byId("login").hidden = !isNeeded;
  byId("page").hidden = isNeeded;
  if (isNeeded && wasHidden) byId("token").focus();
  if (!refused) return;
  sessionStorage.removeItem("token");
  const hint = /[^ -~]/.test(refused) ? " It has an unusual character, such as a curly quote." : "";
  byId("refusal").textContent = `That token is wrong.${hint}`;
}
