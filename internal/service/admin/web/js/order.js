// @ts-check
// The form that orders an action. Only what has been previewed can be confirmed, and any edit takes the preview away.

import { describeRefusal, selectors, VERBS } from "./actions.js";
import { ask } from "./client.js";
import { h } from "./dom.js";
import { count, millis, percent, rate, span, whole } from "./format.js";
import { t } from "./language.js";
import { closePanel, details, openPanel, refreshPanel } from "./panel.js";
import { choice, clientList, code, muted, shorten, small, verbatim } from "./parts.js";

const DURATIONS_MINUTES = [1, 10, 60, 360, 1440];

/** @type {Record<Verb, string>} */
const EFFECTS = {
  block: t("Matching commands get an error, and do not reach Redis."),
  limit: t("Matching commands over the rate are delayed, and refused if they would wait too long. Other clients do not wait."),
  pin: t("The keys are declared as cache, and read from a local copy."),
  evict: t("The keys' local copies are dropped. Redis is not changed."),
};

/** @type {Record<string, string>} */
const WARNINGS = {
  matches_nothing: t("Nothing matched while traffic was watched. Check the spelling."),
  matches_most: t("This matches over half of all commands."),
  lower_limit: t("A lower limit also applies to these commands. To raise their rate, undo that one."),
  replaces: t("This replaces the limit that is in force for the same commands."),
  declares: t("No rule declares these keys as cache. Pin them only if a slightly old value does no harm."),
  stays_exact: t("Some of these keys get no copy, because a rule excepts them or they are state."),
  written: t("These keys are written about as often as they are read, so a copy will seldom be of use."),
  shadow: t("Shadow mode serves no copies, so a pin does nothing."),
};

/**
 * One opening of the form. An edit replaces its attempt, so a late answer to an earlier one is shown nowhere.
 * @typedef {{preview?: Preview, busy?: boolean, problem?: string}} Attempt
 * @type {{order: Order, attempt: Attempt}}
 */
let draft;

/** @param {Order} order */
export function openOrder(order) {
  const own = { order: { per_second: 100, for: "10m", ...order }, attempt: {} };
  draft = own;
  openPanel({ label: t("New action"), title: () => t("New action"), content: () => [form(own.order), outcome(own.attempt)] });
}

/** @type {(name: string, value: string) => void} */
export function editOrder(name, value) {
  Object.assign(draft.order, { [name]: name === "per_second" ? Number(value) : value });
  draft.attempt = {};
  refreshPanel();
}

/** @param {Verb} verb */
const actsOnCommands = (verb) => verb === "block" || verb === "limit";

/** @type {(order: Order) => Order} Without what is left in the fields that its verb hides. */
function asSent({ do: verb, key, literal, client, command, per_second: perSecond, for: length }) {
  return {
    do: verb, key, literal,
    ...(actsOnCommands(verb) && { client: client?.trim(), command: command?.trim() }),
    ...(verb === "limit" && { per_second: perSecond }),
    ...(verb !== "evict" && { for: length }),
  };
}

/** @type {(attempt: Attempt, call: () => Promise<void>) => Promise<void>} */
async function run(attempt, call) {
  if (attempt.busy) return;
  Object.assign(attempt, { busy: true, problem: "" });
  refreshPanel();
  try {
    await call();
  } catch (error) {
    attempt.problem = describeRefusal(error);
  }
  attempt.busy = false;
  refreshPanel();
}

export function previewOrder() {
  const { order, attempt } = draft;
  return run(attempt, async () => {
    attempt.preview = undefined;
    attempt.preview = await ask("POST", "actions/preview", asSent(order));
  });
}

export function confirmOrder() {
  const own = draft;
  return run(own.attempt, async () => {
    await ask("POST", "actions", asSent(own.order));
    if (own === draft) closePanel();
  });
}

/** @param {Order} order */
function form(order) {
  const onCommands = actsOnCommands(order.do);
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  /** @type {(name: "key" | "client" | "command" | "per_second", label: string, attributes: Attributes) => Element} */
  const field = (name, label, attributes) => h("label", { "data-row": name }, label, h("input", { name, value: order[name], ...plain, ...attributes }));
  const lengths = DURATIONS_MINUTES.map((minutes) => h("option", { value: `${minutes}m`, selected: order.for === `${minutes}m` }, span(minutes * 60)));
  return h(
    "form",
    { id: "order" },
    h("div", { class: "across" }, choice(t("Action"), "verb", Object.entries(VERBS), order.do), small(EFFECTS[order.do])),
    order.literal
      ? h("div", { class: "across" }, small(t("Key")), verbatim(shorten(order.key ?? "", 200)))
      : field("key", t("Keys that match"), { required: !onCommands, placeholder: onCommands ? t("any") : "product:*" }),
    onCommands && [field("client", t("Client: name, host or name@host"), { placeholder: t("any") }), field("command", t("Command"), { placeholder: t("any") })],
    order.do === "limit" && field("per_second", t("Commands a second, on each proxy"), { type: "number", min: 1, required: true }),
    order.do !== "evict" && h("label", { "data-row": "for" }, t("Ends by itself after"), h("select", { name: "for" }, lengths)),
    h("div", { class: "across", "data-row": "submit" }, h("button", { class: "button" }, t("Preview"))),
  );
}

/** @type {(warning: string, preview: Preview) => string} */
function wordWarning(warning, { members }) {
  if (warning === "matches_nothing" && members > 1) return t("Nothing matched on this proxy. The others' traffic was not watched.");
  return WARNINGS[warning] ?? warning;
}

/** @param {Attempt} attempt */
function outcome({ preview, busy, problem }) {
  return h(
    "div",
    { id: "preview", "aria-live": "polite" },
    preview ? matches(preview) : busy && h("p", null, muted(t("Watching the traffic…"))),
    // This part sticks to the bottom of the panel, so that nobody confirms without seeing the warnings.
    (preview || Boolean(problem)) && h("div", { class: "buttons", "data-row": "confirm" },
      preview?.warnings.map((warning) => h("p", { class: "toned warn" }, wordWarning(warning, preview))),
      Boolean(problem) && h("p", { class: "toned bad", role: "alert" }, problem),
      preview && h("button", { type: "button", id: "confirm", class: "button primary" }, t("Confirm: {action}", { action: VERBS[preview.action.do] }))),
  );
}

/** @param {Preview} preview */
function matches({ action, seconds, per_second: perSecond, share, clients, more_clients: more, commands, keys, copies, members }) {
  /** @param {NameMatches[]} names */
  const list = (names) => names.length > 0 && names.map(({ name, per_second: pace }) => h("div", null, code(shorten(name, 80)), " ", muted(rate(pace))));
  return details([
    [t("Selects"), selectors(action)],
    [t("Matches"), [
      t("{n} commands a second, {share} of all", { n: count(perSecond), share: percent(share) }),
      small(t("watched on this proxy for {time}", { time: millis(seconds * 1000) })),
    ]],
    [t("Clients"), clients.length > 0 && [clientList(clients, clients.length), more > 0 && muted(t("and {n} more", { n: more }))]],
    [t("Commands"), list(commands)],
    [t("Keys"), list(keys)],
    [t("Copies"), !actsOnCommands(action.do) && whole(copies)],
    [t("Acts on"), members > 1 ? t("all {n} proxies of the fleet", { n: whole(members) }) : t("this proxy")],
  ]);
}
