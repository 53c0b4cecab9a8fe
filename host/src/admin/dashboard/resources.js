// What the pages read from the admin API, with its types. Each is undefined until it has come.

/** @import { Query } from "./router.js" */
/** @import * as Api from "./types.js" */

import { load } from "./polling.js";
import { withQuery } from "./router.js";

/**
 * @template T
 * @param {string} url
 * @param {string} [slot]
 */
function get(url, slot) {
  return /** @type {T | undefined} */ (load(url, slot));
}

/** @returns {{ agents: Api.Agent[], groups: Api.Group[] } | undefined} */
export function routes() {
  return get("agents");
}

/** @returns {Api.Probe[] | undefined} */
export function probes() {
  return get("probes")?.probes;
}

/** @returns {Api.Shadow[] | undefined} */
export function shadows() {
  return get("shadows")?.shadows;
}

/** @returns {Api.Policy[] | undefined} */
export function policies() {
  return get("policies")?.policies;
}

/** @returns {Api.Scope[] | undefined} */
export function scopes() {
  return get("state")?.scopes;
}

/**
 * @param {Query} query
 * @returns {Api.State | undefined}
 */
export function state(query) {
  return get(withQuery("state", query), `state ${query.scope}`);
}

/**
 * @param {Query} query
 * @param {string} [slot]
 * @returns {Api.Decision[] | undefined}
 */
export function decisions(query, slot) {
  return get(withQuery("decisions", query), slot)?.decisions;
}

/**
 * @param {Query} query
 * @returns {Api.Usage[] | undefined}
 */
export function usage(query) {
  return get(withQuery("usage", query))?.usage;
}

/** @returns {Api.Experiment[] | undefined} */
export function experiments() {
  return get("experiments")?.experiments;
}

/** @param {string} name */
export function experimentPath(name) {
  return `experiments/${encodeURIComponent(name)}`;
}

/**
 * Of the latest phase that compares anything.
 * @param {string} name
 * @returns {Api.Report | undefined}
 */
export function report(name) {
  return get(experimentPath(name));
}

/**
 * @param {string} name
 * @param {string} phase
 * @returns {Api.Report | undefined}
 */
export function phaseReport(name, phase) {
  return get(withQuery(experimentPath(name), { phase }));
}
