// What charts share. Labels are laid out as text, so that no number is cut off, however long.

/** @import { Child } from "../dom.js" */
/** @import { Scale } from "./scale.js" */

import { h } from "../dom.js";
import { pc } from "./scale.js";

/**
 * @param {object} chart
 * @param {string} chart.label what it shows, for those who cannot see it
 * @param {Scale} chart.y
 * @param {string[]} chart.x labels, evenly spaced from edge to edge
 * @param {Child} chart.marks
 * @param {Child} [chart.legend]
 */
export function frame({ label, y, x, marks, legend }) {
  const lines = y.ticks.map((tick) => {
    const at = pc(100 - y.at(tick));
    return h(tick === 0 ? "line.zero" : "line.grid", { x1: 0, x2: "100%", y1: at, y2: at });
  });
  /** @type {(name: string, labels: string[]) => Child} */
  const axis = (name, labels) =>
    h(
      name,
      { "aria-hidden": true },
      labels.map((text) => h("div", h("span", text))),
    );
  return h(
    "div.plot",
    axis("div.y-axis", y.labels),
    h("svg", { role: "img", "aria-label": label }, lines, marks),
    legend,
    axis("div.x-axis", x),
  );
}

/**
 * Paths take no percentages, so they get a canvas of 100 by 100, which also cuts them off.
 * @param {Child[]} paths
 */
export function canvas(...paths) {
  return h(
    "svg",
    { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": true },
    paths,
  );
}

/** @param {[x: number, y: number][]} places measured from the bottom left */
export function points(places) {
  return places.map(([x, y]) => `${x.toFixed(2)},${(100 - y).toFixed(2)}`).join(" ");
}

/** Blue, purple, ochre and cyan. Green and red would read as a verdict. */
const HUES = [260, 315, 85, 210];
const LIGHTNESSES = [0.6, 0.78, 0.42];

/**
 * The control is grey.
 * @param {number} index
 */
export function armColour(index) {
  if (index === 0) return "oklch(0.62 0.02 255)";
  const lightness = LIGHTNESSES[Math.floor((index - 1) / HUES.length) % LIGHTNESSES.length];
  return `oklch(${lightness} 0.14 ${HUES[(index - 1) % HUES.length]})`;
}

/**
 * @param {string} colour
 * @param {Child} name
 */
export function keyed(colour, name) {
  const dot = h("circle", { cx: 5, cy: 5, r: 5, fill: colour });
  return h("span.keyed", h("svg", { "aria-hidden": true }, dot), h("span", name));
}
