// What needs attention: all of it on the overview, and the gravest on every other page.

/** @import { Alert } from "./types.js" */

import { badge, notice } from "./components.js";
import { h } from "./dom.js";
import { figure } from "./format.js";
import { href } from "./router.js";

/** @param {Alert} alert */
export function toneOf({ severity }) {
  return severity === "error" ? "bad" : "warning";
}

/** @param {Alert} alert */
function link({ kind, name }) {
  if (kind === "traffic" || kind === "fallback") {
    // A message that a fallback decided has no error.
    const error = kind === "fallback" ? null : "true";
    return h("a", { href: href("messages", null, { error }) }, "See the messages");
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
      link(alert),
    );
  return h("ul.alerts.card", alerts.map(item));
}

/**
 * A failing store or agent makes any page's figures mislead. Other warnings wait on the overview.
 * @param {Alert[]} alerts
 * @param {string | null} policy the one whose page this is, which gives its error itself
 */
export function gravestAlert(alerts, policy) {
  const alert = alerts
    .filter((it) => it.kind !== "policy" || it.name !== policy)
    .find((it) => it.severity === "error" || /store|agent/.test(it.kind));
  const text = alerts.length > 1 ? `See all ${figure(alerts.length)} alerts` : "See the overview";
  return alert && notice(toneOf(alert), h("p", alert.message), h("a", { href: href("") }, text));
}
