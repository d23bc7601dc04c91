// @ts-check
// Each primary's health, in its own words and as the proxy finds it.

import { h } from "../dom.js";
import { ago, between, bytes, clock, count, DASH, millis, percent, span, whole } from "../format.js";
import { rich, t } from "../language.js";
import { outageOf } from "../outage.js";
import { body, card, code, dotted, empty, fact, heading, meter, note, pill, shorten, small, table, verbatim } from "../parts.js";
import { said } from "../said.js";

const SLOW_SHOWN = 20;
const MEMORY_TIGHT = 0.9;

/** @type {View<{backend: Backend}>} */
export default {
  id: "redis",
  title: "Redis",
  local: true,
  badge({ overview: { backend } }) {
    if (outageOf(backend)) return ["bad", t("Down")];
    return backend.cross_slot !== undefined && ["warn", "CROSSSLOT"];
  },
  needs: { backend: ["redis", 1] },
  render: ({ overview: { now }, backend: { nodes, cross_slot: crossSlot } }) => [
    heading("Redis", t("What each primary reports, for all of its clients and not only Seawall's.")),
    crossSlot && crossSlotCard(crossSlot),
    nodes.length > 0
      ? [nodes.map((node) => nodeCard(node, now)), card({ title: t("Slow commands"), aside: t("from SLOWLOG, without values") }, slowCommands(nodes, now))]
      : card({}, empty(t("No primary is known yet"), t("Seawall keeps looking for one. Its log says why it has found none."))),
  ],
};

/** @param {Record<string, number>} refused by command */
function crossSlotCard(refused) {
  const counts = Object.entries(refused).map(([command, times]) => code(`${command.toUpperCase()} ×${whole(times)}`));
  return card(
    { title: h("span", { class: "toned warn" }, t("Commands were refused because their keys are in different slots")), aside: t("since start") },
    body(h("div", { class: "chips" }, counts)),
    note(rich("Give keys that are used together one hash tag, as in {example}.", { example: code("{user:1}:cart") })),
    "rename" in refused && note(rich("Spring Session renames a key at each login, and needs a namespace with a hash tag: {setting}", { setting: code("spring.session.redis.namespace={spring:session}") })),
  );
}

/** @type {(node: Primary, now: string) => Element} */
function statePill({ up, since, silent_seconds: silence, refusal }, now) {
  if (!up) return pill("bad", t("Down for {time}", { time: between(since, now) }));
  if (silence) return pill("bad", t("Silent for {time}", { time: span(silence) }));
  return refusal ? pill("bad", t("Refusing writes: {error}", { error: refusal })) : pill("good", t("Up"));
}

/** @type {(node: Primary, now: string) => Element} */
function nodeCard(node, now) {
  const { read, info_problem: problem } = node.health ?? {};
  const traits = dotted(
    node.server && `${node.server === "valkey" ? "Valkey" : "Redis"} ${node.version}`,
    node.slots > 0 && t("slots: {n}", { n: whole(node.slots) }),
    node.probed && (node.tracking ? t("reports changed keys") : t("cannot report changed keys")),
    t("outages: {n}", { n: whole(node.trips) }),
  );
  return card(
    { title: [node.addr, " ", statePill(node, now)], aside: traits },
    node.health && read && body(h("dl", { class: problem || node.silent_seconds ? "facts stale" : "facts" }, facts(node.health))),
    !node.up && note(said(node.problem)),
    problem
      ? note(read && [t("These figures are from {time}.", { time: ago(read, now) }), " "], `INFO: ${said(problem)}`)
      : !read && note(t("Asking the node…")),
  );
}

/** @param {Health} health */
function facts(health) {
  const { memory_bytes: used, max_memory_bytes: limit, replicas } = health;
  const fullness = Number(used) / Number(limit);
  const behind = replicas.map(({ addr, state, lag_bytes: lag }) => small(t("{addr} {state}, {size} behind", { addr, state, size: bytes(lag) })));
  return [
    fact(t("Commands/s"), count(health.commands), health.cpu !== null && small(t("{share} of a core", { share: percent(health.cpu) }))),
    fact(t("Hit rate"), percent(health.hit_rate), health.keys !== null && small(t("{n} keys", { n: count(health.keys) }))),
    fact(t("Expiries/s"), count(health.expired)),
    fact(t("Evictions/s"), h("b", { class: Boolean(health.evicted) && "toned warn" }, count(health.evicted)), small(health.eviction_policy)),
    fact(t("Memory"), bytes(used), limit ? [small(t("of {size}", { size: bytes(limit) })), meter(fullness, fullness > MEMORY_TIGHT ? "bad" : "teal")] : limit === 0 && small(t("no limit"))),
    fact(t("Connections"), whole(health.clients), health.blocked_clients !== null && small(t("{n} blocked", { n: whole(health.blocked_clients) }))),
    fact(t("Replication lag"), span(Math.max(...replicas.map((replica) => replica.lag_seconds))), replicas.length > 0 ? behind : small(t("no replica"))),
    fact(t("Role"), health.role || DASH),
  ];
}

/** @type {(nodes: Primary[], now: string) => Child} */
function slowCommands(nodes, now) {
  const entries = nodes.flatMap((node) => (node.health?.slow ?? []).map((entry) => ({ ...entry, node: node.addr })));
  entries.sort((a, b) => Date.parse(b.at) - Date.parse(a.at));
  const problems = nodes.flatMap(({ addr, health }) => (health?.slow_problem ? [note(t("SLOWLOG on {addr}: {problem}", { addr, problem: said(health.slow_problem) }))] : []));
  if (entries.length + problems.length === 0) {
    return empty(t("None logged"), rich("Redis logs a command that runs for longer than {setting}.", { setting: code("slowlog-log-slower-than") }));
  }
  return [
    entries.length > 0 && table(entries.slice(0, SLOW_SHOWN), [
      [t("Command"), (entry) => verbatim(h("b", null, entry.command), " ", entry.key)],
      [t("Took"), (entry) => millis(entry.ms), "number"],
      [t("When"), (entry) => [clock(entry.at), small(ago(entry.at, now))], "number"],
      [t("Node"), (entry) => entry.node, "wide"],
      [t("Application"), (entry) => shorten(entry.client, 100) || DASH, "wide"],
    ]),
    problems,
  ];
}
