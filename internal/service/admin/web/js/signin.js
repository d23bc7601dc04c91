// @ts-check
// The form that stands in for every view until the server lets the page in.

import { describeFailure, signIn } from "./client.js";
import { h } from "./dom.js";
import { t } from "./language.js";
import { small } from "./parts.js";
import { saidAlone } from "./said.js";

/** Why the last attempt failed. */
let problem = "";

/**
 * @param {string} reason why the server refuses the page
 * @returns {Element}
 */
export function signInForm(reason) {
  const plain = { autocapitalize: "off", spellcheck: "false" };
  return h(
    "form",
    { id: "signin", class: "card" },
    h("h1", null, t("Sign in")),
    h("p", { class: "muted" }, saidAlone(reason)),
    h("label", null, t("Redis user"), h("input", { name: "user", autocomplete: "username", ...plain }), small(t("Leave it empty for the token, or for Redis's default user."))),
    h("label", null, t("Password or admin token"), h("input", { id: "password", name: "password", type: "password", required: "", autocomplete: "current-password" })),
    h("button", { class: "button primary" }, t("Sign in")),
    problem !== "" && h("p", { class: "toned bad", role: "alert" }, problem),
  );
}

/** @param {HTMLFormElement} form */
export function submitSignIn(form) {
  const fields = new FormData(form);
  return attempt(String(fields.get("user")).trim(), String(fields.get("password")));
}

/** The latest attempt from a link. A view that is chosen meanwhile must wait for it, or it would be refused. */
let fromLink = Promise.resolve();

/** The demo prints a link that ends in #token= and its token. A fragment is sent to no server. */
export function signInFromLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get("token");
  if (token !== null) {
    history.replaceState(null, "", "#overview");
    fromLink = attempt("", token);
  }
  return fromLink;
}

/** @type {(user: string, password: string) => Promise<void>} */
async function attempt(user, password) {
  try {
    await signIn(user, password);
    problem = "";
  } catch (error) {
    problem = describeFailure(error);
  }
}
