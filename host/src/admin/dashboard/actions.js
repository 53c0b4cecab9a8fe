// Whatever changes the proxy asks first, and then says what happened.

/** @import { ApiError } from "./api.js" */
/** @import { Tone } from "./components.js" */
/** @import { Child } from "./dom.js" */

import { notice } from "./components.js";
import { button, form } from "./controls.js";
import { h } from "./dom.js";
import { sentence } from "./format.js";
import { overview, refresh } from "./polling.js";
import { update } from "./updates.js";

/**
 * @typedef {object} Question
 * @property {string} title
 * @property {() => Child} explain
 * @property {string} verb
 * @property {boolean} [isDangerous]
 * @property {() => Promise<string>} run gives the sentence that says what happened
 */

/** @type {(Question & { isRunning?: boolean, failure?: string }) | null} */
let question = null;
/** @type {{ tone: Tone, text: string } | null} */
let outcome = null;

export function isReadOnly() {
  return overview()?.read_only ?? true;
}

/** Props for a button that a read-only token turns off. They point to `readOnlyNote`. */
export function readOnlyProps() {
  return { "aria-describedby": overview()?.read_only ? "read-only" : null };
}

/** @param {string} what such as "roll back" */
export function readOnlyNote(what) {
  const text = `This token is read-only. Sign in with the admin token to ${what}.`;
  return overview()?.read_only && h("p.note", { id: "read-only" }, text);
}

/**
 * @param {string} text
 * @param {() => Question} ask
 * @param {{ label?: string, kind?: string }} more
 */
export function actionButton(text, ask, { label, kind } = {}) {
  const open = () => {
    question = ask();
    outcome = null;
    update();
  };
  const props = { key: text, "aria-haspopup": "dialog", "aria-label": label, ...readOnlyProps() };
  return button(text, open, { kind, isOff: isReadOnly(), props });
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function announce(tone, text) {
  outcome = { tone, text };
  update();
}

/** Leaving a page withdraws its question, and what was said there. */
export function dismiss() {
  question = null;
  outcome = null;
  update();
}

async function confirm() {
  const asked = question;
  if (!asked || asked.isRunning) return;
  Object.assign(asked, { isRunning: true, failure: undefined });
  update();
  try {
    announce("good", await asked.run());
    if (question === asked) question = null;
  } catch (thrown) {
    const { message, status } = /** @type {ApiError} */ (thrown);
    const doubt = status === null ? " The change may still have been made." : "";
    asked.failure = sentence(message) + doubt;
    if (question !== asked) announce("bad", asked.failure);
  }
  asked.isRunning = false;
  refresh();
}

function close() {
  question = null;
  update();
}

export function dialog() {
  const { title, explain, verb, isDangerous, isRunning, failure } = question ?? {};
  const submit = { class: isDangerous ? "danger" : "primary", "aria-disabled": isRunning || null };
  // The event comes a moment after the closing, when another question may already be open.
  const onclose = (/** @type {Event} */ event) => {
    if (!(/** @type {HTMLDialogElement} */ (event.target).open)) close();
  };
  return h(
    "dialog",
    { "aria-labelledby": "question", "aria-describedby": "consequence", oncancel: close, onclose },
    explain &&
      form(
        "form.stack",
        {},
        confirm,
        h("h2", { id: "question" }, title),
        h("div.stack", { id: "consequence" }, explain()),
        h("div", { role: "alert" }, failure && notice("bad", failure)),
        h(
          "div.tools",
          button(isRunning ? "Close" : "Cancel", close, { props: { autofocus: true } }),
          h("button", submit, isRunning ? "Working…" : verb),
        ),
      ),
  );
}

/** After each drawing, since only a method makes a dialog modal. */
export function syncDialog() {
  const element = /** @type {HTMLDialogElement} */ (document.querySelector("dialog"));
  if (question && !element.open) element.showModal();
  if (!question && element.open) element.close();
}

export function outcomeRegion() {
  return h(
    "div.outcome",
    { role: "status", "aria-label": "Outcome" },
    outcome &&
      notice(outcome.tone, h("p", outcome.text), button("Dismiss", dismiss, { kind: "quiet" })),
  );
}
