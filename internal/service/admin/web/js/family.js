// @ts-check
// A family's verdict and protection, as its row and a key's panel both word them.

import { h } from "./dom.js";
import { count } from "./format.js";
import { t } from "./language.js";
import { pill, small } from "./parts.js";
import { said } from "./said.js";

/** @type {Record<string, string>} */
const KINDS = { lock: t("lock"), login: t("login"), token: t("token"), throttle: t("throttle"), counter: t("counter"), polled: t("polled") };

/** @param {Family} family */
export function verdictPill({ verdict, kind, rule, vetoed }) {
  if (verdict === "cache") return pill("accent", t("cache"));
  if (verdict !== "state") return pill("quiet", t("unknown"));
  return pill(rule && !vetoed ? "warn" : "shadow", KINDS[kind] ?? t("state"));
}

/** @param {{rule: string}} subject a key or a family @param {boolean | undefined} isState */
export function standing({ rule }, isState) {
  if (!rule) return t("undeclared");
  return isState ? t("state, though {rule} covers it", { rule }) : t("cache by {rule}", { rule });
}

/** @type {(family: Family, shadow: boolean) => Label} Only readers who were spared a load make it green. */
function outcome({ protected: works, rule, vetoed, lately: { readers, loads } }, shadow) {
  if (!rule) return ["quiet", t("Not declared")];
  if (!works) return [vetoed ? "quiet" : "warn", shadow ? t("Would not be protected") : t("Not protected")];
  if (shadow) return ["shadow", t("Would be protected")];
  return readers > 2 * loads ? ["good", t("Protected")] : ["quiet", t("No stampede seen lately")];
}

/** @type {(family: Family, shadow: boolean) => Child} */
export function protection(family, shadow) {
  const [tone, verdict] = outcome(family, shadow);
  const { readers, loads } = family.lately;
  return [
    h("b", { class: `toned ${tone}` }, verdict), " · ", said(family.why),
    readers > 0 && h("p", null, t("In the last 30 to 60 s: {readers} readers missed, {loads} database loads.", { readers: count(readers), loads: count(loads) })),
    family.evidence.filter((sentence) => !family.why.includes(sentence)).map((sentence) => small(said(sentence))),
    family.ignores_placeholder && h("p", { class: "toned warn" },
      t("The application ignores its placeholder and loads anyway, so the database is not spared. Set placeholder and fallback to the value that it writes for a missing row.")),
  ];
}
