// @ts-check
// Holds what the server has said, and asks only for what is new or due.

import { ask, resume, session, signOut } from "./client.js";

const MAX_SAMPLES = 900;
const SCOPE = "seawall-scope";
/** The calls that take scope=fleet. */
const SUMMED = /^(overview|hotkeys|bigkeys|clients|families|suggestions)(\?|$)/;

/** @type {Record<string, Need>} What the frame shows around every view. */
const ALWAYS = { actions: ["actions", 2], ended: ["actions/ended", 2], fleet: ["fleet", 5] };

export const state = {
  overview: /** @type {Overview | null} */ (null),
  samples: /** @type {Sample[]} */ ([]),
  /** @type {Map<string, {body: object, fetched: number}>} By path; views name a fixed set of those. */
  resources: new Map(),
  /** @type {Failure | null} Why the last refresh failed. */
  failure: null,
  windowSeconds: MAX_SAMPLES,
  scope: sessionStorage.getItem(SCOPE) ?? "proxy",
};

/** @param {string} scope "proxy" or "fleet" */
export function setScope(scope) {
  sessionStorage.setItem(SCOPE, scope);
  Object.assign(state, { scope, samples: [] });
}

/** @param {string} path */
const scoped = (path) => (state.scope === "fleet" && SUMMED.test(path) ? `${path}${path.includes("?") ? "&" : "?"}scope=fleet` : path);

/** @param {Record<string, Need>} needs of which each that is due is fetched, along with the overview */
export async function refresh(needs) {
  const asked = session();
  try {
    await Promise.all([refreshOverview(), ...Object.values({ ...ALWAYS, ...needs }).map(refreshResource)]);
    state.failure = null;
  } catch (error) {
    if (asked === session() && /** @type {Failure} */ (error).status === 401 && (await resume())) return;
    if (asked !== session()) return; // what was asked before a sign-in or a sign-out must not undo it
    state.failure = /** @type {Failure} */ (error);
    if (isLockedOut()) forget();
  }
}

/** @param {string} path which has changed, and is due at the next refresh */
export function expire(path) {
  const held = state.resources.get(path);
  if (held) held.fetched = -Infinity;
}

export const isLockedOut = () => state.failure?.status === 401;

/** Drops the session and all that it has shown. */
export function forget() {
  signOut();
  Object.assign(state, { overview: null, samples: [], resources: new Map() });
}

/** @type {(needs?: Record<string, Need>) => Shown | null} With the bodies of needs by name, or null until all have arrived. */
export function loaded(needs) {
  const { overview, samples, windowSeconds, resources } = state;
  const bodies = Object.entries({ ...ALWAYS, ...needs }).map(([name, [path]]) => [name, resources.get(scoped(path))?.body]);
  return overview && bodies.every(([, body]) => body) ? { overview, samples, windowSeconds, ...Object.fromEntries(bodies) } : null;
}

const lastSeq = () => state.samples.at(-1)?.seq ?? 0;

async function refreshOverview() {
  const { scope } = state;
  /** @type {Overview} */
  let overview = await ask("GET", scoped(`overview?after=${lastSeq()}`));
  if (state.overview && overview.started !== state.overview.started) {
    state.samples = []; // a new process numbers its samples from 1 again
    overview = await ask("GET", scoped("overview"));
  }
  if (scope !== state.scope) return;
  const unseen = overview.samples.filter((sample) => sample.seq > lastSeq());
  const oldest = Date.parse(overview.now) - MAX_SAMPLES * 1000;
  state.samples = [...state.samples, ...unseen].filter((sample) => sample.unix_ms >= oldest).slice(-MAX_SAMPLES);
  state.overview = overview;
}

/** @param {Need} need */
async function refreshResource([unscoped, seconds]) {
  const path = scoped(unscoped);
  const held = state.resources.get(path);
  if (held && performance.now() - held.fetched < (seconds - 1) * 1000) return;
  state.resources.set(path, { body: await ask("GET", path), fetched: performance.now() });
}
