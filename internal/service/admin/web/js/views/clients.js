// @ts-check
// The applications that use Redis through Seawall, and what each costs.

import { actionButton } from "../actions.js";
import { h } from "../dom.js";
import { ago, bytes, count, DASH, millis, sum, whole } from "../format.js";
import { t } from "../language.js";
import { card, clientName, dotted, empty, heading, meter, note, pill, shorten, small, table, verbatim } from "../parts.js";

const SHOWN = 200;
const NOTABLE_SHOWN = 4;

/** @type {View<{clients: Application[]}>} */
export default {
  id: "clients",
  title: t("Clients"),
  needs: { clients: [`clients?limit=${SHOWN + 1}`, 1] },
  render: ({ overview: { now }, clients }) => [
    heading(t("Clients"), t("Applications by name, host and library, busiest first. Small figures are totals since each was first seen.")),
    card({}, clients.length > 0
      ? [list(clients.slice(0, SHOWN), now), clients.length > SHOWN && note(t("These are the busiest {n}. {path} lists more.", { n: SHOWN, path: "/api/clients" }))]
      : empty(t("No client yet"), t("An application shows here with its first command. Give each a name with CLIENT SETNAME, which most libraries offer as an option."))),
  ],
};

/** @type {(clients: Application[], now: string) => Element} */
function list(clients, now) {
  const all = sum(clients.map(({ rates }) => rates.commands));
  /** @type {(field: keyof Usage, format: (n: number) => string) => (client: Application) => Child} */
  const usage = (field, format) => ({ rates, totals }) => [format(rates[field]), small(format(totals[field]))];
  return table(clients, [
    [t("Application"), identity],
    [t("Connections"), ({ connections, seen }) => [whole(connections), connections === 0 && small(ago(seen, now))], "number"],
    [t("Commands/s"), ({ rates, totals }) => [h("b", null, count(rates.commands)), small(count(totals.commands)), meter(rates.commands / (all || 1), "teal")], "number"],
    [t("Sent/s"), usage("bytes_in", bytes), "number"],
    [t("Received/s"), usage("bytes_out", bytes), "number"],
    [t("Errors/s"), usage("errors", count), "number"],
    [t("Database loads/s"), usage("loads", count), "number"],
    [t("Slow and dangerous commands"), ({ notable }) => (notable.length > 0 ? notables(notable, now) : DASH), "wide"],
    ["", (client) => !client.other && actionButton({ do: "limit", client: `${client.name}@${client.addr}` }, t("Act on {name}", { name: clientName(client) })), "act"],
  ], ({ addr, name, library }) => JSON.stringify([addr, name, library]));
}

/** @param {Application} client */
function identity({ addr, name, library, other, rates }) {
  if (other) return t("All others");
  return [
    verbatim(shorten(name || addr, 60)),
    small(dotted(name ? addr : t("no name"), shorten(library, 60))),
    rates.delayed + rates.blocked > 0 && pill("good", t("{n}/s get through", { n: count(Math.max(rates.commands - rates.blocked, 0)) })),
    rates.delayed > 0 && pill("warn", t("{n}/s delayed", { n: count(rates.delayed) })),
    rates.blocked > 0 && pill("bad", t("{n}/s blocked", { n: count(rates.blocked) })),
  ];
}

/** @type {(notable: Notable[], now: string) => Child} */
function notables(notable, now) {
  return [
    notable.slice(0, NOTABLE_SHOWN).map(({ kind, command, count: times, at, key, ms }) => h(
      "div",
      null,
      verbatim(h("b", { class: kind === "slow" ? "toned warn" : "toned bad" }, command), " ", shorten(key, 40)),
      small(dotted(kind === "slow" ? t("slow, up to {time}", { time: millis(ms) }) : t("dangerous"), `×${whole(times)}`, ago(at, now))),
    )),
    notable.length > NOTABLE_SHOWN && small(t("and {n} more", { n: notable.length - NOTABLE_SHOWN })),
  ];
}
