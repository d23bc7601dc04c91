// @ts-check
// The panel that says what Seawall does with one key.

import { keyActionButton, selectors, verbPill } from "./actions.js";
import { ask, describeFailure } from "./client.js";
import { h } from "./dom.js";
import { protection, verdictPill } from "./family.js";
import { rate, share } from "./format.js";
import { rich, t } from "./language.js";
import { details, openPanel } from "./panel.js";
import { clientList, code, keyButton, muted, place, small, verbatim } from "./parts.js";
import { said, saidAlone } from "./said.js";
import { state } from "./store.js";

/** @type {(key: string, db?: string) => void} Without a db, the server takes the one in which the key is listed. */
export function explain(key, db) {
  let query = new URLSearchParams(db === undefined ? { key } : { key, db });
  /** @type {Explanation | null} */
  let found = null;
  let problem = "";
  openPanel({
    label: t("What Seawall does with this key"),
    async load() {
      try {
        found = /** @type {Explanation} */ (await ask("GET", `explain?${query}`));
        query = new URLSearchParams({ key: found.exact ?? found.key, db: String(found.db) }); // it stays on the key that was found
      } catch (error) {
        [found, problem] = [null, describeFailure(error)];
      }
    },
    title: () => verbatim(found?.key ?? key),
    content: () => (found ? [served(found), facts(found), h("p", { class: "buttons" }, keyActionButton(found))] : details([[t("Problem"), problem]])),
  });
}

/** @param {Explanation} explanation */
function served({ no_copy: why }) {
  const answer = why ? t("Served from Seawall's memory: no, because {reason}.", { reason: said(why) }) : t("Served from Seawall's memory: yes.");
  return h("p", { class: "served" }, h("b", null, answer));
}

/** @param {Explanation} explanation */
function facts(explanation) {
  const { veto, shape, family, actions, in_force: inForce, heat, hot, copy, lease, shadow, namesakes } = explanation;
  return details([
    [t("Actions"), inForce.length > 0 && inForce.map((action) => [verbPill(action), selectors(action)])],
    [t("Rule"), describeRule(explanation)],
    [t("State"), veto && [h("b", { class: "toned shadow" }, t("Left alone as state")), " · ", said(veto)]],
    [t("Family"), [code(shape), " ", family ? verdictPill(family) : muted(t("no traffic seen"))]],
    [t("Framework"), family?.framework],
    [t("Against stampedes"), family && !veto && protection(family, shadow)],
    [shadow ? t("Would do") : t("Handling"), actions.length > 0 && h("ul", null, actions.map((action) => h("li", null, said(action))))],
    [t("Traffic"), heat ? describeHeat(heat, hot) : muted(state.scope === "fleet" ? t("Too little to count on this proxy") : t("Too little to count"))],
    [t("Clients"), heat && heat.clients.length > 0 && clientList(heat.clients)],
    [t("In memory"), copy && saidAlone(copy)],
    [t("Lease"), lease && saidAlone(lease)],
    [t("Where"), place(explanation)],
    [t("Same name"), namesakes.length > 0 && namesakes.map((other) => [keyButton(other), small(place(other) || "db 0")])],
  ]);
}

/** @param {Explanation} explanation */
function describeRule({ rule, declared, veto }) {
  if (!rule) return t("None matches, so the key behaves just as it does in Redis.");
  const glob = { rule: code(rule.match) };
  if (veto) return rich("{rule} covers it, but it is left alone", glob);
  return [
    declared ? rich("{rule} declares it as cache", glob) : rich("{rule} leaves it undeclared", glob),
    h("div", { class: "chips" }, rule.settings.map(code)),
  ];
}

/** @type {(heat: HotKey, hot: boolean) => Child} */
function describeHeat({ reads, writes, local, shared }, hot) {
  const figures = { reads: rate(reads), writes: rate(writes) };
  return [
    h("p", null, hot ? t("Hot: reads {reads}, writes {writes}.", figures) : t("Not hot: reads {reads}, writes {writes}.", figures)),
    local > shared && h("p", null, t("A copy answers {share} of the reads.", { share: share(local - shared, reads) })),
    shared > 0 && h("p", null, t("{share} of the reads share another client's command to Redis.", { share: share(shared, reads) })),
  ];
}
