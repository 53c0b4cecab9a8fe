// One phase of an experiment: its verdict, and all that the verdict rests on.

/** @import { Query } from "../router.js" */
/** @import { Phase, Report } from "../types.js" */

import { readOnlyNote } from "../actions.js";
import { timelines } from "../charts/timeline.js";
import { tradeOff } from "../charts/trade-off.js";
import { empty, heading, joined, pending, section } from "../components.js";
import { menu, options } from "../controls.js";
import { h } from "../dom.js";
import { armTable, unmeasured } from "../experiment/arms.js";
import * as differences from "../experiment/differences.js";
import { rolloutSection } from "../experiment/rollout.js";
import { statusBadge, verdict } from "../experiment/status.js";
import { exportButtons, steeringButtons } from "../experiment/steering.js";
import { metricName, plain, time } from "../format.js";
import { routeLink } from "../links.js";
import * as resources from "../resources.js";
import { choose } from "../router.js";
import { shadowSection } from "../views/shadows.js";

/** Latency is the one metric beside the deciding one whose intervals are kept over time. */
const { LATENCY } = differences;

/**
 * @param {string[]} metrics
 * @returns {[string, string][]}
 */
function metricOptions(metrics) {
  return metrics.map((it) => [it, metricName(it)]);
}

/**
 * @param {Phase[]} phases
 * @param {Query} query
 */
function phaseMenu(phases, query) {
  /** @type {(it: Phase) => [string, string]} */
  const option = ({ phase, current, started_at_ms, arms }) => {
    const facts = [
      `${current ? "Running" : "Ended"} ${phase}`,
      arms.map((arm) => plain(arm.weight)).join("/"),
      started_at_ms !== null && `from ${time(started_at_ms)}`,
    ];
    return [phase, facts.filter(Boolean).join(" · ")];
  };
  /** @type {[string, string][]} */
  const all = [["", "The latest that compares arms"], ...phases.map(option)];
  return menu("Phase", "phase", all, query.phase, (phase) => choose({ phase }));
}

/**
 * @param {Report} report
 * @param {Query} query
 */
function overTime(report, query) {
  const metric = query.timeline ?? report.metric;
  const drawn = report.comparisons.filter((it) => it.metric === metric && it.timeline.length > 0);
  const metrics = metricOptions([...new Set([report.metric, LATENCY])]);
  return section(
    "Over time",
    {
      about:
        "Each difference and its interval, as units came in. Wide early intervals are cut off.",
      tools: menu("Metric", "timeline", metrics, metric, (timeline) => choose({ timeline })),
    },
    drawn.length > 0
      ? h("div.charts.timelines", timelines(drawn, differences.colours(report)))
      : empty("An interval needs 30 units with a value, in an arm and in the control."),
  );
}

/**
 * @param {Report} report
 * @param {Query} query
 */
function segments(report, query) {
  const keys = [...new Set(report.segments.map((it) => it.by))];
  const [by, metric] = [query.segment ?? keys[0], query.metric ?? report.metric];
  const kept = report.segments.flatMap((it) => it.arms.flatMap((arm) => Object.keys(arm.metrics)));
  const metrics = differences.metricsOf(report).filter((it) => kept.includes(it));
  const tools = keys.length > 0 && [
    menu("Segment by", "segment", options(keys), by, (segment) => choose({ segment })),
    menu("Metric", "metric", metricOptions(metrics), metric, (metric) => choose({ metric })),
  ];
  return section(
    "Segments",
    { about: "Segments share the chance of a false finding, so their intervals are wider.", tools },
    keys.includes(by)
      ? differences.segmentTable(report, by, metric)
      : empty("No unit has a segment yet."),
  );
}

/**
 * @param {Report} report
 * @param {Query} query
 */
function results(report, query) {
  const { metric, arms } = report;
  const against = metric !== LATENCY && tradeOff(arms, metric, differences.colours(report));
  return [
    verdict(report),
    rolloutSection(report),
    section(
      "Differences",
      {
        about: "Each arm's mean minus the control's. An interval that leaves zero is a finding.",
      },
      differences.differenceTable(report, differences.metricsOf(report)),
    ),
    section("Arms", {}, armTable(report)),
    overTime(report, query),
    segments(report, query),
    h(
      "div.columns",
      against &&
        section(
          "Outcome against latency",
          { about: `Mean ${metric}, at latencies from the median to p95.` },
          against,
        ),
      section(
        "Not measured",
        { about: "Requests that are left out of every measure." },
        h("div.card", unmeasured(report)),
      ),
    ),
    shadowSection(report.shadows),
  ];
}

/**
 * @param {Query} query
 * @param {string} name
 */
export function experimentPage(query, name) {
  const experiment = resources.experiments()?.find((it) => it.name === name);
  // The menu and the actions go by the default report, so that they stay while another phase loads or fails.
  const latest = resources.report(name);
  const report = query.phase ? resources.phaseReport(name, query.phase) : latest;
  return [
    heading(name, {
      parent: ["experiments", "Experiments"],
      status: experiment && statusBadge(experiment, latest),
      about: report && [
        "On ",
        joined(report.agents.map(routeLink), ", "),
        " · phase ",
        h("code", report.phase),
      ],
      tools: experiment && latest && steeringButtons(experiment, latest),
    }),
    experiment?.running && readOnlyNote("stop, resume or promote"),
    latest &&
      h(
        "div.heading",
        phaseMenu(latest.phases, query),
        h("div.tools", report && exportButtons(name, report.phase)),
      ),
    report ? h("div.stack.loose", results(report, query)) : pending(),
  ];
}
