// @ts-check
// Whether Redis is there, for every view to say.

import { span } from "./format.js";

/** @typedef {{addr: string, up: boolean, problem: string, silent_seconds?: number}} Primary */
/** @typedef {{ready: boolean, nodes: Primary[]}} Backend */

/**
 * The proxy notices an outage from its clients' commands, and the admin port from its own questions.
 * @param {Primary} node
 * @returns {boolean}
 */
export const isAway = (node) => !node.up || Boolean(node.silent_seconds);

/**
 * @param {Backend} backend
 * @returns {{title: string, detail: string} | null} null while every primary answers
 */
export function outageOf({ ready, nodes }) {
  const away = nodes.filter(isAway);
  if (away.length === 0) return ready ? null : { title: "Redis is unreachable", detail: "No primary is known. Seawall's log says why." };
  const [{ addr, up, problem, silent_seconds: silence }] = away;
  const detail = up ? `${addr} has not answered for ${span(silence)}.` : `${addr} is down: ${problem}`;
  if (away.length === nodes.length) return { title: up ? "Redis does not answer" : "Redis is unreachable", detail };
  const title = away.length === 1 ? `1 of ${nodes.length} Redis primaries is down` : `${away.length} of ${nodes.length} Redis primaries are down`;
  return { title, detail };
}
