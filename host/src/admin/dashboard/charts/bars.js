// Charts that are one line high, for a row of a table.

/** @import { Tone } from "../components.js" */

import { h } from "../dom.js";
import { linear, pc } from "./scale.js";

/**
 * @param {number} share from 0 to 1
 * @param {Tone} tone
 */
export function shareBar(share, tone = "accent") {
  const width = pc(Math.min(1, Math.max(0, share || 0)) * 100);
  return h(
    `svg.share.${tone}`,
    { "aria-hidden": true },
    h("rect.track", { width: "100%", height: "100%", rx: 3 }),
    h("rect", { width, height: "100%", rx: 3 }),
  );
}

/**
 * Gives a function that draws any of the intervals, all on one scale with zero on it.
 * @param {{ low: number, high: number }[]} intervals
 * @param {number} [margin] a second line, such as how much worse a metric may get
 */
export function intervalBars(intervals, margin) {
  const ends = [0, margin ?? 0, ...intervals.flatMap(({ low, high }) => [low, high])];
  const scale = linear(Math.min(...ends), Math.max(...ends));
  const at = (/** @type {number} */ value) => pc(3 + scale(value) * 0.94);
  /** @type {(name: string, value: number) => import("../dom.js").Child} */
  const upright = (name, value) => h(name, { x1: at(value), x2: at(value), y1: 0, y2: "100%" });

  /** @type {(mark: { low: number, middle: number, high: number } | null, tone: Tone) => import("../dom.js").Child} */
  return (mark, tone) =>
    h(
      `svg.interval.${tone}`,
      { "aria-hidden": true },
      upright("line.zero", 0),
      margin !== undefined && upright("line.margin", margin),
      mark && [
        h("line.range", { x1: at(mark.low), x2: at(mark.high), y1: "50%", y2: "50%" }),
        h("circle", { cx: at(mark.middle), cy: "50%", r: 4 }),
      ],
    );
}
