// @ts-check
// The first screen of an incident: what is slow, which key, and how much reaches the database.

import { defenceName, defenceTone } from "../defences.js";
import { diagnose } from "../diagnosis.js";
import { h } from "../dom.js";
import { bytes, count, DASH, millis, percent, rate, share, span, sum, whole } from "../format.js";
import { rich, t } from "../language.js";
import { isAway, outageOf } from "../outage.js";
import { body, card, choice, clientName, clientShare, empty, fact, figure, heading, keyButton, keyId, meter, pill, shorten, small, sparkline, verbatim } from "../parts.js";
import { said } from "../said.js";
import { timeChart } from "../timechart.js";

/** @typedef {Shown & {hottest: HotKey[], bursts: Expiry[]}} Data */

const WINDOWS_SECONDS = [60, 300, 900];
const RECENT_SAMPLES = 5;

/** @type {Record<string, Label>} */
const STAGE_PILLS = { idle: ["quiet", t("Idle")], ok: ["good", t("Normal")], slow: ["bad", t("Slow")], unclear: ["quiet", t("Too few to tell")], down: ["bad", t("Down")] };

/** @type {View<{hottest: HotKey[], bursts: Expiry[]}>} */
export default {
  id: "overview",
  title: t("Overview"),
  needs: { hottest: ["hotkeys?limit=5", 1], bursts: ["expiries/bursts?limit=1", 2] },
  render(data) {
    const [tone, headline] = diagnose(data);
    const windows = choice(t("Time shown"), "window", WINDOWS_SECONDS.map((seconds) => [seconds, span(seconds)]), data.windowSeconds);
    return [
      heading([h("i", { class: `dot ${tone}` }), headline], summary(data), windows),
      path(data),
      h("div", { class: "columns" }, loads(data), hottest(data)),
      h("div", { class: "columns" }, requests(data), hitRate(data), latency(data)),
      replica(data),
      outcomes(data.overview),
    ];
  },
};

/** @param {Data} data */
function summary({ hottest: [top] }) {
  if (!top) return t("No key is hot. Latencies are the 99th percentile of the last 5 seconds.");
  const heat = { key: verbatim(shorten(top.key, 60)), rate: rate(top.reads + top.writes) };
  const [client] = top.clients;
  return client
    ? rich("The hottest key is {key} at {rate}, {share} of it from {client}.", { ...heat, share: clientShare(client.share), client: clientName(client) })
    : rich("The hottest key is {key} at {rate}.", heat);
}

/** @param {Data} data */
function path({ overview: { stages, backend }, samples }) {
  const { requests = 0, clients = 0, parked = 0, loads = 0 } = samples.at(-1) ?? {};
  const up = backend.nodes.filter((node) => !isAway(node)).length;
  const connections = clients === 1 ? t("1 connection") : t("{n} connections", { n: whole(clients) });
  return h(
    "section",
    { class: "card path" },
    h("div", { class: "stage" }, h("header", null, h("h2", null, t("Applications"))), figure(count(requests), t("requests/s")), small(h("a", { href: "#clients" }, connections))),
    stage("Seawall", stages.proxy, parked === 1 ? t("1 waiting read") : t("{n} waiting reads", { n: whole(parked) })),
    stage("Redis", outageOf(backend) ? { ...stages.redis, state: "down" } : stages.redis, t("{n} of {all} up", { n: up, all: backend.nodes.length })),
    stage(t("Database"), stages.database, t("{n} loads/s", { n: count(loads) })),
  );
}

/** @param {string} text */
const phrase = (text) => h("span", { class: "phrase" }, text);

/** @type {(name: string, stage: Stage, detail: string) => Element} */
function stage(name, { state, p99_ms: p99, usual_p99_ms: usual }, detail) {
  const [tone, text] = STAGE_PILLS[state];
  return h(
    "div",
    { class: `stage ${tone}` },
    h("header", null, h("h2", null, name), pill(tone, text)),
    p99 && state !== "unclear" ? figure(millis(p99), "p99") : figure(DASH),
    small(usual > 0 && [phrase(`${t("usually {time}", { time: millis(usual) })} ·`), " "], phrase(detail)),
  );
}

/** @param {Data} data */
function loads(data) {
  const { shadow, totals } = data.overview;
  const demand = shadow ? totals.loads : totals.loads + totals.avoided;
  /** @type {Series[]} */
  const series = [{
    label: shadow ? t("Would have been let through") : t("Let through"),
    tone: "orange",
    // In shadow mode every miss reached the database, so the avoided ones are a part of the loads and not beside them.
    value: ({ loads = 0, avoided = {} }) => Math.max(loads - (shadow ? sum(Object.values(avoided)) : 0), 0),
  }];
  for (const id of new Set(totals.outcomes.filter((outcome) => outcome.avoids_load).map((outcome) => outcome.defence))) {
    const name = { defence: defenceName(id).toLowerCase() };
    const label = shadow ? t("Would have been avoided by {defence}", name) : t("Avoided by {defence}", name);
    series.push({ label, tone: defenceTone(id), value: (sample) => sample.avoided?.[id] ?? 0 });
  }
  const figures = { share: h("b", { class: shadow ? "toned shadow" : "toned accent" }, share(totals.avoided, demand)), n: count(totals.avoided), all: count(demand) };
  const aside = demand > 0 && small(shadow ? rich("{share} would have been avoided since start: {n} of {all}", figures) : rich("{share} avoided since start: {n} of {all}", figures));
  const chart = timeChart(data, { label: t("Database loads a second"), series, format: rate, axisFormat: count, stacked: true, tall: true });
  return card({ title: t("Database loads"), aside, double: true }, body(chart));
}

/** @param {Data} data */
function hottest({ hottest: keys, overview }) {
  const rows = keys.map((key) => h(
    "li",
    { "data-row": keyId(key) },
    h("div", null, keyButton(key), small(key.clients[0] ? clientName(key.clients[0]) : key.node)),
    sparkline(key.trend, 72),
    h("span", { class: "number" }, rate(key.reads + key.writes)),
  ));
  return card(
    { title: t("Hottest keys"), aside: overview.hot_keys > 0 && small(h("a", { href: "#hotkeys" }, t("All {n}", { n: whole(overview.hot_keys) }))) },
    keys.length > 0 ? h("ul", { class: "rows" }, rows) : empty(t("No key is hot"), t("A key shows here from {n} commands a second.", { n: whole(overview.thresholds.hot_reads) })),
  );
}

/** @param {Data} data */
function requests(data) {
  /** @type {Series[]} */
  const series = [
    { label: t("All"), tone: "blue", value: (sample) => sample.requests },
    { label: data.overview.shadow ? t("Would be taken off Redis") : t("Taken off Redis"), tone: "teal", value: (sample) => sample.local ?? 0 },
  ];
  if (data.samples.some((sample) => sample.errors)) series.push({ label: t("Errors"), tone: "bad", value: (sample) => sample.errors ?? 0 });
  return card({ title: t("Requests"), aside: t("per second") }, body(timeChart(data, { label: t("Requests a second"), series, format: count })));
}

/** @param {Data} data */
function hitRate(data) {
  /** @type {Series[]} */
  const series = [{ label: t("Hits"), tone: "teal", value: ({ hits = 0, misses = 0 }) => (100 * hits) / (hits + misses) }];
  const chart = timeChart(data, { label: t("Hit rate"), series, format: (n = NaN) => percent(n / 100), greatest: 100, lowIsWorst: true });
  return card({ title: t("Hit rate"), aside: t("of keys and fields read") }, body(chart));
}

/** @param {Data} data */
function latency(data) {
  /** @type {(label: string, tone: Tone, field: StageName) => Series} */
  const line = (label, tone, field) => ({ label, tone, value: (sample) => sample[field]?.p99_ms || NaN });
  const series = [line("Seawall", "teal", "proxy"), line("Redis", "blue", "redis"), line(t("Database"), "orange", "database")];
  return card({ title: t("Latency"), aside: t("p99, log scale") }, body(timeChart(data, { label: t("99th percentile latency"), series, format: millis, log: true })));
}

/** @param {Data} data */
function replica({ overview: { shadow, totals }, samples }) {
  const recent = samples.slice(-RECENT_SAMPLES);
  /** @param {"requests" | "local" | "copy_hits" | "copy_misses"} field */
  const mean = (field) => sum(recent.map((sample) => sample[field] ?? 0)) / (recent.length || 1);
  const { copies, replica_bytes: used, replica_limit: limit } = totals;
  const asked = mean("copy_hits") + mean("copy_misses");
  return card(
    { title: t("Copies"), aside: t("declared keys in Seawall's memory; rates are of the last 5 seconds") },
    body(h(
      "dl",
      { class: "facts" },
      fact(t("Copies"), whole(copies)),
      fact(t("Memory"), bytes(used), limit > 0 && [small(t("of {size}", { size: bytes(limit) })), meter(used / limit, "teal")]),
      fact(t("Hit rate"), share(mean("copy_hits"), asked), small(t("of {n} reads a second that may have a copy", { n: count(asked) }))),
      fact(shadow ? t("Would be taken off Redis") : t("Taken off Redis"), rate(mean("local")), small(t("reads from copies or shared, beside {n} requests a second", { n: count(mean("requests")) }))),
    )),
  );
}

/** @param {Overview} overview */
function outcomes({ shadow, totals }) {
  const title = shadow ? t("What the defences would have done") : t("What the defences did");
  if (totals.outcomes.length === 0) return card({ title }, empty(t("Nothing yet"), t("Each defence's work is counted here as it happens.")));
  /** @param {Outcome} outcome */
  const line = ({ help, count: times, avoids_load: avoids }) => h("p", null, said(help), h("span", { class: avoids ? "number accent" : "number" }, whole(times)));
  const groups = [...Map.groupBy(totals.outcomes, (outcome) => outcome.defence)];
  return card(
    { title, aside: t("since start; coloured counts are database loads avoided") },
    body(h("div", { class: "outcomes" }, groups.map(([id, group]) => h("section", null, h("h3", null, defenceName(id)), group.map(line))))),
  );
}
