// @ts-check
// Whether Redis is there, for every view to say.

import { span } from "./format.js";
import { t } from "./language.js";
import { said } from "./said.js";

/**
 * The proxy notices an outage from its clients' commands, and the admin port from its own questions.
 * @param {Primary} node
 */
export const isAway = (node) => !node.up || Boolean(node.silent_seconds);

/** @type {(backend: Backend) => {title: string, detail: string} | null} It is null while every primary answers. */
export function outageOf({ ready, nodes }) {
  const away = nodes.filter(isAway);
  if (away.length === 0) return ready ? null : { title: t("Redis is unreachable"), detail: t("No primary is known. Seawall's log says why.") };
  const [{ addr, up, problem, silent_seconds: silence }] = away;
  const detail = up ? t("{addr} has not answered for {time}.", { addr, time: span(silence) }) : t("{addr} is down: {problem}", { addr, problem: said(problem) });
  if (away.length === nodes.length) return { title: up ? t("Redis does not answer") : t("Redis is unreachable"), detail };
  const counts = { n: away.length, all: nodes.length };
  return { title: away.length === 1 ? t("1 of {all} Redis primaries is down", counts) : t("{n} of {all} Redis primaries are down", counts), detail };
}
