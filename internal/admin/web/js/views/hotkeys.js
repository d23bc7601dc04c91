// Keys that are hot now, and those that were.

import { h } from "../dom.js";
import { ago, between, bytes, clock, count, DASH, percent, whole } from "../format.js";
import { card, clientList, empty, heading, keyButton, keyId, meter, note, place, small, sparkline, table } from "../parts.js";

const SHOWN = 50;

export default {
  id: "hotkeys",
  title: "Hot keys",
  badge: ({ hot_keys: hot }) => hot > 0 && ["accent", whole(hot)],
  needs: { keys: [`hotkeys?limit=${SHOWN}`, 1], past: ["hotkeys/past", 3] },
  render: ({ overview, keys, past }) => [
    heading("Hot keys", `Keys read or written ${whole(overview.thresholds.hot_reads)} times a second or more. Choose one to see what is done with it.`, explainForm()),
    card({}, current(keys, overview)),
    card({ title: "Earlier", aside: "each spell of heat, as it was at its peak" }, earlier(past, overview)),
  ],
};

function explainForm() {
  return h(
    "form",
    null,
    h("input", { name: "key", required: "", placeholder: "Any key, such as product:1", "aria-label": "Key to explain", autocomplete: "off", autocapitalize: "off", spellcheck: "false" }),
    h("button", { class: "button" }, "Explain"),
  );
}

const name = (key) => [keyButton(key), small(place(key), !key.cut && [" · ", key.rule ? `cache by ${key.rule}` : "undeclared"])];
const clients = ["Top clients", (key) => clientList(key.clients), "wide"];

function current(keys, { shadow, now, hot_keys: total }) {
  if (keys.length === 0) return empty("No key is hot", "A key shows here within two seconds of turning hot, with the applications that ask for it.");
  const local = ({ local, reads }) => (reads > 0 ? [percent(Math.min(local / reads, 1)), meter(local / reads, "teal")] : DASH);
  const columns = [
    ["Key", name],
    ["Last minute", (key) => sparkline(key.trend)],
    ["Reads/s", (key) => h("b", null, count(key.reads)), "number"],
    ["Writes/s", (key) => count(key.writes), "number"],
    [shadow ? "Would be local" : "Served locally", local, "number"],
    ["Last reply", (key) => (key.bytes ? bytes(key.bytes) : DASH), "number"],
    ["Hot for", (key) => between(key.since, now), "number"],
    clients,
  ];
  return [table(columns, keys, keyId), total > SHOWN && note(`These are the hottest ${SHOWN} of ${whole(total)}. /api/hotkeys lists them all.`)];
}

function earlier(past, { now }) {
  if (past.length === 0) return empty("None yet", "A hot key moves here when it cools, so that an incident can be traced after it is over.");
  return table([
    ["Key", name],
    ["Its last minute", (key) => sparkline(key.trend, 120, "slate")],
    ["Peak reads/s", (key) => count(key.reads), "number"],
    ["Writes/s", (key) => count(key.writes), "number"],
    ["Lasted", (key) => between(key.since, key.until), "number"],
    ["Cooled", (key) => [clock(key.until), small(ago(key.until, now))], "number"],
    clients,
  ], past, (key) => `${key.until} ${keyId(key)}`);
}
