// History's entries and waiting messages, as the views show them.

import { h } from "../dom.js";
import { capital, count, visible } from "../format.js";
import { links } from "../links.js";
import { badge, countdown, facts, failure, field, form, relative, table, text } from "../parts.js";

// Of a bundle's ids, only so many are listed.
const shownIds = 3;

export const outcomeTones = { delivered: "good", throttled: "warn", retry: "warn", dead: "bad", cancelled: "quiet", expired: "warn", dropped: "quiet", skipped: "bad" };

export const outcomeLabel = (outcome) => (outcome === "retry" ? "Failed" : capital(outcome));

const outcomeBadge = ({ outcome }) => badge(outcomeLabel(outcome), outcomeTones[outcome] ?? "quiet");

const messageLink = (m) => h("a.name", { href: links.message(m) }, text(m.id, "clamp"));

const recipient = ({ to }) => to && h("div.soft", null, "to ", text(to, "clamp"));

/** A message's id, as a link to it, above its recipient. */
export const identity = (m) => [messageLink(m), recipient(m)];

export const messageKey = ({ id, to }) => JSON.stringify([id, to]);

function reply({ status, connector, outcome, duration_ms: took }) {
  if (!connector) return "";
  if (took === undefined) return `Not sent by ${connector}`;
  const withoutStatus = outcome === "delivered" ? "Taken by" : "No answer from";
  return `${status ? `Status ${status} from` : withoutStatus} ${connector} in ${count(Math.ceil(took))}\u00a0ms`;
}

const answer = (e) => e.answer && h("div.failure", null, h("pre", null, visible(e.answer)));

const references = (e) => facts(
  ["webhook-id", e.webhook_id && text(e.webhook_id)],
  ...Object.entries(e.captured ?? {}).map(([name, value]) => [name, text(typeof value === "string" ? value : JSON.stringify(value))]));

/** One entry, for a message's timeline. */
export const attempt = (e) => h("div.attempt", null,
  h("div", null, outcomeBadge(e), " ", h("span.soft", null, reply(e), e.ids.length > 1 && e.connector && `, in a bundle of ${count(e.ids.length)}`)),
  e.reason && h("div", null, text(capital(e.reason))),
  answer(e), references(e));

function messages(e, withRoute) {
  const ids = e.ids.slice(0, shownIds).map((id, i) => [i > 0 && ", ", messageLink({ route: e.route, to: e.to, id })]);
  return [
    ids, e.ids.length > shownIds && ` and ${count(e.ids.length - shownIds)} more`,
    (withRoute || e.to) && h("div.soft", null, withRoute && [h("a", { href: links.route(e.route) }, e.route), " "], e.to && ["to ", text(e.to, "clamp")]),
  ];
}

const detail = (e) => (e.connector
  ? h("details", null, h("summary", null, reply(e)), answer(e), references(e))
  : h("span.soft", null, text(capital(e.reason ?? "no request was made"), "clamp")));

export const entryTable = (entries, { withRoute } = {}) => table("entries", [
  { label: "Message", kind: "lead", cell: (e) => messages(e, withRoute) },
  { label: "Outcome", kind: "state", cell: outcomeBadge },
  { label: "Answer", kind: "prose", cell: detail },
  { label: "When", kind: "number", cell: (e) => relative(e.at) },
], entries, (e) => JSON.stringify([e.at, e.route, e.to, e.ids[0], e.outcome]));

function nextAttempt(m) {
  if (m.in_flight) return "Under way";
  return m.next_attempt_at ? countdown(m.next_attempt_at) : "In its turn";
}

export const waitingTable = (waiting) => table("waiting", [
  { label: "Message", kind: "lead", cell: identity },
  { label: "Last failure", kind: "prose", cell: (m) => (m.last_failure ? failure({ ...m.last_failure, answer: "" }) : h("span.soft", null, "None")) },
  { label: "Attempts", kind: "number", cell: (m) => count(m.attempts) },
  { label: "Next attempt", kind: "number", cell: nextAttempt },
  { label: "Accepted", kind: "number", cell: (m) => relative(m.accepted_at) },
], waiting, messageKey);

/** A list under a heading, with a link to the whole of it. */
export const titled = (title, whole, ...content) => h("section.titled", { key: title },
  h("header", null, h("h2", null, title), whole && h("a", { href: whole, "aria-label": `Show all: ${title}` }, "Show all")), content);

/** The one search box. With a route, it looks only there. */
export const searchForm = ({ route, q }) => form("fields search",
  (fields) => location.assign(fields.q.trim() ? links.search({ q: fields.q.trim(), route }) : links.history({ route })),
  field("Message id, webhook-id or recipient", { name: "q", type: "search", value: q, "aria-keyshortcuts": "/" }), h("button", null, "Search"));
