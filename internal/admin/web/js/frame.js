// What surrounds every view: the tabs, the connection's state, banners and the footer.

import { session } from "./client.js";
import { h, patch } from "./dom.js";
import { between, clock, plural } from "./format.js";
import { outageOf } from "./outage.js";
import { pill } from "./parts.js";
import { isLockedOut } from "./store.js";

export function renderFrame(views, current, { overview, failure }) {
  document.body.classList.toggle("locked", isLockedOut());
  document.getElementById("signout").hidden = !session();
  if (isLockedOut()) {
    document.title = "Sign in · Seawall";
    document.body.classList.remove("disconnected");
    for (const id of ["tabs", "alarm", "banners", "footer"]) patch(document.getElementById(id));
    return;
  }
  document.title = `${failure ? "Disconnected" : current.title} · Seawall`;
  document.body.classList.toggle("disconnected", Boolean(failure));
  patch(document.getElementById("tabs"), views.map((view) => tab(view, view === current, overview)));
  const outage = overview && outageOf(overview.backend);
  patch(document.getElementById("alarm"), failure ? failureBanner(overview, failure) : outage && banner("bad", `${outage.title}.`, outage.detail));
  patch(document.getElementById("banners"), !failure && banners(overview));

  const [tone, text] = failure ? ["bad", "Disconnected"] : outage ? ["bad", "Redis down"] : overview ? ["good", "Live"] : ["quiet", "Connecting"];
  const link = document.getElementById("link");
  link.className = `pill ${tone}`;
  patch(link, text);

  if (overview) {
    const { version, started, now, backend } = overview;
    const primaries = plural(backend.nodes.length, "primary", "primaries");
    patch(document.getElementById("footer"), `Seawall ${version} · up ${between(started, now)} · ${backend.topology}, ${primaries}`);
  }
}

function tab(view, isCurrent, overview) {
  const badge = overview && view.badge?.(overview);
  return h("a", { href: `#${view.id}`, "aria-current": isCurrent && "page" }, view.title, badge ? pill(...badge) : null);
}

const banner = (tone, title, ...text) => h("p", { class: `banner ${tone}` }, h("b", null, title), " ", text);

function failureBanner(overview, failure) {
  return banner(
    "bad",
    failure.reason ? "Seawall refused this page." : "Seawall does not answer.",
    failure.reason && `It says: ${failure.reason}. `,
    overview && `The figures below are from ${clock(overview.now)}. `,
    "This page keeps trying.",
  );
}

function banners(overview) {
  return [
    overview?.draining && banner("warn", "Shutting down.", "Seawall reports itself unready and is finishing its clients' work."),
    overview?.reload_problem && banner("warn", "The last reload failed, so the earlier settings are in force.", overview.reload_problem),
    overview?.needs_restart && banner("warn", "A restart is needed.", `The change to ${overview.needs_restart.join(", ")} is not in force until a restart or SIGUSR2.`),
    overview?.shadow && banner("shadow", "Shadow mode.", "Every command is forwarded unchanged and at once. The figures show what the defences would have done."),
  ];
}
