// The list of tickets, most urgent first.

import { listPolicies, listTickets } from "../api.js";
import { h } from "../dom.js";
import { capital, count } from "../format.js";
import { links } from "../links.js";
import { Pager } from "../pager.js";
import { choice, empty, field, figures, form, heading, relative, table, text } from "../parts.js";
import { commands, levelBadge, next, sla, stateBadge } from "./ticket.js";

const states = ["open", "acked", "paused", "resolved"];

const identity = (t) => [
  h("a.name", { href: links.ticket(t) }, text(t.summary || t.key, "clamp")),
  h("div.soft", null, t.policy, t.summary && [" · ", text(t.key, "clamp")]),
];

const withNote = ([note, value]) => [value, h("div.soft", null, note)];

const totals = (policies) => policies.every((p) => p.tickets) &&
  figures(...states.map((state) => [capital(state), count(policies.reduce((sum, p) => sum + p.tickets[state], 0))]));

export function ticketsView({ policy, state, level }, { refresh }) {
  const pager = new Pager(refresh);
  let filter = { policy, state, level };

  const columns = [
    { label: "Ticket", kind: "lead", cell: identity },
    { label: "Level", cell: levelBadge },
    { label: "State", cell: stateBadge },
    { label: "Next", kind: "number", cell: (t) => withNote(next(t)) },
    { label: "To breach", kind: "number", cell: (t) => withNote(sla(t)) },
    { label: "Opened", kind: "number wide", cell: (t) => relative(t.opened_at) },
    { label: "Actions", kind: "buttons", cell: (t) => h("div.actions", null, commands(t, ["ack", "resolve"], refresh)) },
  ];

  function onchange({ target }) {
    filter = { ...filter, [target.name]: target.value };
    if (target.name === "policy") filter.level = ""; // it may not have that level
    pager.restart(links.tickets(filter));
  }

  const narrow = (name, values) => choice(capital(name), { name, onchange, key: name === "level" ? filter.policy : null },
    [["", "All"], ...values.map((value) => [value, value])], filter[name]);

  // A key names a ticket only within a policy.
  const lookup = (policy) => form("fields", ({ key }) => location.assign(links.ticket({ policy, key })),
    field(`Key in ${policy}`, { name: "key", type: "search", required: true, "aria-keyshortcuts": "/" }), h("button", null, "Find"));

  function body({ tickets, policies, ...page }) {
    const chosen = policies.filter((p) => !filter.policy || p.name === filter.policy);
    const levels = new Set(chosen.flatMap((p) => p.levels.map((l) => l.name)));
    const hasSLA = chosen.some((p) => p.levels.some((l) => l.breach));
    const shown = columns.filter((c) => hasSLA || c.label !== "To breach");
    const hint = policies.length > 0 ? ["Open one with ", h("code", null, "sluice ticket open"), ", or change the filters."] : "The config has no policy yet.";
    return [
      totals(chosen),
      h("div.filters", null,
        h("div.fields", null, narrow("policy", policies.map((p) => p.name)), narrow("state", states), narrow("level", [...levels])),
        chosen.length === 1 && lookup(chosen[0].name)),
      tickets.length > 0 ? table("tickets", shown, tickets, (t) => `${t.policy}/${t.key}`) : empty("No tickets here", hint),
      pager.render(page),
    ];
  }

  return {
    title: "Tickets", section: "tickets", every: 3000,
    async load(signal) {
      const [page, { policies }] = await Promise.all([pager.load((after) => listTickets({ ...filter, after }, signal)), listPolicies(signal)]);
      return { ...page, policies };
    },
    render: (page) => [heading({ title: "Tickets" }), page && body(page)],
  };
}
