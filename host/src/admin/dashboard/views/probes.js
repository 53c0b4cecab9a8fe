// Saved results of `modalgate probe`.

/** @import { Probe } from "../types.js" */

import { note, prose, section, table, time } from "../components.js";
import { routeLink } from "../links.js";

/** @param {Probe} probe */
function findings({ lapsed, report: { checks } }) {
  if (lapsed) return note("This result has lapsed, since the card has changed.", "warning");
  const others = checks.filter((check) => check.outcome !== "pass");
  return [
    `${checks.length - others.length} of ${checks.length} checks passed`,
    others.map(({ name, outcome, detail }) =>
      outcome === "fail"
        ? note(`${name} failed: ${detail}`, "bad")
        : note(`${name} skipped: ${detail}`),
    ),
  ];
}

/** @param {Probe[]} probes */
export function probeSection(probes = []) {
  const rows = probes.map((it) => ({
    key: it.agent,
    cells: [routeLink(it.agent), time(it.at_ms), findings(it)],
  }));
  const columns = ["Agent", "Probed", prose("Result")];
  return rows.length > 0 && section("Probes", {}, table("Probes", columns, rows));
}
