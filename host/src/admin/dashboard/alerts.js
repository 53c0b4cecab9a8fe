// What needs attention: all of it on the overview, and the gravest on every other page.

/** @import { Alert } from "./types.js" */

import { badge, notice } from "./components.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { figure } from "./format.js";
import { overview } from "./polling.js";
import { href } from "./router.js";
import { update } from "./updates.js";

const DISMISSED_KEY = "modalgate.dismissed";

/** Enough for the losses of several replicas behind one address. */
const MOST_DISMISSED = 50;

/** @type {string[]} */
let dismissed = [];
try {
  dismissed = localStorage.getItem(DISMISSED_KEY)?.split("\n") ?? [];
} catch {
  // A browser that blocks storage shows them again after a reload.
}

/**
 * The message has the count, so a further loss is a new alert.
 * @param {Alert} alert
 */
function keyOf({ message }) {
  return `${overview()?.started_at_ms} ${message}`;
}

/** @param {Alert} alert */
function dismissButton(alert) {
  const dismiss = () => {
    dismissed = [...dismissed, keyOf(alert)].slice(-MOST_DISMISSED);
    update();
    try {
      localStorage.setItem(DISMISSED_KEY, dismissed.join("\n"));
    } catch {
      // As above.
    }
  };
  return alert.past && button("Dismiss", dismiss, { kind: "quiet" });
}

/** Those that nobody has dismissed in this browser, the gravest first. */
export function openAlerts() {
  return (overview()?.alerts ?? []).filter((it) => !dismissed.includes(keyOf(it)));
}

/** @param {Alert} alert */
export function toneOf({ severity }) {
  return severity === "error" ? "bad" : "warning";
}

/** @param {Alert} alert */
function link({ kind, name }) {
  if (kind === "traffic" || kind === "fallback") {
    const filter = { [kind === "fallback" ? "fallback" : "error"]: "true" };
    return h("a", { href: href("messages", null, filter) }, "See the messages");
  }
  if (!name || kind === "config" || kind === "store") return null;
  const pages = { agent: "agents", policy: "policies", experiment: "experiments", state: "state" };
  return h("a", { href: href(pages[kind], name) }, `See the ${kind}`);
}

/** @param {Alert[]} alerts */
export function alertList(alerts) {
  const item = (/** @type {Alert} */ alert) =>
    h(
      "li",
      { key: `${alert.kind} ${alert.name}` },
      badge(toneOf(alert), alert.severity === "error" ? "Error" : "Warning"),
      h("p", alert.message),
      dismissButton(alert) || link(alert),
    );
  return h("ul.alerts.card", alerts.map(item));
}

/**
 * A failing store or agent makes any page's figures mislead. Other warnings wait on the overview.
 * @param {string | null} policy the one whose page this is, which gives its error itself
 */
export function gravestAlert(policy) {
  const alerts = openAlerts();
  const alert = alerts
    .filter((it) => it.kind !== "policy" || it.name !== policy)
    .find((it) => it.severity === "error" || /store|agent/.test(it.kind));
  const text = alerts.length > 1 ? `See all ${figure(alerts.length)} alerts` : "See the overview";
  const more = h("a", { href: href("") }, text);
  return alert && notice(toneOf(alert), h("p", alert.message), more, dismissButton(alert));
}
