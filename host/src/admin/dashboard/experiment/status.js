// An experiment's state in a word, and its verdict.

/** @import { Experiment, Report } from "../types.js" */

import { badge, notice } from "../components.js";
import { h } from "../dom.js";
import { plain, sentence } from "../format.js";

/**
 * @param {Experiment} experiment
 * @param {Report | undefined} report
 */
export function statusBadge({ running, stopped }, report) {
  const rollout = report?.rollout;
  if (!running) return badge("neutral", "Ended");
  if (stopped) return badge("warning", "Stopped");
  if (!rollout) return badge("accent", "Running");
  if (rollout.state === "promoted") return badge("good", `Promoted ${rollout.arm}`);
  if (rollout.state === "rolled_back") return badge("bad", "Rolled back");
  const doing = rollout.state === "ramping" ? "Ramping" : "Measuring";
  return badge("accent", `${doing} at ${plain(rollout.percent)}%`);
}

/** @param {Report} report */
export function verdict({ winner, verdict, note, warnings }) {
  return h(
    "div.stack",
    notice(
      winner ? "good" : "neutral",
      h("div", h("p.verdict", verdict), note && h("p.note", note)),
    ),
    warnings.map((warning) => notice("warning", sentence(warning))),
  );
}
