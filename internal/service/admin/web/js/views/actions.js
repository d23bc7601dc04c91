// @ts-check
// The actions in force, each with a way to end it early, and those that have ended.

import { actionButton, describeRefusal, selectors, verbPill } from "../actions.js";
import { ask } from "../client.js";
import { h } from "../dom.js";
import { clock, count, span, whole } from "../format.js";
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
  badge({ actions, ended }) {
    const open = actions.length + ended.filter((action) => action.elsewhere).length;
    return open > 0 && ["warn", whole(open)];
  },
  needs: { actions: ["actions", 1], ended: ["actions/ended", 1] },
  render: ({ actions, ended, fleet }) => [
    heading(
      t("Actions"),
      t("Each ends by itself, outlasts a reload and is logged. To refuse a command for good, use deny in the settings."),
      actionButton({ do: "block" }, t("New action"), t("New action")),
    ),
    card({}, actions.length > 0 ? list(actions, fleet) : nothing(ended)),
    ended.length > 0 && card({ title: t("Ended") }, endedList(ended)),
  ],
};

/** @param {Action[]} ended */
function nothing(ended) {
  return ended.some((action) => action.elsewhere)
    ? empty(t("An undone action is still in force on the other proxies"), t("They hear of it through Redis, which has not accepted the write. Seawall keeps trying."))
    : empty(t("No action is in force"), t("Block, limit, pin or evict from the row of a key or a client. You see what it would match before you confirm."));
}

/** @type {Column<Action>[]} */
const WHAT = [
  [t("Action"), verbPill],
  [t("Selects"), selectors, "prose"],
  [t("Matched here"), ({ matched, refused }) => [count(matched), refused > 0 && small(t("{n} refused", { n: count(refused) }))], "number"],
];

/** @param {Action[]} ended */
function endedList(ended) {
  return table(ended, [
    ...WHAT,
    [t("Ordered"), ({ since }) => clock(since), "number"],
    [t("Ended"), ({ ended: at, until, undone, by }) => [clock(at ?? until), small(undone ? t("undone by {address}", { address: by }) : t("by itself"))], "number"],
    ["", ({ elsewhere }) => elsewhere && pill("bad", t("still in force on the other proxies")), "wide"],
  ], (action) => action.id);
}

/** @type {(actions: Action[], fleet: Fleet) => Element} */
function list(actions, fleet) {
  const inFleet = fleet.state === "ok" || fleet.state === "unreachable";
  return table(actions, [
    ...WHAT,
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
