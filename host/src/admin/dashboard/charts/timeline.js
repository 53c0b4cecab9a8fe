// How each arm's interval narrowed as units came in. Each arm has a chart, so that none hides another.

/** @import { Comparison } from "../types.js" */

import { h } from "../dom.js";
import { count, signed, time } from "../format.js";
import { canvas, frame, keyed, points } from "./frame.js";
import { linear, pc, roundScale } from "./scale.js";

/**
 * @param {Comparison[]} comparisons on one metric, each with a timeline
 * @param {(arm: string) => string} colourOf
 */
export function timelines(comparisons, colourOf) {
  // Early intervals are many times as wide, so the scale is the latest ones', and the rest is cut off.
  const reach = comparisons.flatMap(({ low, high }) => {
    const room = (high - low) / 4;
    return [low - room, high + room];
  });
  const y = roundScale([0, ...reach], { steps: 5 });

  return comparisons.map(({ arm, metric, timeline, low, high, difference }) => {
    const [first, last] = [timeline[0], timeline[timeline.length - 1]];
    const x = linear(first.units, last.units);
    /** @type {(field: "low" | "high" | "difference") => [number, number][]} */
    const edge = (field) => timeline.map((it) => [x(it.units), y.at(it[field])]);
    const [end, height] = [pc(x(last.units)), (/** @type {number} */ it) => pc(100 - y.at(it))];
    const marks = h(
      "g.series",
      { color: colourOf(arm) },
      canvas(
        h("polygon.band", { points: points([...edge("high"), ...edge("low").reverse()]) }),
        h("polyline", { points: points(edge("difference")) }),
      ),
      h("line.range", { x1: end, x2: end, y1: height(low), y2: height(high) }),
      h("circle", { cx: end, cy: height(difference), r: 3.5 }),
    );
    const interval = `${signed(low)} to ${signed(high)}`;
    const ends = first === last ? [last] : [first, last];
    return h(
      "figure.card",
      { key: arm },
      h("figcaption", h("h3", keyed(colourOf(arm), arm)), h("p.note", `Now ${interval}`)),
      frame({
        label: `${metric} in ${arm} minus the control's, which is now ${interval}`,
        y,
        x: ends.map((it) => count(it.units, "unit")),
        marks,
      }),
      h("p.note", [...new Set(ends.map((it) => time(it.at_ms)))].join(" to ")),
    );
  });
}
