// Each arm's outcome against its latency.

/** @import { Arm } from "../types.js" */

import { h } from "../dom.js";
import { duration, figure } from "../format.js";
import { frame, keyed } from "./frame.js";
import { durationLabels, pc, roundScale } from "./scale.js";

/**
 * The names stand in a list at the side, each with a line to its point, so that none overprints another.
 * @param {Arm[]} arms
 * @param {string} metric
 * @param {(arm: string) => string} colourOf
 */
export function tradeOff(arms, metric, colourOf) {
  const placed = arms.flatMap(({ name, latency, metrics }) => {
    const mean = metrics[metric]?.mean;
    return latency && typeof mean === "number" ? [{ name, mean, ...latency }] : [];
  });
  if (placed.length < 2) return null;
  placed.sort((a, b) => b.mean - a.mean);
  const x = roundScale([0, ...placed.map((it) => it.p95_ms)]);
  const y = roundScale(placed.map((it) => it.mean));

  const marks = placed.map(({ name, mean, p50_ms, p95_ms }, index) => {
    const [from, to, level] = [pc(x.at(p50_ms)), pc(x.at(p95_ms)), pc(100 - y.at(mean))];
    const row = pc(((index + 0.5) / placed.length) * 100);
    return h(
      "g.series",
      { key: name, color: colourOf(name) },
      h("title", `${name}: ${figure(mean)}, in ${duration(p50_ms)} to ${duration(p95_ms)}`),
      h("line.leader", { x1: to, y1: level, x2: "100%", y2: row }),
      h("line.range", { x1: from, x2: to, y1: level, y2: level }),
      h("circle", { cx: from, cy: level, r: 4.5 }),
    );
  });
  const names = placed.map(({ name }) => h("li", { key: name }, keyed(colourOf(name), name)));
  return h(
    "figure.card.trade-off",
    frame({
      label: `each arm's ${metric} against its latency`,
      y,
      x: durationLabels(x),
      marks,
      legend: h("ul.legend", names),
    }),
  );
}
