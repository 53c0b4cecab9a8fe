// What needs attention, the last hour's traffic, and how each agent is.

/** @import { Overview } from "../types.js" */

import { alertList, openAlerts } from "../alerts.js";
import { trafficCharts } from "../charts/traffic.js";
import {
  empty,
  heading,
  notice,
  numeric,
  pending,
  section,
  stored,
  table,
  time,
} from "../components.js";
import { h } from "../dom.js";
import { duration, figure, minute } from "../format.js";
import { messagesLink } from "../links.js";
import { connection, overview } from "../polling.js";
import * as resources from "../resources.js";
import { decisionTable } from "../views/decisions.js";
import { notificationSection } from "../views/notifications.js";
import { probeSection } from "../views/probes.js";
import { agentTable, groupTable } from "../views/routes.js";
import { shadowSection } from "../views/shadows.js";

const HOUR_MS = 3_600_000;

/**
 * The charts' figures, for a keyboard, a finger or a screen reader.
 * @param {Overview["traffic"]} traffic
 */
function minutes({ steps }) {
  const rows = steps.map(({ at_ms, calls, messages, errors, fallbacks, median_ms, p95_ms }) => ({
    key: String(at_ms),
    cells: [
      minute(at_ms),
      ...[calls, messages, errors, fallbacks].map(figure),
      ...[median_ms, p95_ms].map(duration),
    ],
  }));
  const figures = ["Calls", "Messages", "Errors", "Fallbacks", "Median", "p95"].map(numeric);
  return h(
    "details",
    h("summary", "Figures for each minute"),
    table("Traffic by minute", ["Minute", ...figures], rows.reverse()),
  );
}

export function overviewPage() {
  const data = /** @type {Overview} */ (overview());
  const { traffic, version, started_at_ms, now_ms, notifications } = data;
  const [alerts, routes] = [openAlerts(), resources.routes()];
  const latest = resources.decisions({ limit: "5" });
  const span = now_ms - started_at_ms < HOUR_MS ? "since it started" : "in the last hour";
  return [
    heading("Overview", { about: [`modalgate ${version}, up since `, time(started_at_ms)] }),
    alerts.length > 0
      ? section("Needs attention", {}, alertList(alerts))
      : !connection().error && notice("good", "Nothing needs attention."),
    section(
      "Traffic",
      { about: `This replica's, ${span}.` },
      trafficCharts(traffic),
      minutes(traffic),
    ),
    section(
      "Agents",
      { about: "Their messages in the last minute, up to 256 each." },
      routes ? agentTable(routes.agents) : pending(),
    ),
    routes &&
      routes.groups.length > 0 &&
      section("Groups", {}, groupTable(routes.groups, routes.agents)),
    notificationSection(notifications),
    stored([
      section(
        "Latest messages",
        { tools: messagesLink("All messages", {}) },
        !latest ? pending() : latest.length > 0 ? decisionTable(latest) : empty("No messages yet."),
      ),
      shadowSection(resources.shadows()),
      probeSection(resources.probes()),
    ]),
  ];
}
