// Says in one line what is wrong, worst first.

import { count, millis, span, whole } from "./format.js";
import { outageOf } from "./outage.js";

const REFUSALS = {
  OOM: "Redis is out of memory, and refuses writes",
  MISCONF: "Redis cannot save to disk, and refuses writes",
  NOREPLICAS: "Redis has too few replicas, and refuses writes",
  READONLY: "Redis is a replica, and refuses writes",
};

// In this order because a stalled stage also lengthens the times measured for those after it.
const SLOW_STAGES = {
  proxy: (times) => `Seawall is slow: ${times}`,
  redis: (times) => `Redis is slow: ${times}`,
  database: (times) => `The database is slow: ${times}`,
};

const ALARMS = {
  errors: (rate) => `Clients are getting ${count(rate)} errors a second`,
  loads: (rate) => `${count(rate)} misses a second are reaching the database`,
};

/** Returns [tone, headline]. */
export function diagnose({ overview: { backend, stages, alarms }, samples, bursts }) {
  const outage = outageOf(backend);
  if (outage) return ["bad", outage.title];
  const refusing = backend.nodes.find((node) => node.refusal);
  if (refusing) return ["bad", REFUSALS[refusing.refusal]];

  for (const [id, sentence] of Object.entries(SLOW_STAGES)) {
    const { state, p99_ms: p99, usual_p99_ms: usual } = stages[id];
    if (state === "slow") return ["bad", sentence(usual ? `p99 ${millis(p99)}, usually ${millis(usual)}` : `p99 ${millis(p99)}`)];
  }
  if (alarms.length > 0) return ["warn", ALARMS[alarms[0].kind](alarms[0].rate)];
  if (bursts.length > 0) return ["warn", describeBurst(bursts[0])];
  return samples.slice(-5).some((sample) => sample.requests > 0) ? ["good", "Nothing is slow"] : ["quiet", "Waiting for traffic"];
}

export function describeBurst({ keys, in_seconds: ahead }) {
  return ahead > 0 ? `${whole(keys)} keys expire together in ${span(ahead)}` : `${whole(keys)} keys are expiring together now`;
}
