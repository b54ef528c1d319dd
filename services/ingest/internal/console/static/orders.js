// Gives an order: asks first if it cannot be undone, and says how it went.

import { h, render } from "./dom.js";
import { capital, visible } from "./format.js";
import { button } from "./parts.js";

const toastTime = 6000;

const dialog = document.getElementById("confirm");
const toastBox = document.getElementById("toast");
let toastTimer;

addEventListener("hashchange", () => dialog.close()); // its question was about the view that is left

/** Good news fades. Anything else stays until it is dismissed. */
function toast(tone, message) {
  const dismiss = () => render(toastBox);
  clearTimeout(toastTimer);
  render(toastBox, h("div.notice", { class: tone }, h("div", null, message), button("Dismiss", dismiss)));
  if (tone === "good") toastTimer = setTimeout(dismiss, toastTime);
}

function confirmed({ title, detail, verb }) {
  render(dialog, h("form", { method: "dialog" },
    h("h2", { id: "confirm-title" }, title),
    h("p", { id: "confirm-text" }, detail),
    h("div.actions", null, h("button", { value: "", autofocus: true }, "Go back"), h("button.primary", { value: "yes" }, verb))));
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

/**
 * Calls send(), once the question in ask has been agreed to if there is one, and shows done(answer).
 * Resolves to whether the order was stored.
 */
export async function order({ ask, send, done }) {
  if (ask && !(await confirmed(ask))) return false;
  toast("quiet", "Sending the order…");
  try {
    const answer = await send();
    if (answer.confirmed === false) toast("warn", "The order is stored and will be carried out, but no dispatcher has finished it yet.");
    else toast("good", done(answer));
    return true;
  } catch (error) {
    toast("bad", `${visible(capital(error.message))}.${error.status ? "" : " The order may or may not have been stored."}`);
    return false;
  }
}
