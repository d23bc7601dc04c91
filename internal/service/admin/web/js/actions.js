// @ts-check
// What the form of an action, its list and the rows that lead to it have in common.

import { describeFailure } from "./client.js";
import { h } from "./dom.js";
import { rate } from "./format.js";
import { rich, t } from "./language.js";
import { code, pill, shorten } from "./parts.js";

/** @type {Record<Verb, string>} */
export const VERBS = { block: t("Block"), limit: t("Limit"), pin: t("Pin"), evict: t("Evict") };

/** @type {(order: Order, label: string, text?: string) => Element} Opens the form, filled in with the order. */
export function actionButton(order, label, text = t("Act")) {
  return h("button", { type: "button", class: "button slim", "data-order": JSON.stringify(order), "aria-label": label }, text);
}

/** @param {KeyName} name */
export function keyActionButton({ key, exact, cut }) {
  const named = exact ?? key; // an empty selector would match every key
  return !cut && named !== "" && actionButton({ do: "limit", key: named, literal: true }, t("Act on {name}", { name: shorten(key, 80) }));
}

/** @param {Action} action */
export const verbPill = ({ do: verb, per_second: perSecond }) => [pill(verb === "block" ? "bad" : "accent", VERBS[verb]), verb === "limit" && [" ", rate(perSecond)]];

/** @param {Action} action */
export function selectors({ key, client, command }) {
  return [
    key && rich("keys {glob}", { glob: code(shorten(key, 200)) }),
    client && rich("client {name}", { name: code(shorten(client, 200)) }),
    command && rich("command {name}", { name: code(command) }),
  ].map((line) => line && h("div", null, line));
}

/** @param {unknown} error from ordering or undoing an action */
export function describeRefusal(error) {
  const needsToken = /** @type {Failure} */ (error).status === 401;
  return needsToken ? t("A Redis login may only look. To act, sign out and sign in with admin_token.") : describeFailure(error);
}
