// The first screen of an incident: what is slow, which key, and how much reaches the database.

import { defenceName, defenceTone } from "../defences.js";
import { diagnose } from "../diagnosis.js";
import { h } from "../dom.js";
import { count, DASH, millis, percent, plural, rate, sum, whole } from "../format.js";
import { isAway, outageOf } from "../outage.js";
import { body, card, clientName, clientShare, empty, figure, heading, keyButton, keyId, pill, shorten, small, sparkline } from "../parts.js";
import { timeChart } from "../timechart.js";

const WINDOWS = [[60, "1 min"], [300, "5 min"], [900, "15 min"]];
const STAGE_PILLS = { idle: ["quiet", "Idle"], ok: ["good", "Normal"], slow: ["bad", "Slow"], unclear: ["quiet", "Too few to tell"], down: ["bad", "Down"] };

export default {
  id: "overview",
  title: "Overview",
  needs: { hottest: ["hotkeys?limit=5", 1], bursts: ["expiries/bursts?limit=1", 2] },
  render(data) {
    const [tone, headline] = diagnose(data);
    return [
      heading([h("i", { class: `dot ${tone}` }), headline], summary(data), windowChoice(data.windowSeconds)),
      path(data),
      h("div", { class: "columns" }, loads(data), hottest(data)),
      h("div", { class: "columns" }, requests(data), hitRate(data), latency(data)),
      outcomes(data.overview),
    ];
  },
};

function summary({ hottest: [top] }) {
  if (!top) return "No key is hot. Latencies are the 99th percentile of the last 5 seconds.";
  const name = h("span", { class: "key" }, shorten(top.key, 60));
  const pace = rate(top.reads + top.writes);
  const [client] = top.clients;
  return client
    ? ["The hottest key is ", name, ` at ${pace}, ${clientShare(client.share)} of it from ${clientName(client)}.`]
    : ["The hottest key is ", name, ` at ${pace}.`];
}

function windowChoice(chosen) {
  const button = ([seconds, label]) => h("button", { type: "button", "data-window": seconds, "aria-pressed": String(seconds === chosen) }, label);
  return h("div", { class: "choice", role: "group", "aria-label": "Time shown" }, WINDOWS.map(button));
}

function path({ overview: { stages, backend }, samples }) {
  const now = samples.at(-1) ?? { requests: 0, clients: 0 };
  const up = backend.nodes.filter((node) => !isAway(node)).length;
  const redis = outageOf(backend) ? { ...stages.redis, state: "down" } : stages.redis;
  return h(
    "section",
    { class: "card path" },
    h("div", { class: "stage" }, h("header", null, h("h2", null, "Applications")), figure(count(now.requests), "requests/s"), small(plural(now.clients, "connection"))),
    stage("Seawall", stages.proxy, plural(now.parked ?? 0, "parked read")),
    stage("Redis", redis, `${up} of ${backend.nodes.length} up`),
    stage("Database", stages.database, `${count(now.loads ?? 0)} loads/s`),
  );
}

const phrase = (text) => h("span", { class: "phrase" }, text);

function stage(name, { state, p99_ms: p99, usual_p99_ms: usual }, detail) {
  const [tone, text] = STAGE_PILLS[state];
  return h(
    "div",
    { class: `stage ${tone}` },
    h("header", null, h("h2", null, name), pill(tone, text)),
    p99 && state !== "unclear" ? figure(millis(p99), "p99") : figure(DASH),
    small(usual > 0 && [phrase(`usually ${millis(usual)} ·`), " "], phrase(detail)),
  );
}

function loads(data) {
  const { shadow, totals } = data.overview;
  const avoidedIn = (sample) => sum(Object.values(sample.avoided ?? {}));
  // In shadow mode every miss reached the database, so the avoided ones are a part of the loads and not beside them.
  const letThrough = (sample) => Math.max((sample.loads ?? 0) - (shadow ? avoidedIn(sample) : 0), 0);
  const demand = shadow ? totals.loads : totals.loads + totals.avoided;
  const defences = new Set(totals.outcomes.filter((outcome) => outcome.avoids_load).map((outcome) => outcome.defence));
  const series = [
    { label: shadow ? "Would have been let through" : "Let through", tone: "orange", value: letThrough },
    ...[...defences].map((id) => ({
      label: `${shadow ? "Would have been avoided" : "Avoided"} by ${defenceName(id).toLowerCase()}`,
      tone: defenceTone(id),
      value: (sample) => sample.avoided?.[id] ?? 0,
    })),
  ];
  const aside = demand > 0 && small(
    h("b", { class: `toned ${shadow ? "shadow" : "accent"}` }, `${percent(Math.min(totals.avoided / demand, 1))} ${shadow ? "would have been avoided" : "avoided"}`),
    ` since start: ${count(totals.avoided)} of ${count(demand)}`,
  );
  return card({ title: "Database loads", aside, double: true }, body(timeChart(data, { label: "Database loads a second", series, format: rate, axisFormat: count, stacked: true, tall: true })));
}

function hottest({ hottest: keys, overview }) {
  const row = (key) => h(
    "li",
    { "data-row": keyId(key) },
    h("div", null, keyButton(key), small(key.clients[0] ? clientName(key.clients[0]) : key.node)),
    sparkline(key.trend, 72),
    h("span", { class: "number" }, rate(key.reads + key.writes)),
  );
  return card(
    { title: "Hottest keys", aside: overview.hot_keys > 0 && small(h("a", { href: "#hotkeys" }, `All ${overview.hot_keys}`)) },
    keys.length > 0 ? h("ul", { class: "rows" }, keys.map(row)) : empty("No key is hot", `A key shows here from ${whole(overview.thresholds.hot_reads)} commands a second.`),
  );
}

function requests(data) {
  const series = [
    { label: "All", tone: "blue", value: (sample) => sample.requests },
    { label: data.overview.shadow ? "Would be local" : "Served locally", tone: "teal", value: (sample) => sample.local ?? 0 },
  ];
  if (data.samples.some((sample) => sample.errors)) series.push({ label: "Errors", tone: "bad", value: (sample) => sample.errors ?? 0 });
  return card({ title: "Requests", aside: "per second" }, body(timeChart(data, { label: "Requests a second", series, format: count })));
}

function hitRate(data) {
  const series = [{ label: "Hits", tone: "teal", value: ({ hits = 0, misses = 0 }) => (100 * hits) / (hits + misses) }];
  return card({ title: "Hit rate", aside: "GET and MGET" }, body(timeChart(data, { label: "Hit rate", series, format: (n) => percent(n / 100), greatest: 100, lowIsWorst: true })));
}

function latency(data) {
  const series = [["Seawall", "teal", "proxy"], ["Redis", "blue", "redis"], ["Database", "orange", "database"]]
    .map(([label, tone, field]) => ({ label, tone, value: (sample) => sample[field]?.p99_ms || undefined }));
  return card({ title: "Latency", aside: "p99, log scale" }, body(timeChart(data, { label: "99th percentile latency", series, format: millis, log: true })));
}

function outcomes({ shadow, totals }) {
  const title = shadow ? "What the defences would have done" : "What the defences did";
  if (totals.outcomes.length === 0) return card({ title }, empty("Nothing yet", "Each defence's work is counted here as it happens."));
  const line = ({ help, count: times, avoids_load: avoids }) => h("p", null, help, h("span", { class: avoids ? "number accent" : "number" }, whole(times)));
  const groups = [...Map.groupBy(totals.outcomes, (outcome) => outcome.defence)];
  return card(
    { title, aside: "since start; coloured counts are database loads avoided" },
    body(h("div", { class: "outcomes" }, groups.map(([id, group]) => h("section", null, h("h3", null, defenceName(id)), group.map(line))))),
  );
}
