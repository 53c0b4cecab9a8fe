// One scope of state, which may outlast the policy that kept it.

/** @import { Query } from "../router.js" */

import { heading, section } from "../components.js";
import { policyLink } from "../links.js";
import { prefixFilter, scopeContents } from "../views/state.js";

/**
 * @param {Query} query
 * @param {string} scope
 */
export function statePage(query, scope) {
  const about = [
    "The state of ",
    policyLink(scope.slice(scope.lastIndexOf("/") + 1)),
    " in one place.",
  ];
  return [
    heading(scope, { parent: ["policies", "Policies"], about }),
    section("Contents", { tools: prefixFilter(query.prefix) }, scopeContents(scope, query.prefix)),
  ];
}
