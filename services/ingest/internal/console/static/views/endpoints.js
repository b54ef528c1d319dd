// The portal's own views: a tenant's endpoints, and one endpoint with its settings and a test. An endpoint is a route.

import { deleteRoute, getRoute, listRoutes, patchRoute, Problem, putRoute, rotateSecret, testRoute } from "../api.js";
import { h } from "../dom.js";
import { capital, count, dateTime, visible } from "../format.js";
import { links } from "../links.js";
import { order } from "../orders.js";
import { Pager } from "../pager.js";
import { badge, button, card, empty, field, form, heading, notice, table, text } from "../parts.js";
import { failingSince, routeState } from "./health.js";
import { routeView } from "./route.js";

/** The secret of the endpoint that has just been added, until its view takes it. */
let added;

const words = (list) => list.split(/[\s,]+/).filter(Boolean);
const subscription = (topics) => (words(topics).length > 0 ? { topics: words(topics) } : null);
const mayConfigure = (grant) => grant?.may.includes("configure");

const topicsField = (grant, value) => grant.topics && field("Events", { name: "topics", value, placeholder: grant.topics.join(", "), required: true });
const urlField = (label, props) => field(label, { name: "url", type: "url", placeholder: "https://example.com/webhooks", ...props });

const columns = [
  { label: "Endpoint", kind: "lead", cell: (r) => [h("a.name", { href: links.route(r.name) }, r.name), failingSince(r)] },
  { label: "State", kind: "state", cell: (r) => badge(routeState(r).label, routeState(r).tone) },
  { label: "Waiting", kind: "number", cell: (r) => count(r.waiting) },
  { label: "Delivered", kind: "number", cell: (r) => count(r.delivered) },
  { label: "Dead letters", kind: "number", cell: (r) => (r.dead > 0 ? h("a.alarm", { href: links.dead(r.name) }, count(r.dead)) : "0") },
];

async function addEndpoint(route, { url, topics = "" }) {
  const taken = await getRoute(route).then(({ config }) => config, (error) => (error.status === 404 ? false : Promise.reject(error)));
  if (taken) throw new Problem(409, `there is an endpoint ${route} already`);
  await putRoute(route, { subscribe: subscription(topics), history: { payloads: true }, connectors: [{ name: "main", http: { url: url.trim() } }] });
  added = { route, ...(await rotateSecret(route)) };
  return added;
}

export function endpointsView(_, { refresh, grant }) {
  const pager = new Pager(refresh);
  async function add(fields) {
    const route = `${grant().tenant}-${fields.name.trim()}`;
    if (await order({ send: () => addEndpoint(route, fields), done: () => `Added ${route}.` })) location.hash = links.route(route);
  }
  return {
    title: "Endpoints", section: "routes", every: 3000,
    load: (signal) => pager.load((after) => listRoutes({ after }, signal)),
    render: (page) => [
      heading({ title: "Endpoints" }),
      page && [page.routes.length > 0 ? table("endpoints", columns, page.routes, (r) => r.name) : empty("No endpoints yet", "Events are sent to each endpoint that subscribes to them."),
        pager.render(page)],
      mayConfigure(grant()) && card("Add an endpoint", null, form("fields", add,
        field("Name", { name: "name", placeholder: "billing", pattern: "[A-Za-z0-9_\\-]+", title: "Letters, digits, - and _", required: true }),
        urlField("URL", { required: true }), topicsField(grant(), grant().topics?.join(", ")), h("button.primary", null, "Add endpoint"))),
    ],
  };
}

const secretNotice = ({ secret, old_valid_until: until }) => notice("info",
  h("strong", null, "Copy the signing secret now. "), "It is not shown again.", until && ` The old one is also used until ${dateTime(until)}.`, h("pre.secret", null, secret));

function testNotice({ outcome, status, duration_ms: took, answer, reason }) {
  const said = { delivered: "The test was delivered. ", not_sent: "The test was not sent. " }[outcome] ?? "The test failed. ";
  return h("div.tested", { role: "status" }, notice(outcome === "delivered" ? "good" : "bad", h("strong", null, said),
    status ? `Status ${status}, in ${Math.round(took)} ms.` : reason && `${visible(capital(reason))}.`, answer && h("pre", null, visible(answer))));
}

export function endpointView(params, frame) {
  const { route = "" } = params;
  const view = routeView(params, frame);
  let secret = added?.route === route && added, tested;
  added = undefined;

  const test = () => order({ send: async () => (tested = await testRoute(route)), done: () => "The test has ended." }).then(frame.refresh);
  const rotate = () => order({
    ask: { title: "Make a new signing secret?", detail: "For 24 hours, requests are signed with the old one too.", verb: "Make a secret" },
    send: async () => (secret = await rotateSecret(route)), done: () => "Made a secret.",
  }).then(frame.refresh);
  const remove = () => order({
    ask: { title: `Delete ${route}?`, detail: "It gets no more events, and those that wait are cancelled.", verb: "Delete" },
    send: () => deleteRoute(route, { backlog: frame.grant().may.includes("operate") && "cancel" }), done: () => `Deleted ${route}.`,
  }).then((deleted) => deleted && (location.hash = links.routes()));
  const save = (connector) => ({ url, topics }) => order({
    send: () => patchRoute(route, {
      ...(topics !== undefined && { subscribe: subscription(topics) }), ...(url && { connectors: { [connector.name]: { http: { url: url.trim() } } } }),
    }),
    done: () => "Saved.",
  }).then(frame.refresh);

  function settings({ config, from_api: editable }) {
    const connector = config.connectors.find((c) => c.http);
    return card("Settings", h("div.actions", null, button("Send a test", test, { kind: "primary" })), h("div.stack", null,
      tested && testNotice(tested),
      // The rest of a URL may hold a key, so the API never shows it.
      typeof connector?.http.url === "string" && h("p.soft", null, "Requests go to ", text(connector.http.url.replace("[hidden]", "…"))),
      editable && [
        form("fields", save(connector), connector && urlField("New URL"), topicsField(frame.grant(), config.subscribe?.topics.join(", ")), h("button", null, "Save")),
        h("div.actions", null, connector && button("New secret", rotate), button("Delete endpoint", remove, { kind: "danger" })),
      ]));
  }
  return {
    ...view,
    render(data) {
      const [top, ...rest] = view.render(data);
      return [top, secret && secretNotice(secret), data?.config && mayConfigure(frame.grant()) && settings(data), rest];
    },
  };
}
