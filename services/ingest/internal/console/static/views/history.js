// History, a page at a time; what waits on a route; and a search of both.

import { listWaiting, searchHistory } from "../api.js";
import { h } from "../dom.js";
import { dateTime } from "../format.js";
import { links, routesTrail } from "../links.js";
import { Pager } from "../pager.js";
import { choice, empty, heading, text } from "../parts.js";
import { entryTable, outcomeLabel, outcomeTones, searchForm, titled, waitingTable } from "./entries.js";

/** What a search's text may be. Each is a parameter of the API. */
const fieldNames = { id: "id", webhook_id: "webhook-id", to: "recipient", tag: "tag" };

const trailOf = (route) => (route ? [routesTrail, [route, links.route(route)]] : []);

const narrowedBy = (filter) => Object.entries(fieldNames).map(([field, name]) =>
  filter[field] && h("span.narrowed", null, `${name} `, text(filter[field], "clamp")));

const reach = (oldest) => oldest && h("p.soft", null, `History reaches back to ${dateTime(oldest)}.`);

const cutShort = () => empty("Nothing so far", "The search stopped at its limit, and the next page goes on from there.");

export function historyView({ route, id, webhook_id, to, tag, outcome = "" }, { refresh }) {
  const pager = new Pager(refresh);
  let filter = { route, id, webhook_id, to, tag, outcome };
  const outcomes = [["", "Any"], ...Object.keys(outcomeTones).map((name) => [name, outcomeLabel(name)])];
  const onchange = ({ target }) => pager.restart(links.history((filter = { ...filter, outcome: target.value })));
  const nothing = (page) => (page.next ? cutShort() : empty("No entries here", "Each request has an entry, and so has a message that ends without one."));
  return {
    title: "History", section: "history", every: 5000,
    load: (signal) => pager.load((after) => searchHistory({ ...filter, after }, signal)),
    render: (page) => [
      heading({ trail: trailOf(route), title: "History", state: narrowedBy(filter) }),
      h("div.filters", null, searchForm({ route }), choice("Outcome", { name: "outcome", onchange }, outcomes, filter.outcome)),
      page && [page.entries.length > 0 ? entryTable(page.entries, { withRoute: !route }) : nothing(page), pager.render(page), reach(page.oldest)],
    ],
  };
}

export function waitingView({ route = "", id, to, tag }, { refresh }) {
  const pager = new Pager(refresh);
  const nothing = (page) => (page.next ? cutShort() : empty("No waiting messages here", "Those that have ended are in history."));
  return {
    title: `Waiting on ${route}`, section: "routes", every: 5000,
    load: (signal) => pager.load((after) => listWaiting(route, { id, to, tag, after }, signal)),
    render: (page) => [
      heading({ trail: trailOf(route), title: "Waiting messages", state: narrowedBy({ id, to, tag }) }),
      page && [page.messages.length > 0 ? waitingTable(page.messages) : nothing(page), pager.render(page)],
    ],
  };
}

/** Asks for q as each thing that it may be. Gives for each its first page, and the address of the rest. */
function find(q, route, signal) {
  async function inHistory(field) {
    const filter = { route, [field]: q };
    const { entries, next, oldest } = await searchHistory(filter, signal);
    return { title: `History by ${fieldNames[field]}`, items: entries, show: entryTable, rest: next && links.history(filter), oldest };
  }
  async function inWaiting(field) {
    // A route that was removed has its history still.
    const { messages = [], next } = await listWaiting(route, { [field]: q }, signal).catch((error) => (error.status === 404 ? {} : Promise.reject(error)));
    return { title: `Waiting by ${fieldNames[field]}`, items: messages, show: waitingTable, rest: next && links.waiting({ route, [field]: q }) };
  }
  return Promise.all([...(route ? ["id", "to"] : []).map(inWaiting), ...["id", "webhook_id", "to"].map(inHistory)]);
}

export function searchView({ q = "", route }) {
  const hint = route ? "The whole id or recipient must match, exactly as it was sent."
    : "The whole text must match. A message that has not been tried yet is found from its route's page.";
  const result = ({ title, items, show, rest }) => (items.length > 0 || rest) && titled(title, rest,
    items.length > 0 ? show(items, { withRoute: !route }) : h("p.soft", null, "Nothing so far. The search stopped at its limit, and can go on."));
  return {
    title: `Search for ${q}`, section: "history", every: 15_000,
    load: (signal) => find(q, route, signal),
    render: (results) => [
      heading({ trail: route ? trailOf(route) : [["History", links.history()]], title: "Search" }),
      searchForm({ route, q }),
      results && [results.some(result) ? results.map(result) : empty("Nothing found", hint), reach(results.at(-1).oldest)],
    ],
  };
}
