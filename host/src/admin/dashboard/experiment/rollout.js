// A rollout's share of traffic, its planned steps, what it waits for, and what has happened.

/** @import { Tone } from "../components.js" */
/** @import { Report, Rollout, RolloutEvent } from "../types.js" */

import { shareBar } from "../charts/bars.js";
import { section, time } from "../components.js";
import { h } from "../dom.js";
import { capital, plain, sentence } from "../format.js";
import { hrefWith } from "../router.js";
import { stopNote } from "./status.js";

/** @type {Record<string, Tone>} */
const TONES = { stopped: "bad", rolled_back: "bad", promoted: "good" };

/** @param {string} why an event's */
function isByHand(why) {
  return why.startsWith("an operator ");
}

/** @param {RolloutEvent} event */
function event({ at_ms, what, why, arm, percent, phase }) {
  const share = percent !== null && `${what === "ramped" ? "to" : "at"} ${plain(percent)}%`;
  const title = [capital(what.replace("_", " ")), arm ?? share].filter(Boolean).join(" ");
  // An event's phase is the one that it ended, which is where its evidence is.
  const isJudged = what === "ramped" || (what in TONES && !isByHand(why));
  const evidence = isJudged && [" ", h("a", { href: hrefWith({ phase }) }, "See that phase")];
  return h(
    `li.${TONES[what] ?? "accent"}`,
    h(
      "div.step",
      h("h3", title),
      h("div.lead", sentence(why), evidence),
      h("span.took", time(at_ms)),
    ),
    what === "stopped" && stopNote(why),
  );
}

/**
 * After a rollback or a promotion by hand no step is marked, and the events say how far it got.
 * @param {Rollout} rollout
 * @param {RolloutEvent[]} events
 */
function plannedSteps({ state, percent, steps }, events) {
  const isComplete = state === "promoted" && !isByHand(events.at(-1)?.why ?? "");
  const isUnderWay = state === "ramping" || state === "measuring";
  const item = (/** @type {number} */ step) => {
    const isNow = isUnderWay && step === percent;
    const isPast = isComplete || (isUnderWay && step < percent);
    return h(
      isPast ? "li.past" : "li",
      { "aria-current": isNow ? "step" : null },
      h("strong", `${plain(step)}%`),
      (isNow || isPast) && [" ", h("span.note", isNow ? "now" : "passed")],
    );
  };
  return steps.length > 0 && h("ol.planned", { "aria-label": "Planned steps" }, steps.map(item));
}

/**
 * With no rollout, it is only what has happened.
 * @param {Report} report
 */
export function rolloutSection({ rollout, events }) {
  const history =
    events.length > 0 && h("ol.story.rollout", { "aria-label": "Events" }, events.map(event));
  if (!rollout) return history && section("History", {}, h("div.card", history));
  const { state, percent, arm, waiting } = rollout;
  const who =
    state === "promoted"
      ? `Arm ${arm} is promoted, and gets`
      : "The arms other than the control get";
  const share = state === "promoted" ? 100 : percent;
  return section(
    "Rollout",
    {},
    h(
      "div.card.stack",
      h("p", `${who} `, h("strong", `${plain(share)}%`), " of units."),
      shareBar(share / 100, "accent"),
      plannedSteps(rollout, events),
      waiting && h("p.about", `It waits, since ${waiting}.`),
      history,
    ),
  );
}
