// The calls that the console makes. Addresses are relative, so that it works behind a proxy's path prefix.

import { setServerDate } from "./clock.js";

/** The portal is the console under a tenant's token. It keeps that apart from the operator's. */
export const inPortal = location.pathname.endsWith("/portal");

const tokenKey = inPortal ? "sluice-portal-token" : "sluice-token";
const usualPatience = 20_000;
const testPatience = 45_000;

/** How many rows a list shows. It bounds both the page and what each refresh costs the server. */
export const pageSize = 25;

/** A call that failed. status is 0 if no answer came, and then an order may still have been stored. */
export class Problem extends Error {
  constructor(status, detail) {
    super(detail);
    this.status = status;
  }
}

/** A browser may deny storage to a framed page, whose token then lasts until it is loaded again. */
function tabStorage() {
  try {
    return sessionStorage;
  } catch {
    const items = new Map();
    return { getItem: (key) => items.get(key), setItem: (key, value) => items.set(key, value), removeItem: (key) => items.delete(key) };
  }
}

const storage = tabStorage();

/** The token lasts as long as the tab. */
export const token = {
  get: () => storage.getItem(tokenKey),
  set: (value) => storage.setItem(tokenKey, value),
  forget: () => storage.removeItem(tokenKey),
};

/** Writes the parameters that have a value as a query, with its "?". */
export function queryOf(params = {}) {
  const query = String(new URLSearchParams(Object.entries(params).filter(([, value]) => value)));
  return query && `?${query}`;
}

function segment(name) {
  // A browser resolves these however they are escaped, which would make another call of this one.
  if (name === "." || name === "..") throw new Problem(400, `a browser cannot ask for the name "${name}"; use the sluice command`);
  return encodeURIComponent(name);
}

/** Keeps, as written, a number that a double would change, such as a 64-bit id in a payload. */
function keepDigits(_, value, context) {
  return typeof value === "number" && value !== 0 && context && context.source !== String(value) ? JSON.rawJSON(context.source) : value;
}

async function call(method, path, { query, body, signal, patience = usualPatience } = {}) {
  const url = `v1/${path.map(segment).join("/")}${queryOf(query)}`;
  const secret = token.get();
  const headers = secret ? { Authorization: `Bearer ${String.fromCharCode(...new TextEncoder().encode(secret))}` } : {};
  let response, text;
  try {
    signal = AbortSignal.any([signal, AbortSignal.timeout(patience)].filter(Boolean));
    response = await fetch(url, { method, headers, body: body && JSON.stringify(body), signal });
    text = await response.text();
  } catch {
    throw new Problem(0, "Sluice does not answer");
  }
  setServerDate(response.headers.get("Date"));
  if (!response.headers.get("Content-Type")?.includes("json")) {
    throw new Problem(response.status, `HTTP ${response.status}: ${text.slice(0, 200)}`); // a proxy, or a process that is starting
  }
  const answer = JSON.parse(text, keepDigits);
  if (!response.ok) throw new Problem(response.status, answer.detail ?? `HTTP ${response.status}`);
  return answer;
}

const list = (path, query, signal) => call("GET", path, { query: { limit: pageSize, ...query }, signal });

export const getStatus = (signal) => call("GET", ["status"], { signal });
export const getGrant = (signal) => call("GET", ["token"], { signal });
export const listAudit = (query, signal) => list(["audit"], query, signal);
export const listRoutes = (query, signal) => list(["routes"], { ...query, last_hour: true }, signal);
export const getRoute = (route, signal) => call("GET", ["routes", route], { signal });
export const getChartedRoute = (route, signal) => call("GET", ["routes", route], { query: { last_hour: true }, signal });
export const putRoute = (route, settings) => call("PUT", ["routes", route], { body: settings });
export const patchRoute = (route, patch) => call("PATCH", ["routes", route], { body: patch });
export const deleteRoute = (route, query) => call("DELETE", ["routes", route], { query });
export const testRoute = (route) => call("POST", ["routes", route, "test"], { patience: testPatience });
export const rotateSecret = (route) => call("POST", ["routes", route, "secret"]);
export const orderRoute = (route, order) => call("POST", ["routes", route, order]);
export const retryNow = (route, selection) => call("POST", ["routes", route, "retry"], { body: selection });
export const cancelMessages = (route, selection) => call("DELETE", ["routes", route, "messages"], { query: selection });
export const listDead = (route, query, signal) => list(["routes", route, "dead"], query, signal);
export const orderDead = (route, order, selection) => call("POST", ["routes", route, "dead", order], { body: selection });
export const replayRoutes = (selection) => call("POST", ["dead", "replay"], { body: selection });
export const getMessage = ({ route, id, to }, signal) => call("GET", ["routes", route, "messages", id], { query: { to }, signal });
export const resendMessage = ({ route, id, to }) => call("POST", ["routes", route, "messages", id, "resend"], { query: { to } });
export const listWaiting = (route, query, signal) => list(["routes", route, "messages"], query, signal);
export const searchHistory = (query, signal) => list(["history"], query, signal);
export const cancelMessage = ({ route, id, to }) => call("DELETE", ["routes", route, "messages", id], { query: { to } });
export const listPolicies = (signal) => call("GET", ["policies"], { signal });
export const listTickets = (query, signal) => list(["tickets"], query, signal);
export const getTicket = ({ policy, key }, signal) => call("GET", ["tickets", policy, key], { signal });
export const commandTicket = ({ policy, key }, action) => call("POST", ["tickets"], { body: { action, policy, key } });
export const getReport = (query, signal) => call("GET", ["reports", "sla"], { query, signal });
export const listPeople = (signal) => call("GET", ["people"], { signal });
export const listSchedules = (signal) => call("GET", ["schedules"], { signal });
export const getOnCall = (schedule, signal) => call("GET", ["schedules", schedule], { signal });
export const listShifts = (schedule, query, signal) => call("GET", ["schedules", schedule, "shifts"], { query, signal });
export const listOverrides = (schedule, signal) => call("GET", ["schedules", schedule, "overrides"], { signal });
export const addOverride = (schedule, override) => call("POST", ["schedules", schedule, "overrides"], { body: override });
export const deleteOverride = (schedule, id) => call("DELETE", ["schedules", schedule, "overrides", id]);
