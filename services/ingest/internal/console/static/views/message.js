// One message's story.

import { cancelMessage, getMessage, getRoute, retryNow } from "../api.js";
import { h } from "../dom.js";
import { capital, count } from "../format.js";
import { links } from "../links.js";
import { order } from "../orders.js";
import { badge, button, card, facts, failure, heading, text, timeline } from "../parts.js";
import { orderLetters } from "./dead.js";
import { notSending } from "./health.js";

const tones = { waiting: "info", delivered: "good", dead: "bad", expired: "warn", cancelled: "quiet" };

function story(m) {
  const events = [
    [m.accepted_at, "Accepted"],
    [m.last_failure?.at, m.last_failure && ["Last failed attempt", failure(m.last_failure)]],
    [m.next_attempt_at, "Next attempt"],
    [m.expires_at, "Expires unless it is sent"],
    [m.ended_at, [capital(m.state), m.reason && h("div", null, text(m.reason))]],
  ];
  return timeline(events.filter(([at]) => at));
}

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
  const give = (verb) => () => orderLetters(route, verb, [ref]).then(refresh);
  const actions = (m) => ({
    waiting: [m.last_failure && m.next_attempt_at && button("Retry now", retry), button("Cancel message", cancel, { kind: "danger" })],
    dead: [button("Replay", give("replay")), button("Drop", give("drop"), { kind: "danger" })],
  })[m.state];

  return {
    title: `Message ${id}`, section: "routes", every: 3000,
    async load(signal) {
      const m = await getMessage(ref, signal);
      return m.state === "waiting" && !m.in_flight ? { ...m, blocked: (await getRoute(route, signal)).blocked } : m;
    },
    render: (m) => [
      heading({
        trail: [["Routes", links.routes()], [route, links.route(route)]], title: text(id, "clamp"),
        state: m && badge(m.in_flight ? "In flight" : capital(m.state), tones[m.state]), actions: m && actions(m),
      }),
      m?.blocked && notSending(m.blocked, "info"),
      m && h("div.grid", null,
        card("Story", null, story(m)),
        card("Message", null, facts(
          ["Id", text(m.id)], ["Recipient", m.to && text(m.to)], ["Tag", m.tag && text(m.tag)], ["Priority", m.priority], ["Attempts", count(m.attempts)]))),
    ],
  };
}
