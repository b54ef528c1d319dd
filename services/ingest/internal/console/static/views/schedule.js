// One schedule: its weeks, and its overrides. Times are those of the device, as in every view.

import { addOverride, deleteOverride, getOnCall, listOverrides, listPeople, listShifts } from "../api.js";
import { now } from "../clock.js";
import { h } from "../dom.js";
import { dayTime } from "../format.js";
import { links } from "../links.js";
import { order } from "../orders.js";
import { button, card, choice, countdown, field, figures, form, heading, table, text } from "../parts.js";
import { who } from "./oncall.js";

const weeksShown = 4;
const hues = 6;
const dayLabel = new Intl.DateTimeFormat(undefined, { weekday: "short", day: "numeric" });
const weekLabel = new Intl.DateTimeFormat(undefined, { day: "numeric", month: "long", year: "numeric" });

const daysAfter = (date, days) => new Date(date.getFullYear(), date.getMonth(), date.getDate() + days);
const mondayOf = (date) => daysAfter(date, -((date.getDay() + 6) % 7));

/** Writes a time as a datetime-local field takes it. */
const fieldTime = (time) => new Date(time - new Date(time).getTimezoneOffset() * 60_000).toISOString().slice(0, 16);

/** Returns how far through a week a time lies, in percent. Each day is as wide, however long a change of clocks makes it. */
function across(days, time) {
  const i = days.findLastIndex((start) => start <= time);
  if (i < 0 || i === 7) return i < 0 ? 0 : 100;
  return (100 * (i + (time - days[i]) / (days[i + 1] - days[i]))) / 7;
}

function week(monday, shifts, people) {
  const days = Array.from({ length: 8 }, (_, i) => daysAfter(monday, i));
  const bar = ({ person, from, until, override }) => {
    const [left, right] = [from, until].map((time) => across(days, Date.parse(time)));
    const name = person || "Nobody";
    const words = `${name}${override ? " (override)" : ""}: ${dayTime(from)} to ${dayTime(until)}`;
    const kind = [person ? `hue${people.indexOf(person) % hues}` : "gap", override && "override", right - left < 100 / 7 && "short"].filter(Boolean).join(" ");
    return right > left && h("svg.shift", { key: from, class: kind, x: `${left}%`, width: `${right - left}%`, role: "listitem", "aria-label": words },
      h("title", null, words), h("rect", { width: "100%", height: "100%", rx: 4 }), h("text", { x: 6, y: "50%" }, name));
  };
  const today = across(days, now());
  return h("section.week", { key: +monday },
    h("h3.soft", null, weekLabel.formatRange(monday, days[6])),
    h("div.days", { "aria-hidden": "true" }, days.slice(0, 7).map((day) => h("span", null, dayLabel.format(day)))),
    h("svg.shifts", { role: "list" }, shifts.map(bar), today > 0 && today < 100 && h("line.now", { x1: `${today}%`, x2: `${today}%`, y1: -4, y2: 40 })));
}

export function scheduleView({ schedule = "" }, { refresh }) {
  const opened = now();
  let first = mondayOf(new Date(opened));

  const turn = (weeks) => () => {
    first = daysAfter(first, 7 * weeks);
    refresh();
  };

  const add = ({ person, from, until }) => order({
    send: () => addOverride(schedule, { person, from: new Date(from).toISOString(), until: new Date(until).toISOString() }),
    done: (o) => `${o.person} is on call from ${dayTime(o.from)} to ${dayTime(o.until)}`,
  }).then(refresh);

  const remove = (o) => order({
    ask: { title: "Remove this override?", detail: `${o.person} is on call by it from ${dayTime(o.from)} to ${dayTime(o.until)}.`, verb: "Remove" },
    send: () => deleteOverride(schedule, o.id), done: () => "Removed the override",
  }).then(refresh);

  const columns = [
    { label: "Override", kind: "lead", cell: (o) => h("strong", null, o.person) },
    { label: "From", cell: (o) => dayTime(o.from) },
    { label: "Until", cell: (o) => dayTime(o.until) },
    { label: "Actions", kind: "buttons", cell: (o) => h("div.actions", null, button("Remove", () => remove(o), { name: `Remove the override for ${o.person}` })) },
  ];

  function body({ onCall, from, zone, shifts, overrides, people }) {
    const shown = [...new Set(shifts.map((s) => s.person).filter(Boolean))].sort();
    const standing = overrides.filter((o) => Date.parse(o.until) > now());
    const own = dayLabel.resolvedOptions().timeZone;
    return [
      figures(["On call", who(onCall.person)], ["Hand-off", onCall.until ? countdown(onCall.until) : "–", onCall.until && dayTime(onCall.until)],
        ["Next", onCall.until ? who(onCall.next) : "–"], ["Zone", zone.split(/(?<=\/)/).map((part) => [part, h("wbr")]), own !== zone && `Times are shown in ${own}`]),
      card("Weeks", h("div.actions", null, button("Earlier", turn(-weeksShown)), button("Later", turn(weeksShown))),
        Array.from({ length: weeksShown }, (_, i) => week(daysAfter(from, 7 * i), shifts, shown)),
        h("div.legend.soft", { "aria-hidden": "true" }, shown.map((person, i) => h("span", { key: person, class: `hue${i % hues}` }, person)),
          shifts.some((s) => !s.person) && h("span.gap", { key: "" }, "Nobody"))),
      card("Add an override", null, form("fields override", add,
        choice("Person", { name: "person" }, people.map((name) => [name, name])),
        field("From", { name: "from", type: "datetime-local", required: true, value: fieldTime(opened) }),
        field("Until", { name: "until", type: "datetime-local", required: true, value: fieldTime(opened + 8 * 3600_000) }),
        h("button.primary", null, "Add"))),
      standing.length > 0 && table("overrides", columns, standing, (o) => o.id),
    ];
  }

  return {
    title: `Schedule ${schedule}`, section: "oncall", every: 10_000,
    async load(signal) {
      const from = first;
      const [onCall, shifts, { overrides }, { people }] = await Promise.all([
        getOnCall(schedule, signal), listShifts(schedule, { from: from.toISOString(), until: daysAfter(from, 7 * weeksShown).toISOString() }, signal),
        listOverrides(schedule, signal), listPeople(signal),
      ]);
      return { onCall, from, ...shifts, overrides, people: people.map((p) => p.name) };
    },
    render: (data) => [heading({ trail: [["On call", links.oncall()]], title: text(schedule, "clamp") }), data && body(data)],
  };
}
