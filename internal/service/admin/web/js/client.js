// @ts-check
// Talks to the admin API.

import { t } from "./language.js";
import { saidAlone } from "./said.js";

const TIMEOUT_MS = 4000;
const SESSION = "seawall-session"; // in sessionStorage, which ends with the tab and which no other port can read
const TICKET = "seawall-ticket"; // brings a new session after Seawall has restarted

/**
 * Makes one call under /api/, and throws a Failure if it fails.
 * @template Answer
 * @param {string} method
 * @param {string} path
 * @param {object} [body]
 * @returns {Promise<Answer>}
 */
export async function ask(method, path, body) {
  const sent = session();
  const headers = { "Seawall-Session": sent, ...(body && { "Content-Type": "application/json" }) };
  const answer = await call(path, { method, headers, body: body && JSON.stringify(body) });
  if (sent !== session()) throw new Error("the session has ended"); // an answer must not outlive a sign-out
  return answer;
}

/** @param {string} path @param {RequestInit} request */
async function call(path, request) {
  // Relative to the page, so that a reverse proxy may serve it under a prefix.
  const url = new URL(`api/${path}`, location.origin + location.pathname);
  const response = await fetch(url, { ...request, signal: AbortSignal.timeout(TIMEOUT_MS) });
  const body = await response.json();
  if (!response.ok) throw Object.assign(new Error(body.error), { reason: body.error, status: response.status });
  return body;
}

/** @param {unknown} error what a call threw */
export function describeFailure(error) {
  const { reason } = /** @type {Failure} */ (error);
  return reason ? saidAlone(reason) : t("Seawall does not answer.");
}

/** @type {(user: string, password: string) => Promise<void>} Trades a login for a session, so that the password is kept nowhere. */
export async function signIn(user, password) {
  const basic = btoa(String.fromCharCode(...new TextEncoder().encode(`${user}:${password}`)));
  const { session, ticket = "" } = await call("session", { method: "POST", headers: { Authorization: `Basic ${basic}` } });
  sessionStorage.setItem(SESSION, session);
  sessionStorage.setItem(TICKET, ticket);
}

/** Tries to replace a session that Seawall has refused. It is false if the operator has to sign in again. */
export async function resume() {
  const ticket = sessionStorage.getItem(TICKET);
  if (!ticket) return false;
  try {
    const { session } = await call("session", { method: "PUT", headers: { "Seawall-Ticket": ticket } });
    if (sessionStorage.getItem(TICKET) === ticket) sessionStorage.setItem(SESSION, session);
    return true;
  } catch (error) {
    return /** @type {Failure} */ (error).status !== 401;
  }
}

export const session = () => sessionStorage.getItem(SESSION) ?? "";

/** Ends the session in Seawall too, so that a copy of it is of no use. */
export function signOut() {
  const headers = { "Seawall-Session": session() };
  sessionStorage.removeItem(SESSION);
  sessionStorage.removeItem(TICKET);
  if (!headers["Seawall-Session"]) return;
  // If Seawall does not answer, it has most likely stopped, which ends every session.
  call("session", { method: "DELETE", headers, keepalive: true }).catch(() => {});
}
