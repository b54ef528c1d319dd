// The console's addresses. All that names a view is in the fragment, so that a link can be shared.

import { inPortal, queryOf } from "./api.js";

export const links = {
  routes: (filter) => `#routes${queryOf(filter)}`,
  route: (route) => `#route${queryOf({ route })}`,
  dead: (route) => `#dead${queryOf({ route })}`,
  message: ({ route, id, to }) => `#message${queryOf({ route, id, to })}`,
  waiting: (filter) => `#waiting${queryOf(filter)}`,
  history: (filter) => `#history${queryOf(filter)}`,
  search: ({ q, route }) => `#search${queryOf({ q, route })}`,
  tickets: (filter) => `#tickets${queryOf(filter)}`,
  ticket: ({ policy, key }) => `#ticket${queryOf({ policy, key })}`,
  oncall: () => "#oncall",
  schedule: (schedule) => `#schedule${queryOf({ schedule })}`,
  report: (filter) => `#report${queryOf(filter)}`,
  system: () => "#system",
  audit: () => "#audit",
};

/** The first step of a trail. A tenant knows its routes as endpoints. */
export const routesTrail = [inPortal ? "Endpoints" : "Routes", links.routes()];

/** Returns the view that the address names, and its parameters. */
export function current() {
  const [, name, query] = location.hash.match(/^#?([^?]*)(.*)/s);
  return { name: name || "routes", params: Object.fromEntries(new URLSearchParams(query)) };
}
