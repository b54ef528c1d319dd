// What the charts draw: a route's last hour, which the server keeps by the minute, and then what this tab has seen, which is finer.

import { now } from "./clock.js";

/** How long the tab's own samples are kept, in milliseconds. */
const memory = 300_000;
// After a longer break the samples start afresh, as the server's figures cover it.
const longestGap = 15_000;
// Past this, the route that was seen longest ago is forgotten.
const maxRoutes = 100;

const routes = new Map();

const samplesOf = (name) => routes.get(name) ?? [];

export function record(route) {
  const at = now();
  const before = samplesOf(route.name);
  const samples = at - before.at(-1)?.at <= longestGap ? before.filter((sample) => at - sample.at <= memory) : [];
  samples.push({ at, rate: route.rate, waiting: route.waiting, connectors: new Map(route.connectors.map((c) => [c.name, c.rate])) });
  routes.delete(route.name);
  routes.set(route.name, samples);
  if (routes.size > maxRoutes) routes.delete(routes.keys().next().value);
}

/**
 * Returns a route's [time, value] points. stepValues picks a series of its last_hour, which with counted is made a rate,
 * and sampleValue picks the same figure of a sample.
 */
function points({ name, last_hour: hour }, stepValues, sampleValue, { counted } = {}) {
  const seen = samplesOf(name).map((sample) => [sample.at, sampleValue(sample) ?? 0]);
  if (!hour) return seen;
  const [from, until, step] = [Date.parse(hour.from), Date.parse(hour.until), hour.step_seconds * 1000];
  const steps = (stepValues(hour) ?? []).map((value, i) => {
    const start = from + i * step;
    const length = Math.min(step, until - start);
    return { start, length, point: [start + length / 2, counted ? (value * 1000) / length : value] };
  });
  // A step that has only just begun has too little in it to go by.
  const earlier = steps.filter(({ length, point: [at] }) => length >= step / 10 && !(at >= seen[0]?.[0]));
  return [...earlier.slice(0, 1).map(({ start, point }) => [start, point[1]]), ...earlier.map(({ point }) => point), ...seen];
}

export const deliveryRate = (route) => points(route, (hour) => hour.delivered, (sample) => sample.rate, { counted: true });
export const backlogSize = (route) => points(route, (hour) => hour.waiting, (sample) => sample.waiting);
export const connectorRate = (route, name) => points(route, (hour) => hour.sent[name], (sample) => sample.connectors.get(name), { counted: true });
