// The pieces that views share.

import { now } from "./clock.js";
import { h } from "./dom.js";
import { dateTime, duration, visible } from "./format.js";

// JSON longer than this is shown as it is, since indenting deep nesting multiplies its size.
const maxIndented = 8192;

/** Users' text, boxed so that neither its direction nor its length affects what is around it. */
export const text = (value, kind) => h("bdi.text", { class: kind }, visible(value));

/** A state in a word. tone is good, warn, bad, info or quiet; the colour only repeats the word. */
export const badge = (label, tone) => h("span.badge", { class: tone }, label);

/** A button that is off stays focusable, so that the keyboard does not lose its place. */
export const button = (label, onclick, { kind, off, name } = {}) =>
  h("button", { type: "button", class: kind, "aria-disabled": off && "true", "aria-label": name, onclick: off ? null : onclick }, label);

export const notice = (tone, ...content) => h("div.notice", { class: tone }, h("div", null, content));

export const empty = (title, ...hint) => h("div.empty", null, h("strong", null, title), h("p", null, hint));

/** The top of a view: the way back as [label, address] pairs, its name, and what can be done. */
export const heading = ({ trail = [], title, state, actions }) => h("div.heading", null,
  trail.length > 0 && h("nav.trail", { "aria-label": "Breadcrumb" }, trail.map(([label, href]) => h("a", { href }, label))),
  h("div.title", null, h("h1", { tabindex: -1 }, title), state),
  h("div.actions", null, actions));

export const card = (title, aside, ...content) =>
  h("section.card", { key: title }, h("header", null, h("h2", null, title), aside), content);

/** A row of large figures, each [label, value, note]. */
export const figures = (...items) => h("dl.figures", null, items.map(([label, value, note]) =>
  h("div", null, h("dt", null, label), h("dd.figure", null, value), h("dd.soft", null, note))));

/** A list of [label, value], less those that have no value. */
export const facts = (...items) => h("dl.facts", null, items.map(([label, value]) =>
  (value || value === 0) && h("div", null, h("dt", null, label), h("dd", null, value))));

/** A table of columns, each {label, kind, cell(item)}. On a narrow screen its rows become cards. */
export const table = (name, columns, items, keyOf) => h("table", { class: name },
  h("thead", null, h("tr", null, columns.map((c) => h("th", { scope: "col", class: c.kind }, c.label)))),
  h("tbody", null, items.map((item) => h("tr", { key: keyOf(item) },
    columns.map((c) => h("td", { class: c.kind, "data-label": c.label }, c.cell(item)))))));

/** A list of [time, what happened]. */
export const timeline = (events) => h("ol.timeline", null, events.map(([at, what]) =>
  h("li", null, h("div", null, what), h("div.soft", null, dateTime(at), " · ", relative(at)))));

const timeTag = (at, label) => h("time", { datetime: at, title: dateTime(at) }, label);

export function relative(at) {
  const seconds = (Date.parse(at) - now()) / 1000;
  return timeTag(at, seconds >= 1 ? `in ${duration(seconds)}` : `${duration(Math.abs(seconds))} ago`);
}

export function countdown(at) {
  const seconds = Math.ceil((Date.parse(at) - now()) / 1000);
  return timeTag(at, seconds > 0 ? `in ${duration(seconds)}` : "now");
}

/** A request that failed: how, and the start of the answer. */
export const failure = ({ status, connector, answer }) => h("div.failure", null,
  h("div", null, status ? `Status ${status}` : "No answer", connector && ` from ${connector}`),
  answer && h("pre", null, visible(answer)));

export function json(value) {
  const compact = JSON.stringify(value);
  return h("pre", null, visible(compact.length > maxIndented ? compact : JSON.stringify(value, null, 2)));
}

/** A form that calls submit with its fields by name. */
export const form = (kind, submit, ...content) => h("form", {
  class: kind,
  onsubmit(event) {
    event.preventDefault();
    submit(Object.fromEntries(new FormData(event.target)));
  },
}, content);

export const field = (label, props) =>
  h("label.field", null, h("span", null, label), h("input", { autocomplete: "off", autocapitalize: "off", spellcheck: "false", ...props }));

/** A choice among options, each [value, label]. */
export const choice = (label, props, options, chosen) => h("label.field", null, h("span", null, label),
  h("select", props, options.map(([value, words]) => h("option", { key: value, value, selected: value === chosen }, words))));
