// The frame: picks the view that the address names, keeps its data fresh, and draws it.
//
// A view is a function of (params, {refresh, draw}) that returns {title, section, every, load, render}.
// load(signal) is polled every so many milliseconds; render gets its last answer, or undefined before one.

import { getStatus, token } from "./api.js";
import { h, render } from "./dom.js";
import { capital, count, duration, visible } from "./format.js";
import { current, links } from "./links.js";
import { button, notice } from "./parts.js";
import { Poller } from "./poller.js";
import { deadView } from "./views/dead.js";
import { historyView, searchView, waitingView } from "./views/history.js";
import { messageView } from "./views/message.js";
import { onCallView } from "./views/oncall.js";
import { reportView } from "./views/report.js";
import { routeView } from "./views/route.js";
import { routesView } from "./views/routes.js";
import { scheduleView } from "./views/schedule.js";
import { signIn } from "./views/signin.js";
import { systemView } from "./views/system.js";
import { ticketView } from "./views/ticket.js";
import { ticketsView } from "./views/tickets.js";

const statusEvery = 10_000;

const views = new Map(Object.entries({
  routes: routesView, route: routeView, dead: deadView, message: messageView, tickets: ticketsView, ticket: ticketView, system: systemView,
  oncall: onCallView, schedule: scheduleView, report: reportView, history: historyView, search: searchView, waiting: waitingView,
}));

const bar = document.getElementById("bar");
const main = document.getElementById("view");

let view, poller, status;
/** While set, the API wants a token and nothing is polled. refusal says what was wrong with the last one. */
let locked;

function open() {
  const { name, params } = current();
  poller?.stop();
  view = (views.get(name) ?? routesView)(params, { refresh: () => poller.refresh(), draw });
  if (!locked) poller = new Poller(view.load, view.every, answered);
  render(main); // no field keeps what was typed into the view before
  draw();
}

function start() {
  locked = undefined;
  status?.stop();
  status = new Poller(getStatus, statusEvery, answered);
  open();
}

function lock(refusal) {
  locked = { refusal };
  token.forget();
  poller.stop();
  status.stop();
  draw();
  main.querySelector("input").focus();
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
    tab("routes", "Routes"),
    tab("history", "History"),
    tab("tickets", "Tickets", open > 0 && h("span.count", { title: "Open tickets" }, count(open))),
    tab("oncall", "On call"),
    tab("report", "SLAs"),
    tab("system", "System"));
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
    h("a.brand", { href: links.routes(), "aria-label": "Sluice" }, h("img", { src: "console/icon.svg", alt: "" }), h("span", null, "Sluice")),
    !locked && [
      navigation(),
      h("span.pulse", { class: unreachable() ? "bad" : "good" }, h("span", null, unreachable() ? "Retrying" : "Live")),
      token.get() && button("Sign out", () => lock(), { kind: "plain" }),
    ]));
  if (locked) render(main, signIn(locked.refusal, start));
  else render(main, trouble(), h("div.stack", { class: poller.error && "stale", "aria-busy": !poller.data && !poller.error && "true" }, view.render(poller.data)));
}

addEventListener("hashchange", () => {
  open();
  scrollTo(0, 0);
  main.querySelector("h1").focus({ preventScroll: true });
});

addEventListener("keydown", (event) => {
  const search = main.querySelector("input[type=search]");
  if (event.key !== "/" || event.ctrlKey || event.metaKey || !search || event.target.matches("input, select")) return;
  event.preventDefault();
  search.focus();
});

setInterval(() => document.hidden || draw(), 1000); // for the countdowns
start();
