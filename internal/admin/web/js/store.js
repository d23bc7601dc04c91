// Holds what the server has said, and asks only for what is new or due.

import { get, session, signOut } from "./client.js";

const MAX_SAMPLES = 900;

export const state = {
  overview: null,
  samples: [],
  resources: new Map(), // path → { body, fetched }; views name a fixed set of paths
  failure: null, // why the last refresh failed
  windowSeconds: MAX_SAMPLES,
};

/** Refreshes the overview, and each of needs ({ name: [path, seconds between fetches] }) that is due. */
export async function refresh(needs) {
  const asked = session();
  try {
    await Promise.all([refreshOverview(), ...Object.values(needs).map(refreshResource)]);
    state.failure = null;
  } catch (error) {
    if (asked !== session()) return; // what was asked before a sign-in or a sign-out must not undo it
    state.failure = error;
    if (isLockedOut()) forget();
  }
}

export const isLockedOut = () => state.failure?.status === 401;

/** Drops the session and all that it has shown. */
export function forget() {
  signOut();
  Object.assign(state, { overview: null, samples: [], resources: new Map() });
}

/** The bodies of needs by name, or null until all have arrived. */
export function loaded(needs) {
  const entries = Object.entries(needs).map(([name, [path]]) => [name, state.resources.get(path)?.body]);
  return state.overview && entries.every(([, body]) => body) ? Object.fromEntries(entries) : null;
}

const lastSeq = () => state.samples.at(-1)?.seq ?? 0;

async function refreshOverview() {
  let overview = await get(`overview?after=${lastSeq()}`);
  if (state.overview && overview.started !== state.overview.started) {
    state.samples = []; // a new process numbers its samples from 1 again
    overview = await get("overview");
  }
  const unseen = overview.samples.filter((sample) => sample.seq > lastSeq());
  const oldest = new Date(overview.now) - MAX_SAMPLES * 1000;
  state.samples = [...state.samples, ...unseen].filter((sample) => sample.unix_ms >= oldest).slice(-MAX_SAMPLES);
  state.overview = overview;
}

async function refreshResource([path, seconds]) {
  const held = state.resources.get(path);
  if (held && performance.now() - held.fetched < (seconds - 1) * 1000) return;
  state.resources.set(path, { body: await get(path), fetched: performance.now() });
}
