// @ts-check
// Says in one line what is wrong, worst first.

import { count, millis, span, whole } from "./format.js";
import { t } from "./language.js";
import { outageOf } from "./outage.js";

/** @type {Record<string, string>} */
const REFUSALS = {
  OOM: t("Redis is out of memory, and refuses writes"),
  MISCONF: t("Redis cannot save to disk, and refuses writes"),
  NOREPLICAS: t("Redis has too few replicas, and refuses writes"),
  READONLY: t("Redis is a replica, and refuses writes"),
};

/** A stage does not explain a delay that is more than so many times its own. */
const MOST_PASSED_ON = 4;

/**
 * In this order because a stalled stage also lengthens the times measured for those after it.
 * @type {[StageName, (times: string) => string][]}
 */
const SLOW_STAGES = [
  ["proxy", (times) => t("Seawall is slow: {times}", { times })],
  ["redis", (times) => t("Redis is slow: {times}", { times })],
  ["database", (times) => t("The database is slow: {times}", { times })],
];

/** @type {Record<string, (rate: string) => string>} */
const ALARMS = {
  errors: (rate) => t("Clients are getting {rate} errors a second", { rate }),
  loads: (rate) => t("{rate} misses a second are reaching the database", { rate }),
  misses: (rate) => t("{rate} reads a second find nothing, and may be reaching the database", { rate }),
  lost_deletes: (lost) => t("{lost} deletes were lost, so declared keys may be stale", { lost }),
};

/** @type {(data: Shown & {bursts: Expiry[]}) => Label} */
export function diagnose({ overview: { backend, stages, alarms }, samples, bursts }) {
  const outage = outageOf(backend);
  if (outage) return ["bad", outage.title];
  const refusal = backend.nodes.find((node) => node.refusal)?.refusal;
  if (refusal) return ["bad", REFUSALS[refusal]];

  const slow = SLOW_STAGES.filter(([id]) => stages[id].state === "slow");
  const slowest = Math.max(...slow.map(([id]) => stages[id].p99_ms));
  for (const [id, sentence] of slow) {
    const { p99_ms: p99, usual_p99_ms: usual } = stages[id];
    if (p99 * MOST_PASSED_ON >= slowest) return ["bad", sentence(usual ? t("p99 {now}, usually {usual}", { now: millis(p99), usual: millis(usual) }) : `p99 ${millis(p99)}`)];
  }
  if (alarms.length > 0) return ["warn", ALARMS[alarms[0].kind](count(alarms[0].rate))];
  if (bursts.length > 0) return ["warn", describeBurst(bursts[0])];
  return samples.slice(-5).some((sample) => sample.requests > 0) ? ["good", t("Nothing is slow")] : ["quiet", t("Waiting for traffic")];
}

/** @param {Expiry} burst */
export function describeBurst({ keys, in_seconds: ahead }) {
  return ahead > 0 ? t("{n} keys expire together in {time}", { n: whole(keys), time: span(ahead) }) : t("{n} keys are expiring together now", { n: whole(keys) });
}
