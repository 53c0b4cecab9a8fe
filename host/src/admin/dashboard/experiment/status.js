// An experiment's state in a word, and its verdict.

/** @import { Experiment, Report } from "../types.js" */

import { badge, notice } from "../components.js";
import { h } from "../dom.js";
import { plain, sentence } from "../format.js";
import { isFailing, runningNotice } from "./running.js";

/**
 * @param {Experiment} experiment
 * @param {Report | undefined} report
 */
export function statusBadge({ running, stopped }, report) {
  const rollout = report?.rollout;
  if (!running) return badge("neutral", "Ended");
  if (stopped) return badge("warning", "Stopped");
  if (!rollout) return badge("accent", "Running");
  if (rollout.state === "promoted") {
    const fails = report.running_arms?.some(isFailing);
    return badge(fails ? "bad" : "good", `Promoted ${rollout.arm}${fails ? ", with errors" : ""}`);
  }
  if (rollout.state === "rolled_back") return badge("bad", "Rolled back");
  const doing = rollout.state === "ramping" ? "Ramping" : "Measuring";
  return badge("accent", `${doing} at ${plain(rollout.percent)}%`);
}

/** @param {Report} report */
export function verdict(report) {
  const { phase, winner, verdict, running_arms, warnings } = report;
  const note =
    running_arms && `This verdict and the figures below are of the ended phase ${phase}.`;
  return h(
    "div.stack",
    runningNotice(report),
    notice(
      winner && !running_arms ? "good" : "neutral",
      h("div", h("p.verdict", verdict), note && h("p.note", note)),
    ),
    warnings.map((it) => notice("warning", h("div", h("p", sentence(it)), stopNote(it)))),
  );
}

/** @param {string} reason */
export function stopNote(reason) {
  const why =
    "That interval is as it was at the stop: it had fewer units than the table's, it counts harm as positive, and it is widened for each metric that can stop an arm.";
  return /it is worse than the control .* interval /.test(reason) && h("p.note", why);
}
