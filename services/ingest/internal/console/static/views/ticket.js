// One ticket, and the pieces of it that the list shows too.

import { commandTicket, getTicket } from "../api.js";
import { h } from "../dom.js";
import { capital, clockTime, count, dateTime, visible } from "../format.js";
import { links } from "../links.js";
import { order } from "../orders.js";
import { badge, button, card, countdown, figures, heading, json, relative, text, timeline } from "../parts.js";

const stateTones = { open: "warn", acked: "info", paused: "quiet", resolved: "good" };
const priorityTones = { 1: "bad", 2: "warn", 3: "info" };
const pastTense = {
  open: "Opened", update: "Updated", ack: "Acknowledged", pause: "Paused", resume: "Resumed", resolve: "Resolved",
  reopen: "Reopened", touch: "Set back to zero", move: "Moved",
  level: "Reached", timeout: "The ack or pause ran out", ignored: "Ignored a command",
};

export const stateBadge = (t) => badge(capital(t.state), stateTones[t.state]);

export const levelBadge = (t) => (t.level ? badge([`P${t.priority} `, text(t.level)], (t.state !== "resolved" && priorityTones[t.priority]) || "quiet") : "–");

/** Returns what happens next, and when. */
export function next(t) {
  if (t.next_due_at) return [text(t.next_level ?? ""), countdown(t.next_due_at)];
  if (t.until) return [t.state === "acked" ? "ack runs out" : "clock resumes", countdown(t.until)];
  return [{ open: "at the last level", resolved: "" }[t.state] ?? "until resumed", "–"];
}

/** Returns the time used, and what is left until the breach. That is on the ticket's own clock, which may stand still. */
export function sla(t) {
  const used = `${clockTime(t.elapsed_seconds)} used`;
  if (t.breached) return [used, badge("Breached", "bad")];
  if (t.remaining_seconds === undefined) return [used, "–"];
  return [used, t.state === "resolved" ? badge("Met", "good") : h("span", { title: t.breach_at && dateTime(t.breach_at) }, clockTime(t.remaining_seconds))];
}

/** Returns a button for each of the actions that would change the ticket. */
export function commands(t, actions, refresh) {
  const applies = {
    ack: t.state === "open", pause: t.state === "open" || t.state === "acked", resume: t.state === "acked" || t.state === "paused",
    resolve: t.state !== "resolved", reopen: t.state === "resolved",
  };
  const give = (action) => order({
    ask: action === "resolve" && { title: "Resolve this ticket?", detail: [text(t.key, "clamp"), " will climb no further."], verb: "Resolve" },
    send: () => commandTicket(t, action), done: () => [`${pastTense[action]} `, text(t.key, "clamp")],
  }).then(refresh);
  return actions.filter((action) => applies[action]).map((action) => ({
    ...button(capital(action), () => give(action), { kind: action === "ack" && "primary", name: `${capital(action)} ${visible(t.key)}` }),
    key: action,
  }));
}

const entry = (e) => [e.at, [
  pastTense[e.event] ?? e.event, e.level && [" ", text(e.level)], e.to_policy && ` to ${e.to_policy}`, e.by && [" by ", text(e.by)],
  e.count > 1 && ` (${count(e.count)} times)`, e.note && h("div", null, text(e.note)),
]];

function body(t) {
  const [what, when] = next(t);
  const [used, left] = sla(t);
  const breachAt = t.breach_at && [", due ", countdown(t.breach_at)];
  return [
    t.summary && h("p.card.summary", null, text(t.summary)),
    figures(["Level", levelBadge(t)], ["Next", when, what], ["To breach", left, [used, breachAt]], ["Opened", relative(t.opened_at)]),
    h("div.grid", null,
      card("History", null, timeline((t.history ?? []).map(entry))),
      t.data && card("Data", null, json(t.data))),
  ];
}

export function ticketView({ policy = "", key = "" }, { refresh }) {
  return {
    title: `Ticket ${key}`, section: "tickets", every: 3000,
    load: (signal) => getTicket({ policy, key }, signal),
    render: (t) => [
      heading({
        trail: [["Tickets", links.tickets()], [t?.policy ?? policy, links.tickets({ policy: t?.policy ?? policy })]], title: text(key, "clamp"),
        state: t && stateBadge(t), actions: t && commands(t, ["ack", "pause", "resume", "resolve", "reopen"], refresh),
      }),
      t && body(t),
    ],
  };
}
