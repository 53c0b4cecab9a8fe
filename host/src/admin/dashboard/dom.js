// Builds elements and formats values. Strings only ever become text nodes, never markup.

/** @typedef {Node | string | null} Child */

/**
 * @param {string} name a tag, then any classes: `span.chip.native`
 * @param {Child[]} children
 */
export function el(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  element.append(...children.filter((child) => child !== null));
  return element;
}

/**
 * @param {string[]} header
 * @param {(Child | Child[])[][]} rows
 */
export function table(header, rows) {
  const head = el("tr", ...header.map((name) => el("th", name)));
  const body = rows.map((cells) => el("tr", ...cells.map((cell) => el("td", ...[cell].flat()))));
  return el("div.table", el("table", el("thead", head), el("tbody", ...body)));
}

/**
 * A line under a cell's main text, if there is anything to say.
 * @param {string | null | false} text
 */
export function note(text, kind = "note") {
  return text ? el(`div.${kind}`, text) : null;
}

/** @param {number} value */
export function figure(value) {
  const digits =
    Math.abs(value) >= 100 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 3 };
  return (value + 0).toLocaleString("en", digits);
}

/** @param {number} count */
export function bytes(count) {
  const power = Math.min(4, Math.floor(Math.log10(Math.max(count, 1)) / 3));
  return `${figure(count / 1000 ** power)} ${["B", "kB", "MB", "GB", "TB"][power]}`;
}

/**
 * The time, with the date unless it is today's.
 * @param {number | string} when
 */
export function time(when) {
  const date = new Date(when);
  const today = date.toDateString() === new Date().toDateString();
  return date.toLocaleString(
    "en-GB",
    today ? { timeStyle: "medium" } : { dateStyle: "medium", timeStyle: "short" },
  );
}
