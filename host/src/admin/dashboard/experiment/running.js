// What is happening now, beside the report of a phase that has ended.

/** @import { Arm, Report } from "../types.js" */

import { notice } from "../components.js";
import { h } from "../dom.js";
import { count, percent } from "../format.js";
import { messagesLink } from "../links.js";

/**
 * The same bounds as an alert about traffic has.
 * @param {Arm} arm
 */
export function isFailing({ errors, requests }) {
  return errors >= 3 && errors >= requests * 0.05;
}

/**
 * Such as "old 90%, new 10%".
 * @param {{ name: string, weight: number }[]} arms
 */
export function shares(arms) {
  const total = arms.reduce((sum, it) => sum + it.weight, 0);
  return arms.map((it) => `${it.name} ${percent(it.weight / total)}`).join(", ");
}

/** @param {Report} report */
export function runningNotice({ name, running_arms, phases }) {
  if (!running_arms) return null;
  const { phase } = phases[0];
  const line = (/** @type {Arm} */ { name: arm, errors, requests }) => {
    const failed = { experiment: name, arm, phase, error: "true" };
    const text = count(errors, "error");
    const told = errors > 0 ? messagesLink(text, failed) : text;
    return h("p", `Arm ${arm} has had `, told, ` in ${count(requests, "request")}.`);
  };
  return notice(
    running_arms.some(isFailing) ? "bad" : "accent",
    h(
      "div",
      h("p", h("strong", `The running phase is ${phase}, with ${shares(running_arms)}.`)),
      running_arms.filter((it) => it.weight > 0).map(line),
    ),
  );
}
