// Every experiment, with its verdict.

/** @import { Experiment } from "../types.js" */

import { empty, heading, joined, pending, prose, section, table } from "../components.js";
import { h } from "../dom.js";
import { differenceTable, mainMetrics } from "../experiment/differences.js";
import { statusBadge, verdict } from "../experiment/status.js";
import { count } from "../format.js";
import { experimentLink, routeLink } from "../links.js";
import * as resources from "../resources.js";

/** @param {Experiment} experiment */
function summary(experiment) {
  const { name } = experiment;
  const report = resources.report(name);
  const units = report?.arms.reduce((sum, arm) => sum + arm.units, 0) ?? 0;
  const about = report && [
    "On ",
    joined(report.agents.map(routeLink), ", "),
    ` · ${count(units, "unit")}`,
  ];
  return h(
    "section",
    { key: name, "aria-label": name },
    h(
      "div.heading",
      h("div.title", h("h2", experimentLink(name)), statusBadge(experiment, report)),
      h("p.about", about),
    ),
    report ? [verdict(report), differenceTable(report, mainMetrics(report))] : pending(),
  );
}

export function experimentsPage() {
  const experiments = resources.experiments();
  // The store may know many, so their reports wait until one is opened.
  const ended = (experiments ?? [])
    .filter((it) => !it.running)
    .map(({ name }) => ({
      key: name,
      cells: [experimentLink(name), "No longer configured. Its reports stay until they expire."],
    }));
  return [
    heading("Experiments"),
    !experiments && pending(),
    experiments?.length === 0 &&
      empty(
        "No experiments. Add an ",
        h("code", "[experiments.NAME]"),
        " table to the configuration.",
      ),
    experiments?.filter((it) => it.running).map(summary),
    ended.length > 0 && section("Ended", {}, table("Ended", ["Experiment", prose("State")], ended)),
  ];
}
