// @ts-check
// A family's verdict and protection, as its row and a key's panel both word them.

import { h } from "./dom.js";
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

/** @type {(family: Family, shadow: boolean) => Child} */
export function protection(family, shadow) {
  const [yes, no] = shadow ? [t("Would be protected"), t("Would not be protected")] : [t("Protected"), t("Not protected")];
  return [
    h("b", { class: family.protected ? "toned good" : "toned quiet" }, family.protected ? yes : no), " · ", said(family.why),
    family.evidence.filter((sentence) => !family.why.includes(sentence)).map((sentence) => small(said(sentence))),
    family.ignores_placeholder && h("p", { class: "toned warn" },
      t("The application ignores its placeholder and loads anyway, so the database is not spared. Set placeholder and fallback to the value that it writes for a missing row.")),
  ];
}
