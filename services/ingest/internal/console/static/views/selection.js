// A form that gives an order to the messages that match a recipient, a tag and a span of time.

import { h } from "../dom.js";
import { dateTime } from "../format.js";
import { field, text } from "../parts.js";

const timeFields = ["since", "until"];

/** Returns the API's selection for a form's fields. Times are typed in the browser's zone. */
function selectionOf(form) {
  const filled = [...new FormData(form)].map(([name, value]) => [name, value.trim()]).filter(([, value]) => value);
  const selection = Object.fromEntries(filled.map(([name, value]) => [name, timeFields.includes(name) ? new Date(value).toISOString() : value]));
  return filled.some(([name]) => name !== "routes") ? selection : { ...selection, all: true };
}

/** Says which messages a selection means. event is what its times go by, such as "died". */
export const describe = ({ all, to, tag, since, until }, event) => (all ? "All of them." : [
  "Those", to && [" for ", text(to)], tag && [" with the tag ", text(tag)], (since || until) && ` that ${event}`,
  since && ` from ${dateTime(since)}`, until && ` before ${dateTime(until)}`, ".",
]);

/**
 * A form that stays folded until it is wanted. Each of orders is {label, kind, give(selection)}.
 * times starts the labels of the two times, and first is a field to put ahead of the others.
 */
export const selectionForm = ({ title, times, first, orders }) => h("details.card.selection", { key: title },
  h("summary", null, title),
  h("form.fields", {
    onsubmit(event) {
      event.preventDefault();
      orders[event.submitter.value].give(selectionOf(event.target));
    },
  },
  first, field("Recipient", { name: "to" }), field("Tag", { name: "tag" }),
  field(`${times} from`, { name: "since", type: "datetime-local" }), field(`${times} before`, { name: "until", type: "datetime-local" }),
  h("div.actions", null, orders.map(({ label, kind }, i) => h("button", { class: kind, value: i }, label)))));
