// What a policy remembers in one scope, and what it has learned there.

/** @import { Entry, Scope, Tally } from "../types.js" */

import { intervalBars } from "../charts/bars.js";
import * as ui from "../components.js";
import { field, form } from "../controls.js";
import { h } from "../dom.js";
import { bytes, count, figure, figureFormat, metricName, NONE, period } from "../format.js";
import * as resources from "../resources.js";
import { choose } from "../router.js";

/** `adaptive` has up to 48 topics, each with two ways and four metrics. */
const LIMIT = 500;

/** A policy may keep a sentence for operators under any key that ends so. */
const SUMMARY = "/summary";

/** In characters. A longer value may not fit its three lines, so its size is given. */
const LONG_VALUE = 300;

/**
 * Two standard errors to each side.
 * @param {Tally} tally
 */
function spread({ count, mean, variance }) {
  const reach = count > 1 ? 2 * Math.sqrt(variance / count) : 0;
  return { low: mean - reach, middle: mean, high: mean + reach };
}

/**
 * A key or a label, which breaks after its slashes before it breaks elsewhere.
 * @param {string} name
 */
function path(name) {
  return h(
    "code",
    name.split(/(?<=\/)/).map((piece) => [piece, h("wbr")]),
  );
}

function sizeIfLong(value = "") {
  return value.length > LONG_VALUE && `${bytes(new Blob([value]).size)} in all`;
}

/** @param {Tally[]} tallies */
function learned(tallies) {
  // What feedback brought is what a policy most likely goes by, so it comes first.
  const isBuiltIn = (/** @type {string} */ name) => Number(name.startsWith("modalgate."));
  const metrics = [...new Set(tallies.map((it) => it.metric))];
  const groups = metrics
    .sort((a, b) => isBuiltIn(a) - isBuiltIn(b))
    .map((metric) => {
      const own = tallies.filter((it) => it.metric === metric);
      const bar = intervalBars(own.map(spread));
      const mean = figureFormat(own.map((it) => it.mean));
      const rows = own.map((it) => ({
        key: it.label,
        cells: [
          path(it.label),
          mean(it.mean),
          it.count > 1 ? `± ${figure(spread(it).high - it.mean)}` : NONE,
          figure(it.count),
          bar(spread(it), "accent"),
        ],
      }));
      return { title: h("strong", metricName(metric)), rows, props: { key: metric } };
    });
  const figures = ["Mean", "Two standard errors", "Values"].map(ui.numeric);
  return ui.groupedTable(
    "Outcomes",
    ["Label", ...figures, { title: "From zero", kind: "bar" }],
    groups,
  );
}

/** @param {Entry[]} entries */
function remembered(entries) {
  const rows = entries.map(({ key, value, secret, seconds, total, expires_ms }) => ({
    key: `${seconds} ${key}`,
    cells: [
      path(key),
      seconds
        ? `${figure(total)} in this window of ${period(seconds)}`
        : secret
          ? "A secret"
          : [h("code.brief", value), ui.note(sizeIfLong(value))],
      ui.time(expires_ms),
    ],
  }));
  return ui.table("Keys", ["Key", ui.prose("Value"), "Expires"], rows);
}

/** @param {Entry[]} summaries */
function explained(summaries) {
  const rows = summaries.map(({ key, value }) => ({
    key,
    cells: [path(key.slice(0, -SUMMARY.length)), value],
  }));
  return ui.table("Choices", ["Kind of message", ui.prose("The choice, and why")], rows);
}

/** @param {Scope} scope */
function summary({ keys, outcomes, bytes: size, refusals }) {
  return ui.joined([
    count(keys, "key"),
    count(outcomes, "outcome"),
    bytes(size),
    refusals > 0 && ui.badge("warning", `${figure(refusals)} not kept`),
  ]);
}

/** @param {string | null | undefined} prefix */
export function prefixFilter(prefix) {
  return form(
    "form.tools",
    { role: "search" },
    (element) => choose({ prefix: String(new FormData(element).get("prefix")) }),
    field("Keys and labels that start with", "input", { name: "prefix", value: prefix }),
    h("button", "Filter"),
  );
}

/**
 * @param {string} scope
 * @param {string | null | undefined} prefix
 */
export function scopeContents(scope, prefix) {
  // The API knows a scope only once it holds something.
  const scopes = resources.scopes();
  if (scopes && !scopes.some((it) => it.scope === scope)) {
    return ui.empty(`Nothing is kept in ${scope}.`);
  }
  const state = scopes && resources.state({ scope, prefix, limit: String(LIMIT) });
  if (!state) return ui.pending();

  const { entries, tallies } = state;
  const summaries = (entries ?? []).filter((it) => it.key.endsWith(SUMMARY) && it.value);
  const others = (entries ?? []).filter((it) => !summaries.includes(it));
  const isCut = Math.max(tallies.length, entries?.length ?? 0) >= LIMIT;
  return h(
    "div.stack",
    h("p.about", summary(state)),
    isCut && ui.notice("neutral", `Only the first ${LIMIT} are shown. Filter to see others.`),
    summaries.length > 0 && [h("h3", "What it does"), explained(summaries)],
    tallies.length > 0 && [h("h3", "What it has learned"), learned(tallies)],
    others.length > 0 &&
      (summaries.length > 0
        ? h("details", h("summary", "What it remembers"), remembered(others))
        : [h("h3", "What it remembers"), remembered(others)]),
    !entries &&
      state.keys > 0 &&
      ui.empty("Keys and values may hold callers' content, so a read-only token cannot see them."),
    prefix &&
      tallies.length === 0 &&
      entries?.length === 0 &&
      ui.empty("Nothing starts with that."),
  );
}
