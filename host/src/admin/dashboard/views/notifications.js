// What has become of the push notifications that agents sent to callers.

/** @import { Overview } from "../types.js" */

import { numeric, section, table } from "../components.js";
import { bytes, capital, figure } from "../format.js";
import { routeLink } from "../links.js";

const RESULTS = ["delivered", "retried", "refused", "expired", "withheld", "dropped"];

/** @param {Overview["notifications"]} notifications */
export function notificationSection({ waiting_bytes, routes }) {
  const rows = Object.entries(routes).map(([name, counts]) => ({
    key: name,
    cells: [routeLink(name), ...RESULTS.map((it) => figure(counts[it] ?? 0))],
  }));
  const waiting = waiting_bytes > 0 ? `${bytes(waiting_bytes)} wait` : "Nothing waits";
  const about = `This replica's attempts since it started. ${waiting} in the store.`;
  const columns = ["Route", ...RESULTS.map(capital).map(numeric)];
  return (
    (rows.length > 0 || waiting_bytes > 0) &&
    section("Push notifications", { about }, rows.length > 0 && table("Attempts", columns, rows))
  );
}
