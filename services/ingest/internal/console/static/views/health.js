// How a route and its connectors are doing, in words.

import { h } from "../dom.js";
import { capital, duration } from "../format.js";
import { notice, relative } from "../parts.js";

const connectorTones = { up: "good", failing: "warn", throttled: "warn", out_of_quota: "warn", down: "bad", disabled: "bad", standby: "quiet" };

export const connectorState = ({ state }) => ({ label: capital(state.replaceAll("_", " ")), tone: connectorTones[state] ?? "quiet" });

/** Returns a word and a tone for the route, and why if it is not sending as it should. */
export function routeState(route) {
  const ailing = route.connectors.filter((c) => ["warn", "bad"].includes(connectorTones[c.state]));
  const ailments = ailing.map((c) => `${c.name} is ${connectorState(c).label.toLowerCase()}`).join(", ");
  const why = route.blocked ? capital(route.blocked) : ailments;
  if (route.removed) return { label: "Removed", tone: "warn", why: why || "The route is not in the config" };
  if (route.paused) return { label: "Paused", tone: "warn", why: "The route is paused" };
  if (ailing.length > 0 && route.connectors.every((c) => c.state === "disabled")) return { label: "Disabled", tone: "bad", why };
  if (ailing.length > 0 && route.connectors.every((c) => connectorTones[c.state] === "bad")) return { label: "Down", tone: "bad", why };
  if (route.blocked) return { label: "Waiting", tone: ailing.length > 0 ? "warn" : "info", why };
  if (ailing.length > 0) return { label: "Degraded", tone: "warn", why };
  return route.waiting > 0 || route.rate > 0 ? { label: "Sending", tone: "good" } : { label: "Idle", tone: "quiet" };
}

/** Says of each connector that is failing, down, disabled or throttled what it last heard, and since when. */
export const failingSince = (route) => route.connectors.filter((c) => c.failing_since).map((c) => h("div.soft", { key: c.name },
  c.last_failure.status ? `Status ${c.last_failure.status}` : "No answer", ` from ${c.name}, since `, relative(c.failing_since)));

export const notSending = (why, tone) => notice(tone, h("strong", null, "Not sending. "), `${capital(why)}.`);

export function drainTime(route) {
  if (route.drain_seconds) return route.drain_seconds < 1 ? "< 1s" : duration(route.drain_seconds);
  return route.waiting > 0 ? "Not moving" : "–";
}
