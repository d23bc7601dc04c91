// @ts-check
// What surrounds every view: the tabs, the connection's state, banners, the scope and the footer.

import { session } from "./client.js";
import { byId, h, patch } from "./dom.js";
import { between, clock, whole } from "./format.js";
import { isChinese, locale, t } from "./language.js";
import { outageOf } from "./outage.js";
import { choice, code, dotted, pill, small } from "./parts.js";
import { said, saidAlone } from "./said.js";
import { isLockedOut, loaded, state } from "./store.js";

/** @type {Record<string, string>} */
const TOPOLOGIES = { standalone: t("standalone"), sentinel: t("sentinel"), cluster: t("cluster") };

/** Words what index.html leaves blank. */
export function labelFrame() {
  document.documentElement.lang = locale;
  byId("tabs").ariaLabel = t("Views");
  byId("signout").textContent = t("Sign out");
  Object.assign(byId("theme"), { ariaLabel: t("Switch between light and dark"), title: t("Switch between light and dark") });
  // The switch is for a reader of the other language, so it is in that one.
  Object.assign(byId("language"), isChinese ? { lang: "en", textContent: "EN" } : { lang: "zh-CN", textContent: "中文" });
}

/** @type {(views: View[], current: View) => void} */
export function renderFrame(views, current) {
  const { failure } = state;
  document.body.classList.toggle("locked", isLockedOut());
  document.body.classList.toggle("disconnected", Boolean(failure) && !isLockedOut());
  byId("signout").hidden = !session();
  if (isLockedOut()) {
    document.title = `${t("Sign in")} · Seawall`;
    for (const id of ["tabs", "alarm", "banners", "scope", "footer"]) patch(byId(id));
    return;
  }
  const data = loaded();
  const outage = data && outageOf(data.overview.backend);
  document.title = `${failure ? t("Disconnected") : current.title} · Seawall`;
  patch(byId("tabs"), views.map((view) => tab(view, view === current, data)));
  patch(byId("alarm"), failure ? failureBanner(failure, data?.overview) : outage && banner("bad", outage.title, outage.detail));
  patch(byId("banners"), !failure && data && banners(data.overview));
  patch(byId("scope"), data && scopeChoice(data.fleet, current));
  patch(byId("footer"), data && footer(data.overview));

  const [tone, text] = failure ? ["bad", t("Disconnected")] : outage ? ["bad", t("Redis down")] : data ? ["good", t("Live")] : ["quiet", t("Connecting")];
  byId("link").className = `pill ${tone}`;
  patch(byId("link"), text);
}

/** @type {(view: View, isCurrent: boolean, data: Shown | null) => Element} */
function tab(view, isCurrent, data) {
  const badge = data && view.badge?.(data);
  return h("a", { href: `#${view.id}`, "aria-current": isCurrent && "page" }, view.title, badge && pill(...badge));
}

/** @type {(fleet: Fleet, view: View) => Child} */
function scopeChoice({ state: fleetState, members }, view) {
  const onFleet = state.scope === "fleet";
  if (fleetState !== "ok" && fleetState !== "unreachable" && !onFleet) return null;
  const explanation = () => {
    if (fleetState !== "ok") return t("The fleet cannot be read now, so these figures are this proxy's alone.");
    return view.local ? t("This view is not summed over the fleet.") : t("Counts are summed over the fleet. Latencies, alarms and a key's explanation are this proxy's.");
  };
  return [
    choice(t("Scope"), "scope", [["proxy", t("This proxy")], ["fleet", t("Fleet of {n}", { n: whole(members.length) })]], state.scope),
    onFleet && small(explanation()),
  ];
}

/** @param {Overview} overview */
function footer({ version, started, now, backend: { topology, nodes } }) {
  const primaries = nodes.length === 1 ? t("1 primary") : t("{n} primaries", { n: nodes.length });
  return ["Seawall", " ", code(version), " · ", dotted(t("up {time}", { time: between(started, now) }), TOPOLOGIES[topology] ?? topology, primaries),
    " · ", h("a", { href: isChinese ? "docs/words.zh-CN.md" : "docs/words.md", target: "_blank" }, t("What the words mean"))];
}

/** @type {(tone: Tone, title: string, ...sentences: Child[]) => Element} */
const banner = (tone, title, ...sentences) => h("p", { class: `banner ${tone}` }, h("b", null, title), sentences.map((text) => text && [" ", text]));

/** @type {(failure: Failure, overview?: Overview) => Element} */
function failureBanner({ reason }, overview) {
  return banner(
    "bad",
    reason ? t("Seawall refused this page") : t("Seawall does not answer"),
    reason && saidAlone(reason),
    overview && t("The figures below are from {time}.", { time: clock(overview.now) }),
    t("This page keeps trying."),
  );
}

/** @param {Overview} overview */
function banners({ backend: { control_problem: controlProblem, blind }, draining, reload_problem: reloadProblem, needs_restart: needsRestart, shadow }) {
  return [
    controlProblem && banner(blind ? "bad" : "warn", blind ? t("Seawall would miss a failover") : t("Seawall's own connections do not work"), said(controlProblem)),
    draining && banner("warn", t("Shutting down"), t("Seawall reports itself unready and is finishing its clients' work.")),
    reloadProblem && banner("warn", t("The last reload failed, so the earlier settings are in force"), reloadProblem),
    needsRestart && banner("warn", t("A restart is needed"), t("The change to {settings} is not in force until a restart or SIGUSR2.", { settings: needsRestart.join(", ") })),
    shadow && banner("shadow", t("Shadow mode"), t("Every command is forwarded unchanged and at once. The figures show what the defences would have done.")),
  ];
}
