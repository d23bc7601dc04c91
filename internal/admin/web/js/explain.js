// The dialog that says what Seawall does with one key. It stays live while it is open.

import { get } from "./client.js";
import { h, patch } from "./dom.js";
import { percent, rate } from "./format.js";
import { clientList, code, muted, place, small } from "./parts.js";

const dialog = document.getElementById("explain");
let subject = null; // { key, db, shown }

export function explain(key, db) {
  subject = { key, db, shown: false };
  refreshExplanation();
}

export function closeExplanation() {
  subject = null;
  dialog.close();
  dialog.replaceChildren();
}

export async function refreshExplanation() {
  const asked = subject;
  // Not by the dialog's close event, which can come after the next key has been chosen.
  const dismissed = () => asked !== subject || (asked.shown && !dialog.open);
  if (!asked || dismissed()) return;
  const [name, rows] = await get(`explain?${new URLSearchParams({ key: asked.key, db: asked.db })}`).then(
    (explanation) => [explanation.key, rowsOf(explanation)],
    (error) => [asked.key, [["Problem", error.reason ?? "Seawall does not answer."]]],
  );
  if (dismissed()) return;
  patch(
    dialog,
    h("header", null, h("h2", { class: "key" }, name), h("button", { type: "button", class: "icon", "data-close": "true", "aria-label": "Close" }, "×")),
    h("dl", null, rows.filter(([, value]) => value).map(([label, value]) => [h("dt", null, label), h("dd", null, value)])),
  );
  if (!dialog.open) dialog.showModal();
  asked.shown = true;
}

function rowsOf(explanation) {
  const { rule, declared, shape, family, actions, heat, hot, copy, lease, shadow } = explanation;
  const standing = declared ? " declares it as cache" : " leaves it undeclared";
  return [
    ["Rule", rule ? [code(rule.match), standing, small(rule.settings.join(" · "))] : "None matches, so the key is exact."],
    ["Family", [code(shape), family ? [` · ${family.kind || family.verdict}`, small(family.why)] : muted(" · no traffic seen")]],
    [shadow ? "Would do" : "Handling", actions.length > 0 && h("ul", null, actions.map((action) => h("li", null, action)))],
    ["Heat", heat ? describeHeat(heat, hot, shadow) : muted("Cold")],
    ["Clients", heat?.clients.length > 0 && clientList(heat.clients)],
    ["Copy", copy || muted("None")],
    ["Lease", lease || muted("None")],
    ["Where", place(explanation)],
  ];
}

function describeHeat({ reads, writes, local }, hot, shadow) {
  return `${hot ? "Hot" : "Not hot"}: reads ${rate(reads)}, writes ${rate(writes)}, ${percent(reads ? Math.min(local / reads, 1) : 0)} ${shadow ? "would be " : ""}served locally`;
}
