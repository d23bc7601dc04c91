// @ts-check
// The actions in force, each with a way to end it early.

import { actionButton, describeRefusal, selectors, VERBS } from "../actions.js";
import { ask } from "../client.js";
import { h } from "../dom.js";
import { clock, count, rate, span, whole } from "../format.js";
import { t } from "../language.js";
import { card, empty, heading, muted, pill, small, table } from "../parts.js";

/** The last undo that failed. */
let refusal = { id: "", text: "" };

/** @param {string} id */
export async function undo(id) {
  try {
    await ask("DELETE", `actions/${encodeURIComponent(id)}`);
  } catch (error) {
    refusal = { id, text: describeRefusal(error) };
  }
}

/** @type {View} */
export default {
  id: "actions",
  title: t("Actions"),
  local: true,
  badge: ({ actions }) => actions.length > 0 && ["warn", whole(actions.length)],
  needs: { actions: ["actions", 1] },
  render: ({ actions, fleet }) => [
    heading(
      t("Actions"),
      t("Each ends by itself, outlasts a reload and is logged. To refuse a command for good, use deny in the settings."),
      actionButton({ do: "block" }, t("New action"), t("New action")),
    ),
    card({}, actions.length > 0 ? list(actions, fleet) : empty(t("No action is in force"), t("Block, limit, pin or evict from the row of a key or a client. You see what it would match before you confirm."))),
  ],
};

/** @type {(actions: Action[], fleet: Fleet) => Element} */
function list(actions, fleet) {
  const inFleet = fleet.state === "ok" || fleet.state === "unreachable";
  return table(actions, [
    [t("Action"), (action) => [pill(action.do === "block" ? "bad" : "accent", VERBS[action.do]), action.do === "limit" && [" ", rate(action.per_second)]]],
    [t("Selects"), selectors, "prose"],
    [t("Matched here"), ({ matched, refused }) => [count(matched), refused > 0 && small(t("{n} refused", { n: count(refused) }))], "number"],
    [t("Ends in"), (action) => (action.do === "evict" ? t("done") : [span(action.seconds_left), small(clock(action.until))]), "number"],
    [t("Ordered"), ({ since, by }) => [clock(since), small(by)], "number"],
    inFleet && [t("Acts on"), ({ local }) => (local ? pill("warn", t("only this proxy so far")) : muted(t("the fleet"))), "wide"],
    ["", undoButton, "act"],
  ], (action) => action.id);
}

/** @param {Action} action */
function undoButton({ id, do: verb }) {
  return [
    verb !== "evict" && h("button", { type: "button", class: "button slim", "data-undo": id }, t("Undo")),
    refusal.id === id && h("p", { class: "toned bad", role: "alert" }, refusal.text),
  ];
}
