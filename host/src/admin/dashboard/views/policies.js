// What the list of policies and a policy's own page both say of it.

/** @import { Policy } from "../types.js" */

import { badge } from "../components.js";
import { h } from "../dom.js";
import { href } from "../router.js";

/** @param {Policy} policy */
export function statusBadge({ error, failure, registry, compiling, unconfirmed, digest, used_by }) {
  if (failure?.ongoing) return badge("bad", "Failing");
  if (error) return badge("bad", digest ? "Newest not loaded" : "Not loaded");
  if (registry?.error) return badge("warning", "Registry error");
  if (compiling) return badge("accent", "Compiling");
  if (!digest) return badge("neutral", "Staged only");
  if (unconfirmed) return badge("warning", "Unconfirmed");
  if (failure) return badge("warning", "Failed lately");
  return used_by.length > 0 ? badge("good", "Serving") : badge("neutral", "Unused");
}

/**
 * A key of the configuration, as a link to its agent, group or experiment.
 * @param {string} place such as `agents.desk.policy`
 */
export function placeLink(place) {
  // Names may hold dots, so the name is whatever comes before the key's known ending.
  const [, route] = /^(?:agents|groups)\.(.+)\.[^.]+$/.exec(place) ?? [];
  const [, experiment] = /^experiments\.(.+)\.arms\..+\.[^.]+$/.exec(place) ?? [];
  const [page, name] = experiment ? ["experiments", experiment] : ["agents", route];
  return h(
    "div",
    { key: place },
    h("code", name ? h("a", { href: href(page, name) }, place) : place),
  );
}

/**
 * The digests of a policy's history, each once, and newest first.
 * @param {Policy} policy
 */
export function versionsOf({ history }) {
  return [...new Set(history.flatMap((it) => it.digest ?? []))];
}

/**
 * Whether a version has been uploaded, and never activated.
 * @param {Policy} policy
 * @param {string} digest
 */
export function isStaged({ history }, digest) {
  return history.every((it) => it.digest !== digest || it.change === "stage");
}
