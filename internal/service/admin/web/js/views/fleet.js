// @ts-check
// The proxies that share this one's Redis and token, and how they differ.

import { h } from "../dom.js";
import { between, count, span, whole } from "../format.js";
import { rich, t } from "../language.js";
import { card, code, dotted, empty, heading, muted, note, pill, small, table, verbatim } from "../parts.js";
import { said } from "../said.js";

/** A member reports every second or two. */
const LATE_SECONDS = 4;

/** @type {Record<string, (rule: Element) => Child>} */
const DIFFERENCES = {
  missing: (rule) => rich("lacks {rule}", { rule }),
  extra: (rule) => rich("also has {rule}", { rule }),
  changed: (rule) => rich("has other settings for {rule}", { rule }),
  order: () => t("has its rules in another order"),
};

/** @type {View} */
export default {
  id: "fleet",
  title: t("Fleet"),
  badge: ({ fleet: { members } }) => members.length > 1 && [members.some((member) => member.differences.length > 0) ? "warn" : "quiet", whole(members.length)],
  needs: { fleet: ["fleet", 1] },
  render: ({ fleet, overview: { now } }) => [
    heading(t("Fleet"), t("The proxies that share this Redis and this token. One that stops reporting drops out.")),
    card({}, content(fleet, now)),
  ],
};

/** @type {(fleet: Fleet, now: string) => Child} */
function content({ state, detail, members, unreadable }, now) {
  if (state === "off" || state === "no_token") {
    return empty(
      state === "off" ? t("This proxy is in no fleet") : t("A fleet needs a token"),
      rich("With {fleet} and the same {token} on each proxy, any of them shows the sum of all, and an action reaches them all.", { fleet: code("fleet: true"), token: code("admin_token") }),
    );
  }
  return [
    list(members, now),
    state === "unreachable" && note(h("b", { class: "toned warn" }, t("The other members cannot be read from Redis now.")), " ", said(detail ?? "")),
    unreadable > 0 && note(t("Proxies that report with another token, or in a format that this version does not know: {n}.", { n: whole(unreadable) })),
  ];
}

/** @type {(members: Member[], now: string) => Element} */
function list(members, now) {
  const [commonest] = [...Map.groupBy(members, (member) => member.version)].reduce((most, next) => (next[1].length > most[1].length ? next : most));
  return table(members, [
    [t("Proxy"), ({ host, listen, self, shadow }) => [verbatim(host), small(dotted(listen, self && t("this proxy"))), shadow && pill("shadow", t("Shadow mode"))]],
    [t("Version"), ({ version }) => (version === commonest ? version : pill("warn", version)), "wide"],
    [t("Up for"), ({ started, age_seconds: age }) => [between(started, now), age > LATE_SECONDS && small(t("Silent for {time}", { time: span(age) }))], "number"],
    [t("Connections"), ({ clients }) => whole(clients), "number"],
    [t("Commands/s"), ({ requests }) => count(requests), "number"],
    [t("Errors/s"), ({ errors }) => count(errors), "number"],
    [t("Database loads/s"), ({ loads }) => count(loads), "number"],
    [t("Rules"), ({ differences }) => (differences.length > 0
      ? differences.map(({ kind, match }) => h("div", { class: "toned warn" }, DIFFERENCES[kind](code(match))))
      : muted(t("the usual ones"))), "wide"],
  ], (member) => member.id);
}
