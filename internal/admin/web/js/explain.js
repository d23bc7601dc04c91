// The dialog that says what Seawall does with one key. It stays live while it is open.

import { get } from "./client.js";
import { h, patch } from "./dom.js";
import { percent, rate } from "./format.js";
import { clientList, code, keyButton, muted, place, small } from "./parts.js";

const dialog = document.getElementById("explain");
let subject = null; // { query, shown }
let leaving = false; // closeExplanation has gone back, and the browser has yet to say so
let pressedOutside = false;

/** Without a db, the server takes the one in which the key is listed. */
export function explain(key, db) {
  subject = { query: db === undefined ? { key } : { key, db }, shown: false };
  enterHistory();
  refreshExplanation();
}

// The panel has an entry of its own, so that Back closes it. The entry holds no key, since browsers store their history.
function enterHistory() {
  if (!leaving && !history.state?.explaining) history.pushState({ explaining: true }, "");
}

function hide() {
  subject = null;
  dialog.close();
  dialog.replaceChildren();
}

export function closeExplanation() {
  if (subject && !leaving && history.state?.explaining) {
    leaving = true;
    history.back();
  }
  hide();
}

addEventListener("popstate", () => {
  if (!leaving) return hide();
  leaving = false;
  if (subject) enterHistory(); // another key was chosen meanwhile
});

// Escape closes the dialog by itself. The event can come after the next key has been chosen.
dialog.addEventListener("close", () => subject?.shown && !dialog.open && closeExplanation());

// Neither the second half of the double click that opened the panel closes it, nor a drag that ends outside it.
dialog.addEventListener("pointerdown", ({ target }) => (pressedOutside = target === dialog));
dialog.addEventListener("click", ({ target, detail: clicks }) => {
  if (clicks <= 1 && ((target === dialog && pressedOutside) || target.closest("[data-close]"))) closeExplanation();
});

export async function refreshExplanation() {
  const asked = subject;
  const dismissed = () => asked !== subject || (asked.shown && !dialog.open);
  if (!asked || dismissed()) return;
  const [name, rows] = await get(`explain?${new URLSearchParams(asked.query)}`).then(
    (explanation) => {
      asked.query = { key: explanation.exact ?? explanation.key, db: explanation.db }; // it stays on the key that was found
      return [explanation.key, rowsOf(explanation)];
    },
    (error) => [asked.query.key, [["Problem", error.reason ?? "Seawall does not answer."]]],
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
  const { rule, declared, shape, family, actions, heat, hot, copy, lease, shadow, namesakes } = explanation;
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
    ["Same name", namesakes.length > 0 && namesakes.map((other) => [keyButton(other), small(place(other) || "db 0")])],
  ];
}

function describeHeat({ reads, writes, local }, hot, shadow) {
  const traffic = hot ? `Hot: reads ${rate(reads)}, writes ${rate(writes)}.` : `Not hot: reads ${rate(reads)}, writes ${rate(writes)}.`;
  if (reads === 0) return traffic;
  const share = percent(Math.min(local / reads, 1));
  return [traffic, " ", shadow ? `${share} of the reads would be served locally.` : `${share} of the reads are served locally.`];
}
