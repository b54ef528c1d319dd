// The list of routes, a page at a time, with those in trouble first.

import { listRoutes, replayRoutes } from "../api.js";
import { sparkline } from "../chart.js";
import { h } from "../dom.js";
import { count, counted, rate } from "../format.js";
import { links } from "../links.js";
import { order } from "../orders.js";
import { Pager } from "../pager.js";
import { badge, empty, field, heading, notice, table, text } from "../parts.js";
import { deliveryRate, record } from "../samples.js";
import { drainTime, failingSince, routeState } from "./health.js";
import { describe, selectionForm } from "./selection.js";

const typingPause = 200;

function name(route) {
  const { why } = routeState(route);
  return [h("a.name", { href: links.route(route.name) }, route.name), why && h("div.soft", null, why), failingSince(route)];
}

function state(route) {
  const { label, tone } = routeState(route);
  return badge(label, tone);
}

const columns = [
  { label: "Route", kind: "lead", cell: name },
  { label: "State", kind: "state", cell: state },
  { label: "Delivering", kind: "number trend", cell: (r) => h("div", null, sparkline(deliveryRate(r)), h("span", null, rate(r.rate))) },
  { label: "Waiting", kind: "number", cell: (r) => count(r.waiting) },
  { label: "Drains in", kind: "number", cell: drainTime },
  { label: "Delivered", kind: "number wide", cell: (r) => count(r.delivered) },
  {
    label: "Dead", kind: "number",
    cell: (r) => (r.dead ? h("a.alarm", { href: links.dead(r.name), "aria-label": `${r.dead} dead letters of ${r.name}` }, count(r.dead)) : "0"),
  },
];

const worstFirst = ["bad", "warn", "info", "good", "quiet"];

const byTrouble = (routes) => routes.toSorted((a, b) => worstFirst.indexOf(routeState(a).tone) - worstFirst.indexOf(routeState(b).tone));

/** Returns a page by name. The first starts with a page of the routes in trouble, and says whether there are more of those. */
async function loadPage(filter, after, signal) {
  const [page, troubled] = await Promise.all([
    listRoutes({ ...filter, after }, signal), !after && !filter.trouble && listRoutes({ ...filter, trouble: true }, signal)]);
  if (!troubled) return page;
  const rest = page.routes.filter(({ name }) => !troubled.routes.some((r) => r.name === name));
  return { ...page, routes: [...byTrouble(troubled.routes), ...rest], moreInTrouble: Boolean(troubled.next) };
}

export function routesView(params, { refresh }) {
  const pager = new Pager(refresh);
  let filter = { name: params.name, trouble: params.trouble === "true" };
  let typing;

  function narrow(change) {
    filter = { ...filter, ...change };
    pager.restart(links.routes(filter));
  }

  function oninput({ target }) {
    clearTimeout(typing);
    typing = setTimeout(() => target.isConnected && narrow({ name: target.value.trim() }), typingPause);
  }

  const replay = (selection) => order({
    ask: { title: ["Replay dead letters of the routes ", text(selection.routes), "?"], detail: describe(selection, "died"), verb: "Replay" },
    send: () => replayRoutes(selection), done: ({ affected, routes }) => `Replayed ${counted(affected, "dead letter")} of ${counted(routes, "route")}.`,
  }).then(refresh);

  const replayForm = () => selectionForm({
    title: "Replay the dead letters of several routes", times: "Died", orders: [{ label: "Replay matching", give: replay }],
    first: field("Routes; * is any text", { name: "routes", required: true, placeholder: "mail-*", maxlength: 64 }),
  });

  function nothing() {
    if (filter.trouble) {
      return empty(filter.name ? "No such route is in trouble" : "No route is in trouble", "None is blocked, has dead letters or has an ailing connector.");
    }
    if (filter.name) return empty("No route matches", "The search looks for that text anywhere in a route's name.");
    return empty("No routes here", "Add one to the config, and run ", h("code", null, "sluice apply"), ".");
  }

  return {
    title: "Routes", section: "routes", every: 2000,
    async load(signal) {
      const page = await pager.load((after) => loadPage(filter, after, signal));
      page.routes.forEach(record);
      return page;
    },
    render: (page) => [
      heading({
        title: "Routes",
        actions: [
          h("label.toggle", null,
            h("input", { type: "checkbox", name: "trouble", checked: filter.trouble, onchange: ({ target }) => narrow({ trouble: target.checked }) }),
            "In trouble"),
          h("input", {
            type: "search", value: params.name, placeholder: "Find a route", "aria-label": "Find a route", "aria-keyshortcuts": "/",
            maxlength: 64, autocapitalize: "off", spellcheck: "false", oninput,
          }),
        ],
      }),
      page?.moreInTrouble && notice("warn", "More routes are in trouble than are shown here. ", h("a", { href: links.routes({ ...filter, trouble: true }) }, "Show them all")),
      page && [page.routes.length > 0 ? table("routes", columns, page.routes, (r) => r.name) : nothing(), pager.render(page)],
      page?.routes.some((r) => r.dead > 0) && replayForm(),
    ],
  };
}
