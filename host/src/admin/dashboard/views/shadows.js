// Where shadow policies disagree with live ones.

/** @import { Shadow } from "../types.js" */

import { note, numeric, prose, section, table } from "../components.js";
import { h } from "../dom.js";
import { figure, NONE } from "../format.js";
import { policyLink, routeLink } from "../links.js";
import { href } from "../router.js";

/** @param {Shadow["differences"][number]} difference */
function difference({ what, messages, latest_request_id }) {
  const latest = h(
    "a",
    { href: href("messages", latest_request_id), title: "The latest one" },
    what,
  );
  return h("div", { key: what }, `${figure(messages)} × `, latest);
}

/** @param {Shadow[]} shadows */
export function shadowSection(shadows = []) {
  const rows = shadows.map((it) => ({
    key: `${it.agent} ${it.live} ${it.shadow}`,
    cells: [
      routeLink(it.agent),
      policyLink(it.live),
      policyLink(it.shadow),
      [
        `${figure(it.disagreed)} of ${figure(it.agreed + it.disagreed)}`,
        note(it.skipped > 0 && `${figure(it.skipped)} skipped`),
      ],
      it.differences.length > 0 ? it.differences.map(difference) : NONE,
    ],
  }));
  const columns = ["Route", "Live", "Shadow", numeric("Disagreed"), prose("Live → shadow")];
  return rows.length > 0 && section("Shadows", {}, table("Shadows", columns, rows));
}
