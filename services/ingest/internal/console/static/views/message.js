// One message's story.

import { cancelMessage, getMessage, getRoute, resendMessage, retryNow } from "../api.js";
import { h } from "../dom.js";
import { capital, count } from "../format.js";
import { links, routesTrail } from "../links.js";
import { order } from "../orders.js";
import { badge, button, card, facts, failure, heading, text, timeline } from "../parts.js";
import { content } from "./content.js";
import { orderLetters } from "./dead.js";
import { attempt } from "./entries.js";
import { notSending } from "./health.js";

const tones = { waiting: "info", delivered: "good", dead: "bad", expired: "warn", cancelled: "quiet" };

const hasPayload = (m) => "payload" in m || "payload_base64" in m;

/** What has happened, and then what is to come. Where history has no entry, the message's own state stands in. */
function story(m) {
  const entries = (m.history ?? []).toReversed();
  const known = (at) => entries.some((e) => Date.parse(e.at) === Date.parse(at));
  const past = [
    [m.accepted_at, "Accepted"],
    ...entries.map((e) => [e.at, attempt(e)]),
    [!known(m.last_failure?.at) && m.last_failure?.at, m.last_failure && ["Last failed attempt", failure(m.last_failure)]],
    [!entries.some((e) => e.outcome === m.state) && m.ended_at, [capital(m.state), m.reason && h("div", null, text(m.reason))]],
  ].filter(([at]) => at).sort(([a], [b]) => Date.parse(a) - Date.parse(b));
  return timeline([...past, [m.next_attempt_at, "Next attempt"], [m.expires_at, "Expires unless it is sent"]].filter(([at]) => at));
}

const payload = (m) => card("Payload", null, hasPayload(m) ? content(m) : h("p.soft", null,
  "It is not kept, so the message cannot be sent again. A route keeps payloads under ", h("code", null, "history: { payloads: true }"), "."));

function cancelled({ affected, state }) {
  if (affected > 0) return "Cancelled the message.";
  return state === "waiting" ? "A request with the message has already left, so it may still arrive." : `Too late: the message is ${state}.`;
}

export function messageView({ route = "", id = "", to }, { refresh }) {
  const ref = { route, id, to };
  const cancel = () => order({
    ask: { title: "Cancel this message?", detail: [text(id, "clamp"), " will not be sent."], verb: "Cancel message" },
    send: () => cancelMessage(ref), done: cancelled,
  }).then(refresh);
  const retry = () => order({
    send: () => retryNow(route, { messages: [{ id, to }] }),
    done: ({ affected }) => (affected > 0 ? "Retrying the message now." : "The message no longer waits for a retry."),
  }).then(refresh);
  const resend = () => order({
    ask: { title: "Send this message again?", detail: [text(id, "clamp"), " gets a new webhook-id, so its receiver takes it for a new one."], verb: "Resend" },
    send: () => resendMessage(ref), done: () => "Accepted a copy of the message.",
  }).then(refresh);
  const give = (verb) => () => orderLetters(route, verb, [ref]).then(refresh);
  const actions = (m) => (m.state === "waiting"
    ? [m.last_failure && m.next_attempt_at && button("Retry now", retry), button("Cancel message", cancel, { kind: "danger" })]
    : [m.state === "dead" && [button("Replay", give("replay")), button("Drop", give("drop"), { kind: "danger" })], hasPayload(m) && button("Resend", resend)]);

  return {
    title: `Message ${id}`, section: "routes", every: 3000,
    async load(signal) {
      const m = await getMessage(ref, signal);
      return m.state === "waiting" && !m.in_flight ? { ...m, blocked: (await getRoute(route, signal)).blocked } : m;
    },
    render: (m) => [
      heading({
        trail: [routesTrail, [route, links.route(route)]], title: text(id, "clamp"),
        state: m && badge(m.in_flight ? "In flight" : capital(m.state), tones[m.state]), actions: m && actions(m),
      }),
      m?.blocked && notSending(m.blocked, "info"),
      m && h("div.grid.story", null,
        card("Story", null, story(m)),
        h("div.stack", null,
          card("Message", null, facts(
            ["Id", text(m.id)], ["Recipient", m.to && h("a", { href: links.history({ route, to }) }, text(m.to))], ["Tag", m.tag && text(m.tag)],
            ["Priority", m.priority], ["Attempts", count(m.attempts)])),
          payload(m))),
    ],
  };
}
