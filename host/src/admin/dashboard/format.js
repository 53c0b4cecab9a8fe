// Numbers, sizes and times as text.

/** @typedef {number | null | undefined} Value */

export const NONE = "–";

const WHOLE = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const ROUNDED = new Intl.NumberFormat("en", {
  minimumSignificantDigits: 3,
  maximumSignificantDigits: 3,
});
const PERCENT = new Intl.NumberFormat("en", { style: "percent", maximumSignificantDigits: 3 });
const PLAIN = new Intl.NumberFormat("en", { maximumSignificantDigits: 6 });
const TINY = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "scientific" });

/**
 * Three significant digits, or all those before the point.
 * @param {Value} value
 */
export function figure(value) {
  if (typeof value !== "number") return NONE;
  const size = Math.abs(value);
  const format = size >= 100 || Number.isInteger(size) ? WHOLE : size < 1e-6 ? TINY : ROUNDED;
  return `${value < 0 ? "−" : ""}${format.format(size)}`;
}

/**
 * Gives a function that writes these values with enough digits to tell them apart.
 * @param {Value[]} values
 */
export function figureFormat(values) {
  const distinct = [...new Set(values.filter((it) => typeof it === "number"))];
  const count = (/** @type {(it: number) => string} */ write) => new Set(distinct.map(write)).size;
  const withDigits = (/** @type {number} */ digits) => {
    const options = { minimumSignificantDigits: digits, maximumSignificantDigits: digits };
    const { format } = new Intl.NumberFormat("en", options);
    return (/** @type {Value} */ it) =>
      typeof it === "number" && !Number.isInteger(it) && Math.abs(it) < 10 ** digits
        ? format(it).replace("-", "−")
        : figure(it);
  };
  const formats = [figure, ...[4, 5, 6].map(withDigits)];
  const most = Math.max(...formats.map(count));
  return formats.find((it) => count(it) === most) ?? figure;
}

/** @param {number} value */
export function signed(value) {
  return `${value > 0 ? "+" : ""}${figure(value)}`;
}

/** @param {number} share from 0 to 1 */
export function percent(share) {
  return PERCENT.format(share);
}

/**
 * A weight or a rollout's step, which reads as it was configured: 0.5, and not 0.500.
 * @param {number} value
 */
export function plain(value) {
  return PLAIN.format(value);
}

/**
 * Gives a function that writes these amounts in full, with their points in line.
 * The proxy counts in billionths, and knows no currency.
 * @param {number[]} amounts
 */
export function moneyFormat(amounts) {
  const decimals = (/** @type {number} */ it) => it.toFixed(9).replace(/^.*\.|0+$/g, "").length;
  // Past 15 digits, a sum has only the noise of floating point.
  const room = 15 - Math.max(0, ...amounts).toFixed(0).length;
  const digits = Math.max(0, Math.min(room, Math.max(...amounts.map(decimals))));
  return new Intl.NumberFormat("en", {
    minimumFractionDigits: digits,
    maximumFractionDigits: digits,
  }).format;
}

/** @param {number} amount */
export function money(amount) {
  return moneyFormat([amount])(amount);
}

export const COST = "modalgate.cost";
export const UNJUDGED = "modalgate.unjudged.";

/** @param {string} metric */
export function metricName(metric) {
  if (metric.startsWith(UNJUDGED)) return `Not judged for ${metric.slice(UNJUDGED.length)}`;
  return metric === COST ? "Cost" : metric;
}

/**
 * @param {number} number
 * @param {string} noun
 */
export function count(number, noun) {
  return `${figure(number)} ${noun}${number === 1 ? "" : "s"}`;
}

/**
 * A unit stays on its number's line.
 * @param {number} value
 * @param {string} unit
 */
function amount(value, unit) {
  return `${figure(value)}\u00a0${unit}`;
}

/** @param {Value} ms */
export function duration(ms) {
  if (typeof ms !== "number") return NONE;
  if (ms > 0 && ms < 0.9995) return amount(Math.round(ms * 1000), "µs");
  return ms < 999.5 ? amount(ms, "ms") : amount(ms / 1000, "s");
}

/**
 * In the largest unit that counts it exactly.
 * @param {number} seconds
 */
export function period(seconds) {
  if (seconds % 86_400 === 0) return count(seconds / 86_400, "day");
  if (seconds % 3600 === 0) return count(seconds / 3600, "hour");
  return seconds % 60 === 0 ? count(seconds / 60, "minute") : count(seconds, "second");
}

/** @param {number} size */
export function bytes(size) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(size, 1)) / 3));
  return amount(size / 1000 ** power, ["B", "kB", "MB", "GB", "TB"][power]);
}

/** @param {Intl.DateTimeFormatOptions} more */
function clock(more) {
  const always = /** @type {const} */ ({ hour: "2-digit", minute: "2-digit" });
  return new Intl.DateTimeFormat("en-GB", { ...always, timeZoneName: "short", ...more });
}

const MINUTE = clock({});
const SECOND = clock({ second: "2-digit" });
const DATE = clock({ second: "2-digit", day: "numeric", month: "short", year: "numeric" });

/**
 * The time in the reader's zone, which it names, with the date unless that is today's.
 * @param {number | string} when
 */
export function time(when) {
  const date = new Date(when);
  return (date.toDateString() === new Date().toDateString() ? SECOND : DATE).format(date);
}

/** @param {number} when */
export function minute(when) {
  return MINUTE.format(when);
}

const OPENING =
  /^(the|there|this|an?|no|nothing|cannot|without|every|it|agent|arm|experiment|policy)(?= )/;

/**
 * The API words its errors and reasons as clauses. One that begins with a name keeps its case.
 * @param {string} clause
 */
export function sentence(clause) {
  const text = clause.replace(OPENING, capital);
  return /[.!?]$/.test(text) ? text : `${text}.`;
}

/** @param {string} word */
export function capital(word) {
  return word.charAt(0).toUpperCase() + word.slice(1);
}

/** @param {Record<string, number>} counts */
export function tally(counts) {
  const each = Object.entries(counts).map(([what, number]) => `${figure(number)} ${what}`);
  return each.join(", ");
}
