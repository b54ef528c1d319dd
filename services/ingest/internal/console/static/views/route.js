// One route: its backlog, each connector against its limit, its latest requests and what waits.

import { cancelMessages, getChartedRoute, listWaiting, orderRoute, retryNow, searchHistory } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { bytes, capital, count, counted, rate, visible } from "../format.js";
import { links, routesTrail } from "../links.js";
import { order } from "../orders.js";
import { badge, button, card, countdown, facts, failure, figures, heading, json, relative } from "../parts.js";
import { backlogSize, connectorRate, deliveryRate, record } from "../samples.js";
import { entryTable, searchForm, titled, waitingTable } from "./entries.js";
import { connectorState, drainTime, notSending, routeState } from "./health.js";
import { describe, selectionForm } from "./selection.js";

// The lists are short, and cost the server more than the figures, so they are asked for less often.
const listRows = 10;
const listsEvery = 3000;

function connector(route, c, enable) {
  const { label, tone } = connectorState(c);
  return h("section.card.connector", { key: c.name, class: tone },
    h("header", null, h("h3", null, c.name), badge(label, tone)),
    c.state === "disabled" && h("div.remedy", null, h("p.soft", null, "It sends nothing until it is enabled or edited."), button("Enable", enable, { kind: "primary" })),
    h("p.reading", null, h("strong", null, rate(c.rate)), c.limit ? h("span.key", null, `limit ${c.limit}`) : h("span", null, "no limit")),
    chart(connectorRate(route, c.name), { label: `The rate of ${c.name} against its limit`, format: rate, limit: c.limit_per_second }),
    facts(
      ["In flight", `${count(c.in_flight)} of ${count(c.max_in_flight)}`],
      ...(c.quotas ?? []).map((quota) => [`Quota ${quota.limit}`, `${count(quota.left)} left`]),
      ["Failing since", c.failing_since && relative(c.failing_since)],
      [c.state === "down" ? "Next probe" : "Sends again", c.until && countdown(c.until)]),
    c.last_failure && h("details", { open: tone === "warn" || tone === "bad" },
      h("summary", null, "Last failure ", relative(c.last_failure.at)), failure({ ...c.last_failure, connector: "" })));
}

const totals = (route) => figures(
  ["Waiting", count(route.waiting), route.delayed ? `${count(route.delayed)} scheduled or to be retried` : `${bytes(route.bytes)} stored`],
  ["Delivering", rate(route.rate), `${count(route.delivered)} delivered`],
  ["Drains in", drainTime(route), route.drain_seconds > 0 && "if nothing more arrives"],
  ["Dead letters", h("span", { class: route.dead > 0 && "alarm" }, count(route.dead)), h("a", { href: links.dead(route.name) }, "Show dead letters")]);

const backlog = (route) => h("div.grid", null,
  card("Backlog", null, chart(backlogSize(route), { label: "Messages waiting", format: count })),
  card("Delivered", null, chart(deliveryRate(route), { label: "Messages delivered a second", format: rate })));

/** A list that fails leaves the rest of the page as it is. */
async function loadLists(route, signal) {
  const [history, waiting] = await Promise.all([searchHistory({ route, limit: listRows }, signal), listWaiting(route, { limit: listRows }, signal)]
    .map((page) => page.catch((error) => ({ error }))));
  signal.throwIfAborted();
  return { history, waiting, at: Date.now() };
}

const noRows = ({ error }, why) => h("p.soft", null, error ? `${visible(capital(error.message))}.` : why);

const lists = ({ name: route, config, lists: { history, waiting } }) => [
  titled("Latest requests", history.entries?.length > 0 && links.history({ route }), history.entries?.length > 0 ? entryTable(history.entries)
    : noRows(history, config?.history === false ? "This route keeps no history." : "History has none.")),
  titled("Waiting messages", waiting.next && links.waiting({ route }), waiting.messages?.length > 0 ? waitingTable(waiting.messages) : noRows(waiting, "Nothing waits.")),
];

const particulars = (route) => card("Details", null,
  facts(["Limit over all connectors", route.limit], ["Expired", count(route.expired)], ["Cancelled", count(route.cancelled)], ["Dead letters dropped", count(route.dropped)],
    ["Repeats ignored", count(route.repeats)], ["Remembers ids since", route.remembers_since && relative(route.remembers_since)], ["Shard", route.shard]),
  route.config && h("details", null, h("summary", null, route.from_api ? "Config, made through the API" : "Config"), json(route.config)));

const cancelled = ({ affected, underway }) =>
  `Cancelled ${counted(affected, "message")}.${underway ? ` For ${count(underway)} more a request is under way, and may arrive.` : ""}`;

export function routeView({ route: name = "" }, frame) {
  let latestLists;
  function refresh() {
    latestLists = undefined;
    frame.refresh();
  }
  const pause = () => order({
    ask: { title: `Pause ${name}?`, detail: "It goes on accepting messages, and sends none until it is resumed.", verb: "Pause" },
    send: () => orderRoute(name, "pause"), done: () => `Paused ${name}.`,
  }).then(refresh);
  const resume = () => order({ send: () => orderRoute(name, "resume"), done: () => `Resumed ${name}.` }).then(refresh);
  const enable = () => order({ send: () => orderRoute(name, "enable"), done: ({ affected }) => `Enabled ${counted(affected, "connector")}.` }).then(refresh);
  const retry = (selection) => order({
    ask: {
      title: `Retry messages of ${name} now?`, verb: "Retry",
      detail: ["This is for messages that wait for a retry, and uses one of their attempts. ", describe(selection, "were accepted")],
    },
    send: () => retryNow(name, selection), done: ({ affected }) => `Retrying ${counted(affected, "message")} now.`,
  }).then(refresh);
  const cancel = (selection) => order({
    ask: { title: `Cancel waiting messages of ${name}?`, detail: [describe(selection, "were accepted"), " They will not be sent."], verb: "Cancel messages" },
    send: () => cancelMessages(name, selection), done: cancelled,
  }).then(refresh);

  return {
    title: name, section: "routes", every: 1000,
    async load(signal) {
      const route = await getChartedRoute(name, signal);
      record(route);
      if (!latestLists || Date.now() - latestLists.at >= listsEvery) latestLists = await loadLists(name, signal);
      return { ...route, lists: latestLists };
    },
    render(route) {
      const state = route && routeState(route);
      const stopped = route && Boolean(route.blocked || route.paused || route.removed);
      return [
        heading({
          trail: [routesTrail], title: name,
          state: state && [badge(state.label, state.tone), !stopped && h("span.soft", null, state.why)],
          actions: route && [
            route.delayed > 0 && button("Retry now", () => retry({ all: true })),
            route.paused ? button("Resume", resume, { kind: "primary" }) : button("Pause", pause),
          ],
        }),
        route && [
          stopped && notSending(state.why, state.tone),
          totals(route),
          h("h2.unseen", null, "Connectors"),
          h("div.grid", null, route.connectors.map((c) => connector(route, c, enable))),
          backlog(route),
          searchForm({ route: name }),
          lists(route),
          particulars(route),
          selectionForm({
            title: "Retry or cancel by recipient, tag or time", times: "Accepted",
            orders: [{ label: "Retry matching", give: retry }, { label: "Cancel matching", kind: "danger", give: cancel }],
          }),
        ],
      ];
    },
  };
}
