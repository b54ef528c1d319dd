// The SLA report, as a chart and a table.

import { getReport, listPolicies } from "../api.js";
import { now } from "../clock.js";
import { h } from "../dom.js";
import { clockTime, count } from "../format.js";
import { links } from "../links.js";
import { card, choice, empty, field, figures, heading, table, text } from "../parts.js";

const periods = [["7", "Last 7 days"], ["30", "Last 30 days"], ["90", "Last 90 days"], ["365", "Last year"], ["all", "All that is kept"]];
const byTime = ["day", "week", "month"];
const charted = 31;

/** Rounds down, so that only a row with no breach shows 100%. */
const share = ({ met, resolved }) => `${Math.floor((1000 * met) / resolved) / 10}%`;
const name = (row) => (row.group ? text(row.group, "clamp") : h("span.soft", null, "none"));

const columns = [
  { label: "Group", kind: "lead", cell: (r) => h("strong", null, name(r)) },
  { label: "Resolved", kind: "number", cell: (r) => count(r.resolved) },
  { label: "Met", kind: "number", cell: (r) => count(r.met) },
  { label: "Breached", kind: "number", cell: (r) => h("span", { class: r.breached > 0 && "alarm" }, count(r.breached)) },
  { label: "Median", kind: "number", cell: (r) => clockTime(r.p50_seconds) },
  { label: "90th percentile", kind: "number", cell: (r) => clockTime(r.p90_seconds) },
];

/** A bar for each of the latest periods, or of the largest groups. The table has the same figures, for a screen reader. */
function chart(rows, by) {
  const inTime = byTime.includes(by);
  const shown = inTime ? rows.slice(-charted) : rows.toSorted((a, b) => b.resolved - a.resolved).slice(0, charted);
  const most = Math.max(...shown.map((r) => r.resolved));
  const percent = (n) => `${(100 * n) / most}%`;
  const title = rows.length > charted ? `The ${inTime ? "latest" : "largest"} ${charted}` : "Resolved tickets";
  return card(title, h("div.legend.soft", null, h("span.good", null, "Met"), h("span.bad", null, "Breached")),
    h("div.bars", { "aria-hidden": "true" }, shown.map((r) => h("div", { key: r.group },
      h("span", null, name(r)),
      h("svg", null,
        h("rect.good", { width: percent(r.met), height: "100%" }),
        h("rect.bad", { x: percent(r.met), width: percent(r.breached), height: "100%" })),
      h("span.number", null, share(r))))));
}

function totals(rows) {
  const [resolved, met] = ["resolved", "met"].map((key) => rows.reduce((sum, r) => sum + r[key], 0));
  return figures(["Resolved", count(resolved)], ["Met", count(met)], ["Breached", count(resolved - met)], ["Within the SLA", share({ met, resolved })]);
}

export function reportView({ policy, days = "30", by }, { refresh, draw }) {
  let filter = { policy, days, by };
  let policies = [];

  function onchange({ target }) {
    filter = { ...filter, [target.name]: target.value.trim() };
    history.replaceState(null, "", links.report(filter));
    refresh();
  }

  // They stay while a mistake in them makes the report fail.
  const filters = () => h("div.fields", null,
    choice("Policy", { name: "policy", onchange }, [["", "All"], ...policies.map((p) => [p.name, p.name])], filter.policy),
    choice("Resolved in", { name: "days", onchange }, periods, filter.days),
    field("Group by", { name: "by", onchange, value: by, list: "groupings", placeholder: "policy, month, data.tier" }),
    h("datalist", { id: "groupings" }, ["policy", ...byTime].map((value) => h("option", { value }))));

  return {
    title: "SLA report", section: "report", every: 60_000,
    async load(signal) {
      const { policy, days, by } = filter;
      ({ policies } = await listPolicies(signal));
      draw();
      const since = days > 0 && new Date(now() - Math.min(days, 10_000) * 86400_000).toISOString();
      return { ...(await getReport({ policy, by, since }, signal)), by };
    },
    render: (report) => [
      heading({ title: "SLA report" }),
      filters(),
      report && (report.rows.length > 0
        ? [totals(report.rows), chart(report.rows, report.by), table("report", columns, report.rows, (r) => r.group)]
        : empty("No ticket was resolved in that time", "Choose a longer time, or another policy.")),
    ],
  };
}
