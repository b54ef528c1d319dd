// One route: its backlog, and each connector against its limit.

import { cancelMessages, getRoute, orderRoute, retryNow } from "../api.js";
import { chart } from "../chart.js";
import { h } from "../dom.js";
import { bytes, count, counted, duration, rate } from "../format.js";
import { links } from "../links.js";
import { order } from "../orders.js";
import { badge, button, card, countdown, facts, failure, field, figures, form, heading, json, relative } from "../parts.js";
import { record, series } from "../samples.js";
import { connectorState, drainTime, notSending, routeState } from "./health.js";
import { describe, selectionForm } from "./selection.js";

function connector(route, c, enable) {
  const { label, tone } = connectorState(c);
  return h("section.card.connector", { key: c.name, class: tone },
    h("header", null, h("h3", null, c.name), badge(label, tone)),
    c.state === "disabled" && h("div.remedy", null, h("p.soft", null, "It sends nothing until it is enabled or edited."), button("Enable", enable, { kind: "primary" })),
    h("p.reading", null, h("strong", null, rate(c.rate)), c.limit ? h("span.key", null, `limit ${c.limit}`) : h("span", null, "no limit")),
    chart(series(route.name, (s) => s.connectors.get(c.name)), { label: `The rate of ${c.name} against its limit`, format: rate, limit: c.limit_per_second }),
    facts(
      ["In flight", `${count(c.in_flight)} of ${count(c.max_in_flight)}`],
      ...(c.quotas ?? []).map((quota) => [`Quota ${quota.limit}`, `${count(quota.left)} left`]),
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
  card("Backlog", null, chart(series(route.name, (s) => s.waiting), { label: "Messages waiting", format: count })),
  card("Time to drain", null, chart(series(route.name, (s) => s.drain), { label: "Time to drain", format: duration })));

const lookup = (route) => card("Find a message", null,
  form("fields", (fields) => location.assign(links.message({ route: route.name, ...fields })),
    field("Id", { name: "id", required: true }), field("Recipient, if it has one", { name: "to" }), h("button", null, "Find")));

const particulars = (route) => card("Details", null,
  facts(["Expired", count(route.expired)], ["Cancelled", count(route.cancelled)], ["Dead letters dropped", count(route.dropped)],
    ["Repeats ignored", count(route.repeats)], ["Remembers ids since", route.remembers_since && relative(route.remembers_since)], ["Shard", route.shard]),
  route.config && h("details", null, h("summary", null, route.from_api ? "Config, made through the API" : "Config"), json(route.config)));

const cancelled = ({ affected, underway }) =>
  `Cancelled ${counted(affected, "message")}.${underway ? ` For ${count(underway)} more a request is under way, and may arrive.` : ""}`;

export function routeView({ route: name = "" }, { refresh }) {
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
      const route = await getRoute(name, signal);
      record(route);
      return route;
    },
    render(route) {
      const state = route && routeState(route);
      const stopped = route && Boolean(route.blocked || route.paused || route.removed);
      return [
        heading({
          trail: [["Routes", links.routes()]], title: name,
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
          h("div.grid", null, lookup(route), particulars(route)),
          selectionForm({
            title: "Retry or cancel by recipient, tag or time", times: "Accepted",
            orders: [{ label: "Retry matching", give: retry }, { label: "Cancel matching", kind: "danger", give: cancel }],
          }),
        ],
      ];
    },
  };
}
