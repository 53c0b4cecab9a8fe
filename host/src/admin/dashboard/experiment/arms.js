// What each arm was given and did, and the requests that no measure counts.

/** @import { Report } from "../types.js" */

import { keyed } from "../charts/frame.js";
import { badge, facts, joined, note, numeric, table, unbroken } from "../components.js";
import { h } from "../dom.js";
import { bytes, count, duration, figure, NONE, percent, tally } from "../format.js";
import { messagesLink, policyLink } from "../links.js";
import { colours } from "./differences.js";

/** @param {Report} report */
export function armTable(report) {
  const colourOf = colours(report);
  const weights = report.arms.reduce((sum, arm) => sum + arm.weight, 0);
  const hasEnded = !report.phases.some((it) => it.current && it.phase === report.phase);
  const rows = report.arms.map((arm) => {
    const { name, latency, errors, stopped } = arm;
    const filters = { experiment: report.name, arm: name, phase: report.phase };
    const cells = [
      [
        keyed(colourOf(name), name),
        stopped && h("div", badge("bad", hasEnded ? "Was stopped" : "Stopped")),
      ],
      percent(arm.weight / weights),
      figure(arm.units),
      [messagesLink(figure(arm.requests), filters), note(tally(arm.states))],
      [
        errors > 0 ? messagesLink(figure(errors), { ...filters, error: "true" }) : "0",
        note(arm.abandoned > 0 && `${figure(arm.abandoned)} abandoned`),
      ],
      arm.fallbacks > 0
        ? messagesLink(figure(arm.fallbacks), { ...filters, fallback: "true" })
        : "0",
      latency
        ? [
            `${duration(latency.p50_ms)} / ${duration(latency.p95_ms)}`,
            note(`${Math.round(latency.transcoding_share * 100)}% transcoding`),
          ]
        : NONE,
      bytes(arm.bytes.forwarded),
      [
        arm.policy.split(/,\s*/).map((label) => h("div", policyLink(label))),
        note(arm.members && `members: ${arm.members.join(", ")}`),
      ],
      Object.entries(arm.profile).map(([modality, actions]) =>
        note(`${modality}: ${tally(actions)}`),
      ),
    ];
    return { key: name, cells };
  });
  const figures = ["Share", "Units", "Requests", "Errors", "Fallbacks", "Median / p95", "Sent"];
  return table("Arms", ["Arm", ...figures.map(numeric), "Policy", unbroken("Parts")], rows);
}

/** @param {Report} report */
export function unmeasured({ diverted, carried_over, unrecorded }) {
  /** @type {(number: number, why: string) => import("../dom.js").Child} */
  const line = (number, why) => joined([count(number, "request"), h("span.note", why)], " ");
  return facts([
    ["Diverted", line(diverted, "that a stop sent to the control")],
    ["Carried over", line(carried_over, "in conversations that began before this phase")],
    ["Not recorded", line(unrecorded, "while the store was down")],
  ]);
}
