// Each arm against the control, with its interval drawn on a scale that has zero on it.

/** @import { Tone } from "../components.js" */
/** @import { Child } from "../dom.js" */
/** @import { Comparison, Interval, Report, Sample } from "../types.js" */

import { intervalBars } from "../charts/bars.js";
import { armColour, keyed } from "../charts/frame.js";
import { badge, groupedTable, joined, numeric, unbroken } from "../components.js";
import { h } from "../dom.js";
import {
  COST,
  count,
  figure,
  figureFormat,
  metricName,
  percent,
  signed,
  UNJUDGED,
} from "../format.js";

export const LATENCY = "modalgate.latency_ms";

/**
 * The deciding metric, and then the cost, if there is any.
 * @param {Report} report
 */
export function mainMetrics({ metric, arms }) {
  return metric !== COST && arms.some((it) => it.metrics[COST]) ? [metric, COST] : [metric];
}

/**
 * The main metrics, then those that are held, then the rest.
 * @param {Report} report
 */
export function metricsOf(report) {
  const all = report.arms.flatMap((arm) => Object.keys(arm.metrics));
  return [...new Set([...mainMetrics(report), ...report.hold.map((it) => it.metric), ...all])];
}

/** @param {Report} report */
export function colours({ arms }) {
  const names = arms.map((it) => it.name);
  return (/** @type {string} */ arm) => armColour(names.indexOf(arm));
}

/**
 * Undefined for feedback whose direction the configuration does not give.
 * @param {Report} report
 * @param {string} metric
 */
function isLowerBetter(report, metric) {
  const goal = [report, ...report.hold].find((it) => it.metric === metric);
  return goal ? goal.lower_is_better : metric.startsWith("modalgate.") || undefined;
}

/**
 * @param {Interval} interval
 * @param {boolean | undefined} lowerIsBetter
 * @returns {[Tone, string]}
 */
function finding({ low, high }, lowerIsBetter) {
  if (low <= 0 && high >= 0) return ["neutral", "Includes zero"];
  if (lowerIsBetter === undefined) return ["accent", low > 0 ? "Higher" : "Lower"];
  return high < 0 === lowerIsBetter ? ["good", "Better"] : ["bad", "Worse"];
}

/**
 * A sentence for each metric and segment in which an arm is conclusively worse than may be.
 * @param {Report} report
 * @param {string} arm
 */
export function harms(report, arm) {
  const goals = [{ ...report, margin: 0 }, ...report.hold];
  const groups = report.segments.map((it) => ({ ...it, where: `Where ${it.by} is ${it.value}` }));
  return [{ ...report, where: "Overall" }, ...groups].flatMap(({ where, comparisons }) =>
    goals.flatMap(({ metric, margin, lower_is_better }) => {
      const it = comparisons.find((each) => each.arm === arm && each.metric === metric);
      const isWorse = it && (lower_is_better ? it.low : -it.high) > margin;
      const by = figure(Math.abs(it?.difference ?? 0));
      return isWorse ? [`${where}, ${arm} is worse on ${metricName(metric)} by ${by}.`] : [];
    }),
  );
}

/**
 * Gives a function that makes a row for each arm, on a scale that fits all of `scale`.
 * @param {Report} report
 * @param {string} metric
 * @param {Comparison[]} scale
 */
function rowMaker(report, metric, scale) {
  const held = report.hold.find((it) => it.metric === metric);
  const bar = intervalBars(
    scale.filter((it) => it.metric === metric),
    held && (held.lower_is_better ? held.margin : -held.margin),
  );
  const colourOf = colours(report);
  return (/** @type {{ arms: Sample[], comparisons: Comparison[] }} */ { arms, comparisons }) => {
    const mean = figureFormat(arms.map((it) => it.metrics[metric]?.mean));
    return arms.map(({ name, metrics }) => {
      const it = comparisons.find(({ arm, metric: of }) => arm === name && of === metric);
      const [tone, word] = it ? finding(it, isLowerBetter(report, metric)) : [];
      const { weight } = report.arms.find((arm) => arm.name === name) ?? {};
      const uncompared =
        name === report.arms[0].name ? "Control" : weight === 0 ? "No traffic" : "Too few units";
      const cells = [
        keyed(colourOf(name), name),
        mean(metrics[metric]?.mean),
        it && signed(it.difference),
        tone && word ? badge(tone, word) : h("span.note", uncompared),
        it && `${signed(it.low)} to ${signed(it.high)}`,
        bar(it ? { ...it, middle: it.difference } : null, tone ?? "neutral"),
        figure(metrics[metric]?.n ?? 0),
      ];
      return { key: name, cells };
    });
  };
}

/** @param {string} interval that column's title */
function columns(interval) {
  const [figures, bar] = [
    ["Mean", "Difference"].map(numeric),
    { title: "Against the control", kind: "bar" },
  ];
  return ["Arm", ...figures, unbroken("Finding"), numeric(interval), bar, numeric("Units")];
}

/**
 * @param {Report} report
 * @param {string[]} metrics
 */
export function differenceTable(report, metrics) {
  const groups = metrics.map((metric) => {
    const [lower, held] = [
      isLowerBetter(report, metric),
      report.hold.find((it) => it.metric === metric),
    ];
    const about = [
      metric === COST && "for each message",
      metric.startsWith(UNJUDGED) && "the share of drawn answers that the judge gave no value",
      metric === report.metric && "decides the verdict",
      held && `may get worse by ${held.margin} (dashed)`,
      lower !== undefined && `${lower ? "lower" : "higher"} is better`,
    ];
    return {
      title: [h("strong", metricName(metric)), " ", h("span.note", joined(about))],
      rows: rowMaker(report, metric, report.comparisons)(report),
      props: { key: metric },
    };
  });
  return groupedTable("Differences", columns(`${percent(1 - report.alpha)} interval`), groups);
}

/**
 * @param {Report} report
 * @param {string} by
 * @param {string} metric
 */
export function segmentTable(report, by, metric) {
  const segments = report.segments.filter((it) => it.by === by);
  const rows = rowMaker(
    report,
    metric,
    segments.flatMap((it) => it.comparisons),
  );
  const groups = segments.map((segment) => {
    const units = segment.arms.reduce((sum, arm) => sum + arm.units, 0);
    const about = [
      count(units, "unit"),
      segment.winner && `${segment.winner} wins on ${report.metric}`,
    ];
    /** @type {Child} */
    const title = [h("strong", h("bdi", segment.value)), " ", h("span.note", joined(about))];
    return { title, rows: rows(segment), props: { key: segment.value } };
  });
  return groupedTable("Segments", columns("Interval"), groups);
}
