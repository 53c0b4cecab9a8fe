// Calls, errors and latency, minute by minute.

/** @import { Child } from "../dom.js" */
/** @import { Minute, Overview } from "../types.js" */

import { h } from "../dom.js";
import { count, duration, figure, minute, percent } from "../format.js";
import { canvas, frame, points } from "./frame.js";
import { durationLabels, pc, roundScale } from "./scale.js";

/** A replica that has just started gets a shorter axis than an hour's, but not a single wide bar. */
const FEWEST_STEPS = 15;

/** @param {Overview["traffic"]} traffic */
export function trafficCharts({ steps, step_ms, total }) {
  const slots = Math.max(steps.length, FEWEST_STEPS);
  const width = 100 / slots;
  const left = (/** @type {number} */ index) => (slots - steps.length + index) * width;
  const end = steps.at(-1)?.at_ms ?? Date.now();
  const x = [minute(end - (slots - 1) * step_ms), minute(end)];

  /** @param {(step: Minute) => string} describe */
  const tips = (describe) =>
    steps.map((step, index) =>
      h(
        "rect.tip",
        { key: step.at_ms, x: pc(left(index)), width: pc(width), height: "100%" },
        h("title", `${minute(step.at_ms)}: ${describe(step)}`),
      ),
    );

  /** @type {(field: "calls" | "errors", tone: string, describe: (step: Minute) => string) => Child} */
  const bars = (field, tone, describe) => {
    const y = roundScale([0, ...steps.map((it) => it[field])], { least: 1 });
    const marks = steps.map((step, index) =>
      h(`rect.bar.${tone}${index === steps.length - 1 ? ".partial" : ""}`, {
        x: pc(left(index) + width * 0.12),
        y: pc(100 - y.at(step[field])),
        width: pc(width * 0.76),
        height: pc(y.at(step[field])),
      }),
    );
    return frame({ label: `${field} in each minute`, y, x, marks: [marks, tips(describe)] });
  };

  const y = roundScale([0, ...steps.map((it) => it.p95_ms ?? 0)], { least: 1 });
  /** @param {"median_ms" | "p95_ms"} field */
  const line = (field) => {
    /** @type {([number, number] | null)[]} */
    const places = steps.map(({ [field]: ms }, index) =>
      ms === null ? null : [left(index) + width / 2, y.at(ms)],
    );
    // A minute with no messages has no latency, so the line breaks there.
    const pieces = places.map((place, index) => {
      const before = places[index - 1];
      return place && before && h("polyline", { points: points([before, place]) });
    });
    const dots = places.map(
      (it) => it && h("circle", { cx: pc(it[0]), cy: pc(100 - it[1]), r: 2 }),
    );
    return h(`g.series.${field === "p95_ms" ? "neutral" : "accent"}`, canvas(pieces), dots);
  };
  const latencies = tips((it) => `median ${duration(it.median_ms)}, p95 ${duration(it.p95_ms)}`);

  return h(
    "div.charts",
    tile(
      "Calls",
      [figure(total.calls), `including ${count(total.messages, "message")}`],
      bars(
        "calls",
        "accent",
        (it) => `${count(it.calls, "call")}, ${count(it.messages, "message")}`,
      ),
    ),
    tile(
      "Errors",
      [
        figure(total.errors),
        `${percent(total.errors / (total.calls || 1))} of calls · ${count(total.fallbacks, "fallback")}`,
      ],
      bars("errors", "bad", (it) => `${count(it.errors, "error")} in ${count(it.calls, "call")}`),
    ),
    tile(
      "Latency",
      [
        duration(total.median_ms),
        total.median_ms !== null && [
          h("span.swatch.accent", "median"),
          h("span.swatch", `p95 ${duration(total.p95_ms)}`),
        ],
      ],
      frame({
        label: "median and 95th percentile of latency in each minute",
        y: { ...y, labels: durationLabels(y) },
        x,
        marks: [line("p95_ms"), line("median_ms"), latencies],
      }),
    ),
  );
}

/**
 * @param {string} title
 * @param {[string, Child]} headline
 * @param {Child} chart
 */
function tile(title, [value, detail], chart) {
  return h(
    "figure.card",
    { "aria-label": title },
    h("figcaption", h("h3", title), h("p.headline", h("strong", value), " ", h("span", detail))),
    chart,
  );
}
