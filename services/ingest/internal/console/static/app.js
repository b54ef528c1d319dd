// The frame: picks the view that the address names, keeps its data fresh, and draws it.
//
// A view is a function of (params, {refresh, draw, grant}) that returns {title, section, every, load, render}.
// load(signal) is polled every so many milliseconds; render gets its last answer, or undefined before one.
// In the portal, grant() gives what the token may do, once that is known.

import { getGrant, getStatus, inPortal, token } from "./api.js";
import { h, render } from "./dom.js";
import { capital, count, duration, visible } from "./format.js";
import { current, links, routesTrail } from "./links.js";
import { button, notice } from "./parts.js";
import { Poller } from "./poller.js";
import { auditView } from "./views/audit.js";
import { deadView } from "./views/dead.js";
import { endpointsView, endpointView } from "./views/endpoints.js";
import { historyView, searchView, waitingView } from "./views/history.js";
import { messageView } from "./views/message.js";
import { onCallView } from "./views/oncall.js";
import { reportView } from "./views/report.js";
import { routeView } from "./views/route.js";
import { routesView } from "./views/routes.js";
import { scheduleView } from "./views/schedule.js";
import { linkEnded, signIn } from "./views/signin.js";
import { systemView } from "./views/system.js";
import { ticketView } from "./views/ticket.js";
import { ticketsView } from "./views/tickets.js";

const statusEvery = 10_000;

const messageViews = { dead: deadView, message: messageView, history: historyView, search: searchView, waiting: waitingView };
const views = new Map(Object.entries(inPortal ? { ...messageViews, routes: endpointsView, route: endpointView } : {
  ...messageViews, routes: routesView, route: routeView, tickets: ticketsView, ticket: ticketView, system: systemView,
  oncall: onCallView, schedule: scheduleView, report: reportView, audit: auditView,
}));

const bar = document.getElementById("bar");
const main = document.getElementById("view");

let view, poller, status;
/** While set, the API wants a token and nothing is polled. refusal says what was wrong with the last one. */
let locked;

function open() {
  const { name, params } = current();
  poller?.stop();
  view = (views.get(name) ?? views.get("routes"))(params, { refresh: () => poller.refresh(), draw, grant: () => status.data });
  if (!locked) poller = new Poller(view.load, view.every, answered);
  render(main); // no field keeps what was typed into the view before
  draw();
}

/** Takes the token of a link to the portal out of the address, where it could be bookmarked or shared. */
function takeToken() {
  const [, given] = (inPortal && location.hash.match(/^#token=([\w.-]+)/)) || [];
  if (given) {
    token.set(given);
    history.replaceState(null, "", links.routes());
  }
  return Boolean(given);
}

function start() {
  locked = undefined;
  status?.stop();
  status = new Poller(inPortal ? getGrant : getStatus, statusEvery, answered);
  open();
  if (inPortal && !token.get()) lock();
}

function lock(refusal) {
  locked = { refusal };
  token.forget();
  poller.stop();
  status.stop();
  draw();
  main.querySelector("input")?.focus();
}

function answered() {
  // Without a token, a 403 is about the host's name, which no token would mend.
  const refused = [poller.error, status.error].find((error) => error?.status === 401 || (error?.status === 403 && token.get()));
  if (refused) lock(token.get() && refused.message);
  else draw();
}

function navigation() {
  const open = status.data?.tickets?.open;
  const tab = (section, ...label) => h("a", { href: links[section](), "aria-current": view.section === section && "page" }, label);
  return h("nav", { "aria-label": "Sections" },
    tab("routes", routesTrail[0]),
    tab("history", "History"),
    !inPortal && [
      tab("tickets", "Tickets", open > 0 && h("span.count", { title: "Open tickets" }, count(open))),
      tab("oncall", "On call"),
      tab("report", "SLAs"),
      tab("system", "System"),
    ]);
}

const unreachable = () => poller.error && !(poller.error.status >= 400 && poller.error.status < 500);

function trouble() {
  const { error, data, at } = poller;
  const age = data && ` What is shown is ${duration((Date.now() - at) / 1000)} old.`;
  return h("div.stack", { role: "alert" },
    error && notice(unreachable() ? "bad" : "warn", `${visible(capital(error.message))}.`, h("span", { "aria-hidden": "true" }, age)),
    !status.error && status.data?.problems?.map((problem) => notice("bad", `${capital(problem)}.`)));
}

function draw() {
  document.title = `${locked ? "Sign in" : visible(view.title)} · Sluice`;
  render(bar, h("div", null,
    !inPortal && h("a.brand", { href: links.routes(), "aria-label": "Sluice" }, h("img", { src: "console/icon.svg", alt: "" }), h("span", null, "Sluice")),
    !locked && [
      navigation(),
      h("span.pulse", { class: unreachable() ? "bad" : "good" }, h("span", null, unreachable() ? "Retrying" : "Live")),
      !inPortal && token.get() && button("Sign out", () => lock(), { kind: "plain" }),
    ]));
  if (locked) render(main, inPortal ? linkEnded(locked.refusal) : signIn(locked.refusal, start));
  else render(main, trouble(), h("div.stack", { class: poller.error && "stale", "aria-busy": !poller.data && !poller.error && "true" }, view.render(poller.data)));
}

addEventListener("hashchange", () => {
  if (takeToken()) start();
  else open();
  scrollTo(0, 0);
  main.querySelector("h1").focus({ preventScroll: true });
});

addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !search || event.target.matches("input, select")) return;
  event.preventDefault();
  search.focus();
});

document.body.classList.toggle("portal", inPortal);
setInterval(() => document.hidden || draw(), 1000); // for the countdowns
takeToken();
start();
