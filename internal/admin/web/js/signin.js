// @ts-check
// The form that stands in for every view until the server lets the page in.

import { signIn } from "./client.js";
import { h } from "./dom.js";
import { small } from "./parts.js";

/** Why the last attempt failed. */
let problem = "";

/**
 * @param {string} clause an error in the server's words
 * @returns {string}
 */
const sentence = (clause) => `${clause[0].toUpperCase()}${clause.slice(1)}.`;

/**
 * @param {string} reason why the server refuses the page
 * @returns {Element}
 */
export function signInForm(reason) {
  const plain = { autocapitalize: "off", spellcheck: "false" };
  return h(
    "form",
    { id: "signin", class: "card" },
    h("h1", null, "Sign in"),
    h("p", { class: "muted" }, sentence(reason)),
    h("label", null, "Redis user", h("input", { name: "user", autocomplete: "username", ...plain }), small("Leave it empty for the token, or for Redis's default user.")),
    h("label", null, "Password or admin token", h("input", { name: "password", type: "password", required: "", autocomplete: "current-password" })),
    h("button", { class: "button" }, "Sign in"),
    problem !== "" && h("p", { class: "toned bad", role: "alert" }, problem),
  );
}

/**
 * @param {HTMLFormElement} form
 * @returns {Promise<void>}
 */
export async function submitSignIn(form) {
  const fields = new FormData(form);
  try {
    await signIn(String(fields.get("user")).trim(), String(fields.get("password")));
    problem = "";
  } catch (error) {
    const { reason } = /** @type {{reason?: string}} */ (error);
    problem = reason ? sentence(reason) : "Seawall does not answer.";
  }
}
