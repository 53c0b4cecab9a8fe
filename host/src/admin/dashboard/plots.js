// The two kinds of plot, drawn as SVG.

/** @import { Point } from "./api.js" */

import { el, figure, time } from "./dom.js";

const [WIDTH, HEIGHT] = [380, 210];
const [LEFT, RIGHT, TOP, BOTTOM] = [52, WIDTH - 14, 10, HEIGHT - 38];

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
function svg(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...children);
  return element;
}

/**
 * A linear scale over the values, widened to round ticks unless it is `tight`.
 * @param {number[]} values
 * @param {number} from
 * @param {number} to
 */
function scale(values, from, to, tight = false) {
  let [least, most] = [Math.min(...values), Math.max(...values)];
  if (least === most) [least, most] = [least - 1, most + 1];
  const rough = (most - least) / 4;
  const magnitude = 10 ** Math.floor(Math.log10(rough));
  const step = magnitude * ([1, 2, 5].find((multiple) => multiple * magnitude >= rough) ?? 10);
  const [first, last] = [Math.floor(least / step), Math.ceil(most / step)];
  if (!tight) [least, most] = [first * step, last * step];
  return {
    at: (/** @type {number} */ value) => from + ((value - least) / (most - least)) * (to - from),
    ticks: tight
      ? [least, most]
      : Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step),
  };
}

/** @typedef {ReturnType<typeof scale>} Scale */

/**
 * @param {{ title: string, caption: string, x: Scale, y: Scale, label: (tick: number) => string }} frame
 * @param {Node[]} marks
 */
function plot({ title, caption, x, y, label }, marks) {
  const grid = y.ticks.flatMap((tick) => [
    svg("line", {
      class: tick === 0 ? "zero" : "grid",
      x1: LEFT,
      x2: RIGHT,
      y1: y.at(tick),
      y2: y.at(tick),
    }),
    svg("text", { x: LEFT - 6, y: y.at(tick) + 4, "text-anchor": "end" }, figure(tick)),
  ]);
  const labels = x.ticks.map((tick, index) => {
    const anchor = index === 0 ? "start" : index === x.ticks.length - 1 ? "end" : "middle";
    return svg("text", { x: x.at(tick), y: BOTTOM + 16, "text-anchor": anchor }, label(tick));
  });
  labels.push(
    svg("text", { x: (LEFT + RIGHT) / 2, y: HEIGHT - 4, "text-anchor": "middle" }, caption),
  );
  const attributes = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": title };
  return el(
    "figure",
    el("figcaption", title),
    svg("svg", attributes, ...grid, ...labels, ...marks),
  );
}

/**
 * Each arm's difference from the control over time, inside its interval.
 * @param {string} title
 * @param {{ colour: string, points: Point[] }[]} series
 */
export function intervals(title, series) {
  const all = series.flatMap(({ points }) => points);
  if (all.length === 0)
    return el("figure", el("figcaption", title), el("div.empty", "Needs 30 units in each arm."));
  const x = scale(
    all.map((point) => point.at_ms),
    LEFT,
    RIGHT,
    true,
  );
  const y = scale([0, ...all.flatMap((point) => [point.low, point.high])], BOTTOM, TOP);
  const marks = series.map(({ colour, points }) => {
    const line = (/** @type {"low" | "high" | "difference"} */ key) =>
      points.map((point) => `${x.at(point.at_ms)},${y.at(point[key])}`);
    const { at_ms, low, high, difference, units } = points[points.length - 1];
    return svg(
      "g",
      { class: colour },
      svg(
        "title",
        {},
        `${figure(difference)} (${figure(low)} to ${figure(high)}) at ${units} units`,
      ),
      svg("polygon", {
        class: "band",
        points: [...line("high"), ...line("low").reverse()].join(" "),
      }),
      svg("polyline", { points: line("difference").join(" ") }),
      svg("line", { x1: x.at(at_ms), x2: x.at(at_ms), y1: y.at(low), y2: y.at(high) }),
      svg("circle", { cx: x.at(at_ms), cy: y.at(difference), r: 3 }),
    );
  });
  return plot(
    { title, caption: "A band that leaves zero is a real difference", x, y, label: time },
    marks,
  );
}

/**
 * Each arm's mean outcome, from its median latency to its 95th percentile.
 * @param {string} title
 * @param {{ colour: string, name: string, mean: number, p50_ms: number, p95_ms: number }[]} arms
 */
export function tradeOff(title, arms) {
  if (arms.length === 0)
    return el("figure", el("figcaption", title), el("div.empty", "No values yet."));
  const x = scale([0, ...arms.map((arm) => arm.p95_ms)], LEFT, RIGHT);
  const y = scale([0, ...arms.map((arm) => arm.mean)], BOTTOM, TOP);
  const marks = arms.map(({ colour, name, mean, p50_ms, p95_ms }) => {
    const [left, level] = [x.at(p50_ms), y.at(mean)];
    const label = {
      x: left,
      y: level + (level < TOP + 20 ? 19 : -9),
      "text-anchor": left > RIGHT - 60 ? "end" : "start",
    };
    return svg(
      "g",
      { class: colour },
      svg("line", { x1: left, x2: x.at(p95_ms), y1: level, y2: level }),
      svg("circle", { cx: left, cy: level, r: 5 }),
      svg("text", label, name),
    );
  });
  return plot({ title, caption: "Latency in ms, from p50 to p95", x, y, label: figure }, marks);
}
