// The URL's fragment, which holds all that a person has chosen: #/PAGE/NAME?KEY=VALUE.

import { update } from "./updates.js";

/** @typedef {Record<string, string | null | undefined>} Query */

export function current() {
  const [, path, search] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  const [page, ...rest] = path.split("/");
  /** @type {Query} */
  const query = Object.fromEntries(new URLSearchParams(search));
  return { page, name: decode(rest.join("/")), query };
}

/** @param {string} text */
function decode(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    // A link that was cut short still names something, which its page can say is unknown.
    return text;
  }
}

/**
 * A path with those keys of the query that have a value.
 * @param {string} path
 * @param {Query} query
 */
export function withQuery(path, query) {
  const pairs = Object.entries(query).flatMap(([key, value]) => (value ? [[key, value]] : []));
  return pairs.length > 0 ? `${path}?${new URLSearchParams(pairs)}` : path;
}

/**
 * @param {string} page
 * @param {string | null} [name]
 * @param {Query} query
 */
export function href(page, name, query = {}) {
  return withQuery(`#/${page}${name ? `/${encodeURIComponent(name)}` : ""}`, query);
}

/**
 * This page, with some other choices.
 * @param {Query} changes
 */
export function hrefWith(changes) {
  const { page, name, query } = current();
  return href(page, name, { ...query, ...changes });
}

/** @param {Query} changes */
export function choose(changes) {
  location.hash = hrefWith(changes);
  update();
}

/**
 * As `choose`, but with no entry in the history, which suits a field as it is typed in.
 * @param {Query} changes
 */
export function amend(changes) {
  location.replace(hrefWith(changes));
  update();
}
