// A route's dead letters, to replay or drop.

import { getRoute, listDead, orderDead } from "../api.js";
import { h } from "../dom.js";
import { capital, count, counted, visible } from "../format.js";
import { links, routesTrail } from "../links.js";
import { order } from "../orders.js";
import { Pager } from "../pager.js";
import { badge, button, empty, failure, heading, relative, table, text } from "../parts.js";
import { content } from "./content.js";
import { identity, messageKey } from "./entries.js";
import { describe, selectionForm } from "./selection.js";

const letters = (n) => counted(n, "dead letter");
const sayDone = (verb) => ({ affected }) => `${verb === "drop" ? "Dropped" : "Replayed"} ${letters(affected)}.`;

/** Replays or drops the route's messages, or with none given all of its dead letters. */
export function orderLetters(route, verb, messages) {
  const which = messages ? letters(messages.length) : "all dead letters";
  const detail = verb === "drop" ? "What is dropped is gone for good." : "They are all sent again, within the route's limits.";
  return order({
    ask: (verb === "drop" || !messages) && { title: `${capital(verb)} ${which} of ${route}?`, detail, verb: capital(verb) },
    send: () => orderDead(route, verb, messages ? { messages: messages.map(({ id, to }) => ({ id, to })) } : { all: true }),
    done: sayDone(verb),
  });
}

const orderMatching = (route, verb, selection) => order({
  ask: {
    title: `${capital(verb)} dead letters of ${route}?`, verb: capital(verb),
    detail: [describe(selection, "died"), verb === "drop" && " What is dropped is gone for good."],
  },
  send: () => orderDead(route, verb, selection), done: sayDone(verb),
});

const cause = (m) => [
  text(capital(m.reason ?? ""), "clamp"), m.last_failure?.status > 0 && ` (${m.last_failure.status})`,
  h("details", null, h("summary", null, m.last_failure ? "Answer and payload" : "Payload"),
    m.last_failure && failure(m.last_failure),
    content(m)),
];

export function deadView({ route = "" }, { refresh, draw }) {
  const pager = new Pager(refresh);
  /** Only letters that are on the page stay selected. */
  let selected = new Set();

  function select(messages, on) {
    for (const m of messages) selected[on ? "add" : "delete"](messageKey(m));
    draw();
  }

  const checkbox = (messages, name) => h("input", {
    type: "checkbox", "aria-label": name, checked: messages.every((m) => selected.has(messageKey(m))),
    onchange: ({ target }) => select(messages, target.checked),
  });

  const give = (verb, messages) => () => orderLetters(route, verb, messages).then(refresh);

  const matching = () => selectionForm({
    title: "Replay or drop by recipient, tag or time", times: "Died",
    orders: [
      { label: "Replay matching", give: (selection) => orderMatching(route, "replay", selection).then(refresh) },
      { label: "Drop matching", kind: "danger", give: (selection) => orderMatching(route, "drop", selection).then(refresh) },
    ],
  });

  const columns = [
    { label: "Select", kind: "pick", cell: (m) => checkbox([m], `Select ${visible(m.id)}`) },
    { label: "Message", kind: "lead", cell: identity },
    { label: "Reason", kind: "prose", cell: cause },
    { label: "Attempts", kind: "number", cell: (m) => count(m.attempts) },
    { label: "Died", kind: "number", cell: (m) => m.ended_at && relative(m.ended_at) },
  ];

  function list(dead) {
    const chosen = dead.filter((m) => selected.has(messageKey(m)));
    const off = chosen.length === 0;
    return [
      h("div.toolbar", null,
        h("label", null, checkbox(dead, "Select this page"), off ? "Select this page" : `${chosen.length} selected`),
        button("Replay selected", give("replay", chosen), { off }), button("Drop selected", give("drop", chosen), { off, kind: "danger" })),
      table("dead", columns, dead, messageKey),
    ];
  }

  return {
    title: `Dead letters of ${route}`, section: "routes", every: 5000,
    async load(signal) {
      const [page, status] = await Promise.all([pager.load((after) => listDead(route, { after }, signal)), getRoute(route, signal)]);
      selected = new Set(page.dead.map(messageKey).filter((key) => selected.has(key)));
      return { ...page, total: status.dead };
    },
    render: (page) => [
      heading({
        trail: [routesTrail, [route, links.route(route)]], title: "Dead letters",
        state: page?.total > 0 && badge(count(page.total), "bad"),
        actions: page?.total > 0 && [button("Replay all", give("replay")), button("Drop all", give("drop"), { kind: "danger" })],
      }),
      page && [
        page.total > 0 && matching(),
        page.dead.length > 0 ? list(page.dead) : empty("No dead letters here", "A message that cannot be delivered is kept until you replay or drop it."),
        pager.render(page),
      ],
    ],
  };
}
