// Who is on call now, and who is next.

import { listPeople, listSchedules } from "../api.js";
import { h } from "../dom.js";
import { dayTime } from "../format.js";
import { links } from "../links.js";
import { badge, card, countdown, empty, heading, table } from "../parts.js";

export const who = (person) => person || badge("Nobody", "bad");

const columns = [
  { label: "Schedule", kind: "lead", cell: (s) => [h("a.name", { href: links.schedule(s.name) }, s.name), h("div.soft", null, s.zone)] },
  { label: "On call", cell: (s) => h("strong", null, who(s.person)) },
  { label: "Hand-off", cell: (s) => (s.until ? [countdown(s.until), h("div.soft", null, dayTime(s.until))] : "–") },
  { label: "Next", cell: (s) => (s.until ? who(s.next) : "–") },
];

const calendars = (people) => card("Shifts in a calendar app", null,
  h("p.soft", null, "Each link is that person's own, and needs no token. Copy it, and subscribe to it."),
  h("ul.people", null, people.map((p) => h("li", { key: p.name }, h("a", { href: p.calendar_url }, p.name)))));

export function onCallView() {
  return {
    title: "On call", section: "oncall", every: 10_000,
    async load(signal) {
      const [{ schedules }, { people }] = await Promise.all([listSchedules(signal), listPeople(signal)]);
      return { schedules, people };
    },
    render: (data) => [
      heading({ title: "On call" }),
      data && (data.schedules.length > 0
        ? [table("schedules", columns, data.schedules, (s) => s.name), calendars(data.people)]
        : empty("No schedules", "Add ", h("code", null, "people"), " and ", h("code", null, "schedules"), " to the config.")),
    ],
  };
}
