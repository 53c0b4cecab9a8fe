// What surrounds every page: the navigation, and the state of the connection.

import { openAlerts, toneOf } from "./alerts.js";
import { hasToken } from "./api.js";
import { badge, notice, time } from "./components.js";
import { button } from "./controls.js";
import { h } from "./dom.js";
import { count, figure, sentence } from "./format.js";
import { signOut } from "./pages/sign-in.js";
import { connection, isPaused, overview, staleSince } from "./polling.js";
import { amend, href } from "./router.js";

const LOGO = "M2 10h5c4 0 3-5 7-5h4M7 10c4 0 3 5 7 5h4";

/** @param {string | null} active the page whose link is marked, or null to show no links */
export function header(active) {
  // A link to a fragment would replace the page's own.
  const skip = () => document.querySelector("h1")?.focus();
  const logo = h("svg", { viewBox: "0 0 20 20", "aria-hidden": true }, h("path", { d: LOGO }));
  return h(
    "header",
    button("Skip to the content", skip, { kind: "skip" }),
    h("span.brand", logo, "modalgate"),
    active !== null && [navigation(active), session()],
  );
}

/** @param {string} active */
function navigation(active) {
  const alerts = openAlerts();
  const counter =
    alerts.length > 0 &&
    h(
      `span.counter.${toneOf(alerts[0])}`,
      { role: "img", "aria-label": count(alerts.length, "alert") },
      figure(alerts.length),
    );
  /** @type {(page: string, ...text: import("./dom.js").Child[]) => import("./dom.js").Child} */
  const link = (page, ...text) =>
    h("a", { href: href(page), "aria-current": page === active ? "page" : null }, text);
  return h(
    "nav",
    { "aria-label": "Pages" },
    link("", "Overview", counter),
    link("messages", "Messages"),
    link("experiments", "Experiments"),
    link("policies", "Policies"),
    link("usage", "Usage"),
    link("try", h("span", "Try", h("span.wide", " a message"))),
  );
}

function session() {
  const { error, updatedAt } = connection();
  const [tone, state] = error
    ? ["bad", "Offline"]
    : isPaused()
      ? ["warning", "Paused"]
      : staleSince()
        ? ["warning", "Stale"]
        : ["good", "Live"];
  const since = staleSince() ?? updatedAt;
  const toggle = () => amend({ paused: isPaused() ? null : "true" });
  return h(
    "div.session",
    overview()?.read_only && h("span.wide", badge("neutral", "Read-only")),
    updatedAt > 0 && h(`span.pulse.${tone}`, state, h("span.wide", " · ", time(since))),
    button(isPaused() ? "Go live" : "Pause", toggle, { kind: "quiet" }),
    hasToken() && button("Sign out", signOut, { kind: "quiet" }),
  );
}

/** One sentence for an outage, however many requests it fails. */
export function connectionNotice() {
  const { error, updatedAt } = connection();
  const since = updatedAt > 0 && [" Last updated at ", time(updatedAt), "."];
  return h(
    "div.connection",
    { role: "alert", "aria-label": "Connection" },
    error && error.status !== 401 && notice("bad", h("p", sentence(error.message), since)),
  );
}

/** Only the number is spoken, since an alert's own figures change with every update. */
export function alertAnnouncement() {
  const number = openAlerts().length;
  return h("div.unseen", { "aria-live": "polite" }, number > 0 && `${count(number, "alert")}.`);
}
