// What is shown without a token that works: the console asks for one, and the portal for a new link.

import { token } from "../api.js";
import { h } from "../dom.js";
import { capital } from "../format.js";
import { field, form, notice } from "../parts.js";

export function signIn(refusal, start) {
  const submit = (fields) => {
    token.set(fields.token.trim());
    start();
  };
  return form("card stack signin", submit,
    h("h1", { tabindex: -1 }, "Sign in"),
    h("p.soft", null, "This Sluice was started with ", h("code", null, "--token"), ". The token is kept in this tab only."),
    refusal && h("div", { role: "alert" }, notice("bad", `${capital(refusal)}.`)),
    field("Token", { name: "token", type: "password", autocomplete: "current-password", required: true }),
    h("button.primary", null, "Sign in"));
}

export const linkEnded = (refusal) => h("div.card.stack.signin", { role: "alert" },
  h("h1", { tabindex: -1 }, "This link no longer works"),
  h("p.soft", null, refusal && `${capital(refusal)}. `, "Load the page that led you here again, for a new one."));
