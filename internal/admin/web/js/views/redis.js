// Each primary's health, in its own words and as the proxy finds it.

import { h } from "../dom.js";
import { ago, between, bytes, clock, count, DASH, millis, percent, plural, span, whole } from "../format.js";
import { outageOf } from "../outage.js";
import { body, card, code, empty, heading, meter, note, pill, small, table } from "../parts.js";

const SLOW_SHOWN = 20;
const MEMORY_TIGHT = 0.9;

export default {
  id: "redis",
  title: "Redis",
  badge: ({ backend }) => outageOf(backend) && ["bad", "down"],
  needs: { backend: ["redis", 1] },
  render: ({ overview: { now }, backend: { nodes } }) => [
    heading("Redis", "What each primary reports, for all of its clients and not only Seawall's."),
    nodes.length > 0 ? nodes.map((node) => nodeCard(node, now)) : card({}, empty("No primary is known yet", "Seawall keeps looking for one. Its log says why it has found none.")),
    nodes.length > 0 && card({ title: "Slow commands", aside: "from SLOWLOG, without values" }, slowCommands(nodes, now)),
  ],
};

function statePill({ up, since, silent_seconds: silence, refusal }, now) {
  if (!up) return pill("bad", `Down for ${between(since, now)}`);
  if (silence) return pill("bad", `Silent for ${span(silence)}`);
  return refusal ? pill("bad", `Refusing writes: ${refusal}`) : pill("good", "Up");
}

function nodeCard(node, now) {
  const health = node.health ?? { replicas: [] };
  const traits = [
    node.server && `${node.server === "valkey" ? "Valkey" : "Redis"} ${node.version}`,
    node.slots > 0 && plural(node.slots, "slot"),
    node.probed && `tracking ${node.tracking ? "on" : "unavailable"}`,
    `breaker ${node.up ? "closed" : "open"}, ${plural(node.trips, "trip")}`,
  ];
  return card(
    { title: [node.addr, " ", statePill(node, now)], aside: traits.filter(Boolean).join(" · ") },
    health.read && body(h("dl", { class: health.info_problem || node.silent_seconds ? "facts stale" : "facts" }, facts(health))),
    !node.up && note(node.problem),
    health.info_problem
      ? note(health.read && `These figures are from ${ago(health.read, now)}. `, `INFO: ${health.info_problem}`)
      : !health.read && note("Asking the node…"),
  );
}

function facts(health) {
  const fact = (label, value, ...details) => h("div", null, h("dt", null, label), h("dd", null, h("p", { class: "figure" }, value), details));
  const { memory_bytes: used, max_memory_bytes: limit, replicas } = health;
  const behind = (replica) => small(`${replica.addr} ${replica.state}, ${bytes(replica.lag_bytes)} behind`);
  return [
    fact("Commands/s", count(health.commands), health.cpu !== null && small(`${percent(health.cpu)} of a core`)),
    fact("Hit rate", percent(health.hit_rate), health.keys !== null && small(`${count(health.keys)} keys`)),
    fact("Expiries/s", count(health.expired)),
    fact("Evictions/s", h("b", { class: health.evicted > 0 && "toned warn" }, count(health.evicted)), small(health.eviction_policy)),
    fact("Memory", bytes(used), limit ? [small(`of ${bytes(limit)}`), meter(used / limit, used / limit > MEMORY_TIGHT ? "bad" : "teal")] : limit === 0 && small("no limit")),
    fact("Connections", whole(health.clients), health.blocked_clients !== null && small(`${whole(health.blocked_clients)} blocked`)),
    fact("Replication lag", replicas.length > 0 ? span(Math.max(...replicas.map((replica) => replica.lag_seconds))) : DASH, replicas.length > 0 ? replicas.map(behind) : small("no replica")),
    fact("Role", health.role || DASH),
  ];
}

function slowCommands(nodes, now) {
  const entries = nodes.flatMap((node) => (node.health?.slow ?? []).map((entry) => ({ ...entry, node: node.addr })));
  entries.sort((a, b) => new Date(b.at) - new Date(a.at));
  const problems = nodes.filter((node) => node.health?.slow_problem).map((node) => note(`SLOWLOG on ${node.addr}: ${node.health.slow_problem}`));
  if (entries.length === 0) return problems.length > 0 ? problems : empty("None logged", "Redis logs a command that runs for longer than ", code("slowlog-log-slower-than"), ".");
  return [
    table([
      ["Command", (entry) => h("span", { class: "key" }, h("b", null, entry.command), " ", entry.key)],
      ["Took", (entry) => millis(entry.ms), "number"],
      ["When", (entry) => [clock(entry.at), small(ago(entry.at, now))], "number"],
      ["Node", (entry) => entry.node, "wide"],
      ["Client", (entry) => entry.client || DASH, "wide"],
    ], entries.slice(0, SLOW_SHOWN)),
    problems,
  ];
}
