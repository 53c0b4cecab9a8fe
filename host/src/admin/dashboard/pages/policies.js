// Every policy and pin, and every scope that holds state.

/** @import { Policy, Scope } from "../types.js" */

import * as ui from "../components.js";
import { h } from "../dom.js";
import { bytes, figure, NONE, sentence } from "../format.js";
import { policyLink, scopeLink } from "../links.js";
import * as resources from "../resources.js";
import { isStaged, placeLink, statusBadge, versionsOf } from "../views/policies.js";

/** A policy's own page has them all. */
const MOST_PLACES = 3;

/** @param {Policy[]} policies */
function policyTable(policies) {
  const rank = (/** @type {Policy} */ it) =>
    it.error || it.failure ? 0 : it.used_by.length > 0 ? 1 : 2;
  const rows = [...policies]
    .sort((a, b) => rank(a) - rank(b))
    .map((policy) => {
      const { name, digest, source, loaded_at, used_by } = policy;
      const problem = policy.error ?? policy.registry?.error ?? policy.failure?.cause;
      const staged = versionsOf(policy).filter((it) => isStaged(policy, it)).length;
      const more = used_by.length - MOST_PLACES;
      const cells = [
        [policyLink(name), ui.note(name.includes("@") && "pinned")],
        [statusBadge(policy), problem && h("div.prose", ui.note(sentence(problem), "bad"))],
        [digest ? h("code.id", digest) : NONE, ui.note(staged > 0 && `${staged} staged`)],
        source ?? NONE,
        loaded_at ? ui.time(loaded_at) : NONE,
        used_by.length > 0
          ? [
              used_by.slice(0, MOST_PLACES).map(placeLink),
              ui.note(more > 0 && `and ${figure(more)} more`),
            ]
          : NONE,
      ];
      return { key: name, cells };
    });
  const columns = ["Policy", "Status", "Version", "Source", "Loaded", ui.prose("Used by")];
  return ui.table("Policies", columns, rows);
}

/** @param {Scope[]} scopes */
function scopeTable(scopes) {
  if (scopes.length === 0) return ui.empty("No policy keeps any state.");
  const rows = scopes.map((it) => ({
    key: it.scope,
    cells: [
      scopeLink(it.scope),
      figure(it.keys),
      figure(it.outcomes),
      bytes(it.bytes),
      figure(it.refusals),
    ],
  }));
  return ui.table(
    "State",
    ["Scope", ...["Keys", "Outcomes", "Size", "Not kept"].map(ui.numeric)],
    rows,
  );
}

export function policiesPage() {
  const [policies, scopes] = [resources.policies(), resources.scopes()];
  return [
    ui.heading("Policies"),
    policies ? policyTable(policies) : ui.pending(),
    ui.section(
      "State",
      { about: "What policies remember and have learned, in each place where they run." },
      scopes ? ui.stored(scopeTable(scopes)) : ui.pending(),
    ),
  ];
}
