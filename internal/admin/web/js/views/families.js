// Keys grouped by shape, and the rules that their behaviour suggests.

import { copyButton } from "../copy.js";
import { h } from "../dom.js";
import { count, DASH, millis, percent, plural } from "../format.js";
import { body, card, code, empty, heading, note, pill, small, table } from "../parts.js";

const SHOWN = 200;

export default {
  id: "families",
  title: "Families",
  needs: { families: [`families?limit=${SHOWN + 1}`, 2], suggestions: ["suggestions", 5] },
  render: ({ overview, families, suggestions }) => [
    heading("Families", "Keys of one shape, judged by their traffic. A verdict is a guess: only a rule declares a key as cache."),
    card({}, families.length > 0
      ? [table(columns(overview.shadow), families.slice(0, SHOWN)), families.length > SHOWN && note(`These are the busiest ${SHOWN}. /api/families lists more.`)]
      : empty("No family yet", "Families form as applications read and write through Seawall: product:1 and product:2 make ", code("product:*"), ".")),
    suggested(suggestions, families),
  ],
};

function columns(shadow) {
  const protection = shadow ? ["Would be protected", "Would not be protected"] : ["Protected", "Not protected"];
  return [
    ["Family", (family) => [h("span", { class: "key" }, family.shape), small(family.rule ? `cache by ${family.rule}` : "undeclared")]],
    ["Verdict", verdict],
    ["Hit rate", ({ hits, misses }) => (hits + misses > 0 ? [percent(hits / (hits + misses)), small(`${count(hits + misses)} reads`)] : DASH), "number"],
    ["Refilled", ({ refills, leases }) => (leases ? [percent(Math.min(refills / leases, 1)), small(`of ${count(leases)} first ${leases === 1 ? "miss" : "misses"}`)] : DASH), "number"],
    ["Fill time", (family) => (family.fill_ms ? [millis(family.fill_ms), small(`recent peak ${millis(family.slow_fill_ms)}`)] : DASH), "number"],
    ["TTL", (family) => (family.ttl_ms ? millis(family.ttl_ms) : DASH), "number"],
    ["Against stampedes", (family) => [
      h("b", { class: family.protected ? "toned good" : "toned quiet" }, protection[family.protected ? 0 : 1]), " · ", family.why,
      small(family.evidence.join("; ")),
    ], "prose"],
  ];
}

function verdict({ verdict, kind, rule }) {
  if (verdict === "cache") return pill("accent", "cache");
  if (verdict !== "state") return pill("quiet", "unknown");
  return rule ? [pill("warn", kind || "state"), small("but declared as cache")] : pill("shadow", kind || "state");
}

function suggested({ rules, yaml }, families) {
  if (families.length === 0) return null;
  const line = (text) => h("span", { class: text.trimStart().startsWith("#") && "muted" }, text);
  return card(
    { title: rules > 0 ? `${plural(rules, "suggested rule")}` : "Suggested rules", aside: rules > 0 && copyButton("suggested") },
    body(h("pre", { id: "suggested" }, yaml.split(/(?<=\n)/).map(line))),
  );
}
