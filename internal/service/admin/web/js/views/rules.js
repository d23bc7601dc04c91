// @ts-check
// The rules in force, and the Bloom filters and binlog follower that serve them.

import { h } from "../dom.js";
import { ago, bytes, count, DASH, span, whole } from "../format.js";
import { rich, t } from "../language.js";
import { card, code, empty, heading, muted, note, pill, small, table, verbatim } from "../parts.js";

/** @type {Record<string, string>} */
const FILTER_STATES = { loading: t("loading"), failed: t("failed"), ready: t("ready"), stale: t("stale") };

/** @type {View<{report: Rules}>} */
export default {
  id: "rules",
  title: t("Rules"),
  local: true,
  needs: { report: ["rules", 2] },
  render: ({ overview, report: { rules, filters, binlog } }) => [
    heading(t("Rules"), t("A key takes the first rule that matches it. A key that matches none behaves just as it does in Redis.")),
    card({}, ruleTable(rules)),
    filters.length > 0 && card({ title: t("Bloom filters") }, filterTable(filters, overview.now)),
    binlog && card({ title: t("Binlog follower") }, binlogTable(binlog)),
  ],
};

/** @param {Rule[]} rules */
function ruleTable(rules) {
  if (rules.length === 0) {
    const ways = { flag: code("--cache 'product:*'"), link: h("a", { href: "#families" }, t("suggested rules")) };
    return empty(
      t("No key is declared as cache"),
      rich("Seawall still shares reads of hot keys and sends DEL as UNLINK. Protection from stampedes, jitter and copies need a rule: start with {flag} or the {link}.", ways),
    );
  }
  return [
    table(rules, [
      [t("Match"), ({ match, hidden_by: earlier }) => [verbatim(match), earlier && small(rich("{rule} comes first, and takes all of its keys", { rule: code(earlier) }))]],
      [t("Declares"), (rule) => (rule.cache ? pill("accent", t("cache")) : pill("quiet", t("not cache")))],
      [t("Commands"), matches, "number"],
      [t("Settings"), (rule) => (rule.settings.length > 0 ? h("div", { class: "chips" }, rule.settings.map(code)) : muted(DASH)), "prose long"],
    ]),
    rules.some((rule) => !rule.matched && !rule.hidden_by)
      && note(t("If a rule has never matched, look for a typo, a prefix that the client adds, or an earlier rule that takes the same keys.")),
  ];
}

/** @param {Rule} rule whose count comes from a sample, which can miss a rule that is seldom used */
function matches({ hidden_by: earlier, matched, commands }) {
  if (earlier) return pill("warn", t("Hidden"));
  if (!matched) return pill("warn", t("Never matched"));
  return commands > 0 ? `≈ ${count(commands)}` : t("a few");
}

/** @type {(filters: Filter[], now: string) => Element} */
function filterTable(filters, now) {
  return table(filters, [
    [t("Rule"), (filter) => verbatim(filter.rule)],
    [t("Status"), ({ active, problem, state }) => [pill(active && !problem ? "good" : "warn", FILTER_STATES[state] ?? state), !active && small(t("lets every key through"))]],
    [t("Ids"), (filter) => [whole(filter.ids), filter.capacity > 0 && small(t("room for {n}", { n: count(filter.capacity) }))], "number"],
    [t("Memory"), (filter) => bytes(filter.bytes), "number"],
    [t("Loaded"), (filter) => ago(filter.loaded, now), "number"],
    [t("Problem"), (filter) => filter.problem || muted(t("None")), "prose"],
  ]);
}

/** @param {Binlog} binlog */
function binlogTable(binlog) {
  return table([binlog], [
    [t("Status"), ({ following }) => (following ? pill("good", t("Following")) : pill("bad", t("Not following")))],
    [t("Position"), ({ position }) => (position ? code(position) : DASH), "wide"],
    [t("Lag"), ({ lag_seconds: lag }) => span(lag), "number"],
    [t("Rows"), ({ rows }) => whole(rows), "number"],
    [t("Deletes"), ({ deletes }) => whole(deletes), "number"],
    [t("Problem"), ({ problem }) => problem || muted(t("None")), "prose"],
  ]);
}
