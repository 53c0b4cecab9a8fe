// One policy: the version that serves, where it is used, its history and its state.

/** @import { Question } from "../actions.js" */
/** @import { Query } from "../router.js" */
/** @import { Policy, Release } from "../types.js" */

import { actionButton, readOnlyNote } from "../actions.js";
import { request } from "../api.js";
import * as ui from "../components.js";
import { menu, options } from "../controls.js";
import { h } from "../dom.js";
import { count, sentence } from "../format.js";
import * as resources from "../resources.js";
import { choose, href, withQuery } from "../router.js";
import { isStaged, placeLink, statusBadge } from "../views/policies.js";
import { prefixFilter, scopeContents } from "../views/state.js";

/** @type {Record<string, string>} */
const CHANGES = { push: "Pushed", stage: "Staged", rollback: "Activated" };

/** @param {Release} release */
function outcome({ name, digest, active, previous, pins, warnings }) {
  const replaced = previous && previous !== digest ? `, in place of ${previous}` : "";
  return [
    active
      ? `${name} now serves ${digest}${replaced}.`
      : `${name}@${digest} is stored, but does not serve yet.`,
    ...pins.map(({ place, policy }) => `${place} stays pinned to ${policy}.`),
    ...warnings.map(sentence),
  ].join(" ");
}

/**
 * The request names both versions, so that a push in the meantime cannot change what was agreed to.
 * @param {Policy} policy
 * @param {string} to
 * @param {"Roll back" | "Activate"} verb
 * @returns {Question}
 */
function activation({ name, digest, used_by, history, rollback_to }, to, verb) {
  // A digest that was also pushed would name the push, and not the file that a rollback returns to.
  const isFile = verb === "Roll back" && rollback_to?.source !== "pushed";
  const isAmbiguous = isFile && history.some((it) => it.digest === to);
  const url = withQuery(`policies/${encodeURIComponent(name)}/rollback`, {
    to: isAmbiguous ? null : to,
    from: digest,
  });
  return {
    title: verb === "Activate" ? `Activate ${name}@${to}?` : `Roll ${name} back?`,
    explain: () => [
      h(
        "p",
        "Version ",
        h("code", to),
        " will serve on every replica",
        digest && [", in place of ", h("code", digest)],
        ".",
      ),
      used_by.length > 0
        ? h(
            "div",
            "It will decide in:",
            used_by.map((place) => h("div", h("code", place))),
          )
        : h("p", "Nothing uses this policy without a pin, so no message is affected."),
    ],
    verb,
    isDangerous: true,
    // A version that is not the previous one has to compile first.
    run: async () => outcome(await request(url, { method: "POST", seconds: 120 })),
  };
}

/** @param {Policy} policy */
function version({
  digest,
  sha256,
  source,
  interface: wit,
  loaded_at,
  overrides,
  registry,
  rollback_to,
}) {
  /** @type {(it: Policy["overrides"]) => import("../dom.js").Child} */
  const other = (it) => it && [h("code", it.digest), ` (${it.source})`];
  return ui.facts([
    ["Digest", digest ? h("code", digest) : "No version serves."],
    ["SHA-256", sha256 && h("code.sha256", sha256)],
    ["Source", source],
    ["Registry", registry && h("code", registry.reference)],
    ["Interface", wit],
    ["Loaded", loaded_at && ui.time(loaded_at)],
    ["Hides", other(overrides)],
    ["Rolls back to", other(rollback_to)],
  ]);
}

/**
 * @param {Policy} policy
 * @param {Policy[]} pins
 */
function uses({ used_by }, pins) {
  if (used_by.length + pins.length === 0) return ui.empty("The configuration does not name it.");
  const pinned = pins.map((pin) =>
    h(
      "div",
      { key: pin.name },
      ui.note(["Pinned to ", h("code", pin.name.split("@")[1])]),
      pin.used_by.map(placeLink),
      ui.note(pin.error && sentence(pin.error), "bad"),
    ),
  );
  return h("div.card.stack", used_by.length > 0 && h("div", used_by.map(placeLink)), pinned);
}

/** @param {Policy} policy */
function history(policy) {
  if (policy.history.length === 0 && policy.unconfirmed && !policy.registry) {
    return ui.empty("What has been pushed cannot be known until the store answers.");
  }
  if (policy.history.length === 0 && policy.registry) {
    return ui.empty(
      "The registry keeps its versions. To roll back, point the tag at an earlier version, or publish that again.",
    );
  }
  if (policy.history.length === 0) {
    return ui.empty(
      "Nothing has been pushed. ",
      h("code", "modalgate policy push"),
      " starts a history.",
    );
  }
  const rows = policy.history.map(({ change, digest, at }, index, all) => {
    const isLatest = all.findIndex((it) => it.digest === digest) === index;
    const isServing = digest === policy.digest;
    const tryIt = href("try", null, { policy: `${policy.name}@${digest}` });
    const tools = digest &&
      isLatest && [
        h("a.button", { href: tryIt, "aria-label": `Try ${digest}` }, "Try"),
        !isServing &&
          actionButton("Activate…", () => activation(policy, digest, "Activate"), {
            label: `Activate ${digest}`,
          }),
      ];
    const cells = [
      digest ? h("code.id", digest) : "The version that was not pushed",
      [
        change === "rollback" && !digest ? "Rolled back to" : (CHANGES[change] ?? change),
        " ",
        isLatest && digest && isServing && statusBadge(policy),
        isLatest &&
          digest &&
          !isServing &&
          isStaged(policy, digest) &&
          ui.badge("neutral", "Never active"),
      ],
      ui.time(at),
      h("div.tools.small", tools),
    ];
    return { key: String(all.length - index), cells };
  });
  const columns = ["Version", ui.unbroken("Change"), "When", ui.numeric("Actions")];
  return ui.table("History", columns, rows);
}

/** @param {NonNullable<Policy["failure"]>} failure */
function failureNotice({ ongoing, count: times, at, cause }) {
  const lead = [
    `This version has failed ${count(times, "time")} on this replica, last at `,
    ui.time(at),
  ];
  return ui.notice(ongoing ? "bad" : "warning", h("p", lead, ". ", sentence(cause)));
}

/**
 * @param {string[]} scopes
 * @param {Query} query
 */
function state(scopes, query) {
  const kept = resources.scopes()?.find((it) => scopes.includes(it.scope));
  const scope = query.scope ?? kept?.scope ?? scopes[0];
  const tools = scope && [
    menu("Scope", "scope", options(scopes), scope, (scope) => choose({ scope, prefix: null })),
    kept && prefixFilter(query.prefix),
  ];
  const unused = "It runs nowhere, so it has no state.";
  return ui.section(
    "State",
    { tools },
    scope ? ui.stored(scopeContents(scope, query.prefix)) : ui.empty(unused),
  );
}

/**
 * @param {Query} query
 * @param {string} label a pin's leads to its policy
 */
export function policyPage(query, label) {
  const name = label.split("@")[0] || label;
  const parent = /** @type {[string, string]} */ (["policies", "Policies"]);
  const policies = resources.policies();
  const pins = policies?.filter((it) => it.name.startsWith(`${name}@`)) ?? [];
  const policy = policies?.find((it) => it.name === name);
  if (!policy) {
    const why = policies ? ui.empty("There is no policy of this name.") : ui.pending();
    return [
      ui.heading(name, { parent }),
      why,
      pins.length > 0 && pins.map((it) => ui.note(it.error, "bad")),
    ];
  }

  const { rollback_to: earlier, error, registry, failure, overrides_error } = policy;
  // The log is searched by the routing policy, and a try puts a policy in that one's place.
  const places = [policy, ...pins].flatMap((it) => it.used_by);
  const isOnly = (/** @type {RegExp} */ key) =>
    places.length > 0 && places.every((it) => key.test(it));
  const tools = [
    !isOnly(/(\]|\.shadow)$/) &&
      h("a.button", { href: href("messages", null, { policy: name }) }, "Its messages"),
    places.some((it) => it.endsWith("]")) &&
      h("a.button", { href: href("messages", null, { guard: name }) }, "Where it acted"),
    policy.digest &&
      !isOnly(/\]$/) &&
      h("a.button", { href: href("try", null, { policy: name }) }, "Try a message"),
    earlier &&
      actionButton("Roll back…", () => activation(policy, earlier.digest, "Roll back"), {
        kind: "risky",
      }),
  ];
  return [
    ui.heading(name, { parent, status: statusBadge(policy), tools }),
    policy.history.length > 0 && readOnlyNote("roll back or activate a version"),
    error && ui.notice("bad", sentence(error)),
    failure && failureNotice(failure),
    overrides_error &&
      ui.notice(
        "warning",
        `There is no rolling back to the version beneath the push: ${sentence(overrides_error)}`,
      ),
    registry?.error && ui.notice("warning", sentence(registry.error)),
    h(
      "div.columns",
      ui.section("Version", {}, h("div.card", version(policy))),
      ui.section("Used by", {}, uses(policy, pins)),
    ),
    ui.section("History", {}, history(policy)),
    state([...new Set([policy, ...pins].flatMap((it) => it.scopes))], query),
  ];
}
