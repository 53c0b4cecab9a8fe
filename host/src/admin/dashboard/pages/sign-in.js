// Asks for a token when the API wants one.

/** @import { ApiError } from "../api.js" */

import { hasToken, request, setToken } from "../api.js";
import { heading, notice } from "../components.js";
import { field, form } from "../controls.js";
import { h } from "../dom.js";
import { clearDraft } from "../draft.js";
import { sentence } from "../format.js";
import { connection, forget, overview } from "../polling.js";
import { update } from "../updates.js";

const WRONG = "Not the admin token.";

let isAsking = false;
/** @type {string | null} */
let failure = null;

/** An outage does not take the form away; only an answer does. */
export function needsToken() {
  if (overview()) isAsking = false;
  else if (connection().error?.status === 401) isAsking = true;
  return isAsking;
}

export function signOut() {
  setToken(null);
  clearDraft();
  forget();
}

/** @param {HTMLFormElement} element */
async function signIn(element) {
  const token = String(new FormData(element).get("token")).trim();
  failure = null;
  update();
  failure = await refusalOf(token);
  if (failure) element.querySelector("input")?.select();
  else {
    setToken(token);
    forget();
  }
  update();
}

/** @param {string} token */
async function refusalOf(token) {
  // No header can carry these, so `fetch` would throw before the proxy saw them.
  if (/[^ -~]/.test(token)) {
    return `${WRONG} It has a character that a token cannot have, such as a curly quote.`;
  }
  try {
    await request("overview", { token, seconds: 10 });
    return null;
  } catch (thrown) {
    const { status, message } = /** @type {ApiError} */ (thrown);
    return status === 401 ? WRONG : sentence(message);
  }
}

export function signInPage() {
  const isLapsed = hasToken() && connection().error?.status === 401;
  const problem = failure ?? (isLapsed && "The proxy no longer takes the token that you gave.");
  const about = "Enter the admin token, or the read-only one. This tab keeps it until it closes.";
  const input = { name: "token", type: "password", required: true, "aria-invalid": !!failure };
  return form(
    "form.sign-in.card.stack",
    {},
    signIn,
    heading("Sign in", { about }),
    field("Token", "input", input),
    h("div", { role: "alert" }, problem && notice("bad", problem)),
    h("button.primary", "Sign in"),
  );
}
