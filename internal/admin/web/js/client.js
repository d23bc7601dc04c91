// Talks to the admin API.

const TIMEOUT_MS = 4000;
const SESSION = "seawall-session"; // in sessionStorage, which ends with the tab and which no other port can read

/** Fetches one resource under /api/. A refusal is thrown with its `status`, and the server's own words in `reason`. */
export async function get(path) {
  const sent = session();
  const body = await call(path, "GET", { "Seawall-Session": sent });
  if (sent !== session()) throw new Error("the session has ended"); // an answer must not outlive a sign-out
  return body;
}

async function call(path, method, headers) {
  // Relative to the page, so that a reverse proxy may serve it under a prefix.
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  const response = await fetch(url, { method, headers, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), { reason: body.error, status: response.status });
  return body;
}

/** Trades a login for a session, so that the password is kept nowhere. */
export async function signIn(user, password) {
  const basic = btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)));
  const { session } = await call("session", "POST", { Authorization: `Basic ${basic}` });
  sessionStorage.setItem(SESSION, session);
}

export const session = () => sessionStorage.getItem(SESSION) ?? "";

export const signOut = () => sessionStorage.removeItem(SESSION);
