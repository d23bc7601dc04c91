// @ts-check
// Keys that are hot now, and those that were.

import { keyActionButton } from "../actions.js";
import { h } from "../dom.js";
import { standing } from "../family.js";
import { ago, between, bytes, clock, count, DASH, share, whole } from "../format.js";
import { t } from "../language.js";
import { card, clientList, dotted, empty, heading, keyButton, keyId, meter, note, place, small, sparkline, table } from "../parts.js";
import { said } from "../said.js";

const SHOWN = 50;

/** @type {View<{keys: HotKey[], past: PastHotKey[]}>} */
export default {
  id: "hotkeys",
  title: t("Hot keys"),
  badge: ({ overview: { hot_keys: hot } }) => hot > 0 && ["accent", whole(hot)],
  needs: { keys: [`hotkeys?limit=${SHOWN}`, 1], past: ["hotkeys/past", 3] },
  render: ({ overview, keys, past }) => [
    heading(t("Hot keys"), t("Keys read or written {n} times a second or more. Choose one to see what is done with it.", { n: whole(overview.thresholds.hot_reads) }), explainForm()),
    card({}, current(keys, overview)),
    card({ title: t("Earlier"), aside: t("keys that were hot on this proxy, as they were at their peak") }, earlier(past, overview)),
  ],
};

function explainForm() {
  const plain = { autocomplete: "off", autocapitalize: "off", spellcheck: "false" };
  return h(
    "form",
    null,
    h("input", { name: "key", required: "", placeholder: t("Any key, such as product:1"), "aria-label": t("Key to explain"), ...plain }),
    h("button", { class: "button" }, t("Explain")),
  );
}

/** @type {Column<HotKey>} */
const name = [t("Key"), (key) => [keyButton(key), small(dotted(place(key), !key.cut && standing(key, key.state))), key.no_copy && small(t("no copy is used: {reason}", { reason: said(key.no_copy) }))]];

/** @type {Column<HotKey>} */
const clients = [t("Top clients"), (key) => clientList(key.clients), "wide"];

/** @type {(keys: HotKey[], overview: Overview) => Child} */
function current(keys, { shadow, now, hot_keys: total }) {
  if (keys.length === 0) return empty(t("No key is hot"), t("A key shows here within two seconds of turning hot, with the applications that ask for it."));
  return [
    table(keys, [
      name,
      keys.some((key) => key.trend) && [t("Last minute"), (key) => sparkline(key.trend)],
      [t("Reads/s"), (key) => h("b", null, count(key.reads)), "number"],
      [t("Writes/s"), (key) => count(key.writes), "number"],
      [shadow ? t("Would be taken off Redis") : t("Taken off Redis"), ({ local, reads }) => [share(local, reads), reads > 0 && meter(local / reads, "teal")], "number"],
      [t("Last reply"), (key) => (key.bytes ? bytes(key.bytes) : DASH), "number"],
      [t("Hot for"), (key) => between(key.since, now), "number"],
      clients,
      ["", keyActionButton, "act"],
    ], keyId),
    total > SHOWN && note(t("These are the hottest {n} of {all}. {path} lists more.", { n: SHOWN, all: whole(total), path: "/api/hotkeys" })),
  ];
}

/** @type {(past: PastHotKey[], overview: Overview) => Child} */
function earlier(past, { now }) {
  if (past.length === 0) return empty(t("None yet"), t("A hot key moves here when it cools, so that an incident can be traced after it is over."));
  return table(past, [
    name,
    [t("Its last minute"), (key) => sparkline(key.trend, 120, "slate")],
    [t("Peak reads/s"), (key) => count(key.reads), "number"],
    [t("Writes/s"), (key) => count(key.writes), "number"],
    [t("Lasted"), (key) => between(key.since, key.until), "number"],
    [t("Cooled"), (key) => [clock(key.until), small(ago(key.until, now))], "number"],
    clients,
  ], (key) => `${key.until} ${keyId(key)}`);
}
