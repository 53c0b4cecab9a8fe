// The pieces that pages are built from.

/** @import { Child, Props } from "./dom.js" */

import { h } from "./dom.js";
import * as format from "./format.js";
import { isLoading, staleSince } from "./polling.js";
import { href } from "./router.js";

/** @typedef {"good" | "warning" | "bad" | "accent" | "neutral"} Tone */

/**
 * @param {string} title
 * @param {{ parent?: [page: string, title: string], status?: Child, about?: Child, tools?: Child }} more
 */
export function heading(title, { parent, status, about, tools } = {}) {
  return h(
    "div.heading",
    h(
      "div",
      parent && h("a.parent", { href: href(parent[0]) }, parent[1]),
      h("div.title", h("h1", { tabindex: -1 }, title), status),
      about && h("p.about", about),
    ),
    tools && h("div.tools", tools),
  );
}

/**
 * @param {string} title
 * @param {{ about?: Child, tools?: Child }} more
 * @param {Child[]} content
 */
export function section(title, { about, tools }, ...content) {
  return h(
    "section",
    { key: title, "aria-label": title },
    h(
      "div.heading",
      h("div", h("h2", title), about && h("p.about", about)),
      tools && h("div.tools", tools),
    ),
    content,
  );
}

/**
 * Holds what comes from the store, which turns grey while it cannot be updated.
 * @param {Child} content
 */
export function stored(content) {
  return content && h(staleSince() ? "div.stored.offline" : "div.stored", content);
}

/** @param {Child[]} text */
export function empty(...text) {
  return h("p.empty", text);
}

/** Stands in for what has not come. If it failed, the top of the page says why. */
export function pending() {
  return empty(isLoading() ? "Loading…" : "Not available.");
}

/**
 * @param {Tone} tone
 * @param {Child[]} content
 */
export function notice(tone, ...content) {
  return h(`div.notice.${tone}`, content);
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return h(`span.badge.${tone}`, text);
}

/** @param {string[] | null} names */
export function chips(names) {
  if (!names?.length) return format.NONE;
  return h(
    "span.chips",
    names.map((name) => h("span.chip", name)),
  );
}

/**
 * A line under the main text, if there is anything to say.
 * @param {Child} text
 * @param {Tone} tone
 */
export function note(text, tone = "neutral") {
  return text ? h(`div.note.${tone}`, text) : null;
}

/**
 * Those of the items that are there, with a dot between each two.
 * @param {Child[]} items
 */
export function joined(items, separator = " · ") {
  return items.filter(Boolean).map((item, index) => [index > 0 && separator, item]);
}

/** @param {number | string} when */
export function time(when) {
  const exact = new Date(when).toISOString();
  return h("time", { datetime: exact, title: exact }, format.time(when));
}

/**
 * Names and their values. Those with no value are left out.
 * @param {[string, Child][]} pairs
 */
export function facts(pairs) {
  return h(
    "dl.facts",
    pairs.map(([name, value]) => value && h("div", { key: name }, h("dt", name), h("dd", value))),
  );
}

/** @typedef {string | { title: string, kind: string }} Column */
/** @typedef {{ key: string, cells: Child[], props?: Props }} Row */

/**
 * A column of figures, which line up at the right and never break.
 * @param {string} title
 */
export function numeric(title) {
  return { title, kind: "number" };
}

/**
 * A column of short lines, which never break.
 * @param {string} title
 */
export function unbroken(title) {
  return { title, kind: "unbroken" };
}

/**
 * A column of sentences, which keeps a width that can be read.
 * @param {string} title
 */
export function prose(title) {
  return { title, kind: "prose" };
}

/**
 * A table that scrolls sideways under its first column, which names each row.
 * @param {string} label
 * @param {Column[]} columns
 * @param {Row[]} rows
 * @param {Props} [body]
 */
export function table(label, columns, rows, body = {}) {
  return groupedTable(label, columns, [{ rows, props: body }]);
}

/**
 * @param {string} label
 * @param {Column[]} columns
 * @param {{ title?: Child, rows: Row[], props: Props }[]} groups
 */
export function groupedTable(label, columns, groups) {
  const all = columns.map((it) => (typeof it === "string" ? { title: it, kind: null } : it));
  const header = all.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title));
  const row = (/** @type {Row} */ { key, cells, props }) =>
    h(
      "tr",
      { key, ...props },
      cells.map((cell, index) =>
        index === 0 ? h("th", { scope: "row" }, cell) : h("td", { class: all[index].kind }, cell),
      ),
    );
  const bodies = groups.map(({ title, rows, props }) =>
    h(
      "tbody",
      props,
      title && h("tr.group", h("th", { scope: "rowgroup", colspan: all.length }, h("div", title))),
      rows.map(row),
    ),
  );
  return h(
    "div.scroll",
    { role: "group", "aria-label": label },
    h("table", { "aria-label": label }, h("thead", h("tr", header)), bodies),
  );
}
