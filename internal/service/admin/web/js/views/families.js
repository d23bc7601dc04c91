// @ts-check
// Keys grouped by shape, and the rules that their behaviour suggests.

import { copyButton } from "../copy.js";
import { h } from "../dom.js";
import { protection, standing, verdictPill } from "../family.js";
import { ago, count, DASH, millis, share } from "../format.js";
import { rich, t } from "../language.js";
import { body, card, code, dotted, empty, heading, muted, note, small, table, verbatim } from "../parts.js";
import { said } from "../said.js";

const SHOWN = 200;
const RACES = 10;

/** @type {View<{families: Family[], suggestions: Suggestions}>} */
export default {
  id: "families",
  title: t("Families"),
  needs: { families: [`families?limit=${SHOWN + 1}`, 2], suggestions: ["suggestions", 5] },
  render({ overview, families, suggestions }) {
    const title = heading(t("Families"), t("Keys of one shape, judged by their traffic. Only a rule declares keys as cache, and those that behave as state are left alone even then."));
    if (families.length === 0) {
      const how = rich("Families form as applications read and write through Seawall: product:1 and product:2 make {shape}.", { shape: code("product:*") });
      return [title, card({}, empty(t("No family yet"), how))];
    }
    const cut = families.length > SHOWN && note(t("These are the busiest {n}. {path} lists more.", { n: SHOWN, path: "/api/families" }));
    return [title, card({}, list(families.slice(0, SHOWN), overview.shadow), cut), races(families, overview.now), suggested(suggestions)];
  },
};

/** @type {(families: Family[], shadow: boolean) => Element} */
function list(families, shadow) {
  return table(families, [
    [t("Family"), (family) => [verbatim(family.shape), small(dotted(standing(family, family.vetoed), family.framework))]],
    [t("Verdict"), (family) => [verdictPill(family), family.verdict === "state" && family.rule && small(family.vetoed ? t("left alone") : t("but declared as cache"))]],
    [t("Hit rate"), ({ hits, misses }) => [share(hits, hits + misses), hits + misses > 0 && small(t("{n} reads", { n: count(hits + misses) }))], "number"],
    [t("Refilled"), ({ refills, leases }) => [share(refills, leases), leases > 0 && small(leases === 1 ? t("of 1 first miss") : t("of {n} first misses", { n: count(leases) }))], "number"],
    [t("Fill time"), (family) => (family.fill_ms ? [millis(family.fill_ms), small(t("recent peak {time}", { time: millis(family.slow_fill_ms) }))] : DASH), "number"],
    ["TTL", (family) => (family.ttl_ms ? millis(family.ttl_ms) : DASH), "number"],
    [t("Raced refills"), (family) => (family.raced_refills ? count(family.raced_refills) : DASH), "number"],
    [t("Against stampedes"), (family) => protection(family, shadow), "prose"],
  ]);
}

/** @type {(families: Family[], now: string) => Child} */
function races(families, now) {
  const latest = families.flatMap((family) => family.latest_races).sort((a, b) => Date.parse(b.at) - Date.parse(a.at)).slice(0, RACES);
  return latest.length > 0 && card({ title: t("Latest refills that raced an update") }, table(latest, [
    [t("Key"), (race) => verbatim(race.key)],
    [t("When"), (race) => ago(race.at, now)],
    [t("Refilled by"), (race) => verbatim(race.reader)],
    [t("Updated by"), (race) => (race.updater ? verbatim(race.updater) : DASH)],
  ]), note(t("Without delete_again, Redis may hold an old row under these keys until they expire.")));
}

/** @param {Suggestions} suggestions */
function suggested({ rules, yaml }) {
  const title = rules === 0 ? t("Suggested rules") : rules === 1 ? t("1 suggested rule") : t("{n} suggested rules", { n: rules });
  return card({ title, aside: rules > 0 && copyButton("suggested") }, body(h("pre", { id: "suggested" }, yaml.trimEnd().split("\n").map(yamlLine))));
}

/** @param {string} line in which a comment starts at a # outside quotes */
function yamlLine(line) {
  const [, setting, mark, comment] = /^((?:[^"#]|"(?:[^"\\]|\\.)*")*)(# +)(.*)$/.exec(line) ?? [];
  return [mark ? [setting, muted(mark, said(comment))] : line, "\n"];
}
