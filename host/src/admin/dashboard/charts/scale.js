// Places values along an axis. Places are percentages, so charts fit any width and text never shrinks.

/** @typedef {{ ticks: number[], labels: string[], at: (value: number) => number }} Scale */

/**
 * From a round number to a round number, around all the values.
 * @param {number[]} values
 * @param {{ steps?: number, least?: number }} limits about how many steps, and the smallest one
 * @returns {Scale}
 */
export function roundScale(values, { steps = 3, least = 0 } = {}) {
  const [low, high] = [Math.min(...values), Math.max(...values)];
  const rough = Math.max((high - low || Math.abs(high) || 1) / steps, least);
  const unit = 10 ** Math.floor(Math.log10(rough));
  const step = unit * ([1, 2, 5].find((factor) => factor * unit >= rough) ?? 10);
  const first = Math.floor(low / step);
  const last = Math.max(Math.ceil(high / step), first + 1);
  const ticks = Array.from({ length: last - first + 1 }, (_, index) => (first + index) * step);

  // Enough digits to tell neighbours apart, however close they are.
  const digits = Math.min(20, Math.max(0, -Math.floor(Math.log10(step))));
  const format = new Intl.NumberFormat("en", { maximumFractionDigits: digits });
  const labels = ticks.map((tick) => `${tick < 0 ? "−" : ""}${format.format(Math.abs(tick))}`);
  return { ticks, labels, at: linear(first * step, last * step) };
}

/**
 * For an axis of milliseconds, in one unit throughout.
 * @param {Scale} scale
 */
export function durationLabels({ ticks }) {
  const [size, unit] = ticks[1] >= 500 ? [1000, "s"] : [1, "ms"];
  return ticks.map((tick) => (tick === 0 ? "0" : `${(tick / size).toLocaleString("en")} ${unit}`));
}

/**
 * @param {number} low
 * @param {number} high
 */
export function linear(low, high) {
  return (/** @type {number} */ value) => (high > low ? ((value - low) / (high - low)) * 100 : 50);
}

/** @param {number} place */
export function pc(place) {
  return `${place.toFixed(2)}%`;
}
