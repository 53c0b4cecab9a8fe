// A rollout's share of traffic, what it waits for, and each step so far.

/** @import { Tone } from "../components.js" */
/** @import { Rollout, RolloutEvent } from "../types.js" */

import { shareBar } from "../charts/bars.js";
import { section, time } from "../components.js";
import { h } from "../dom.js";
import { capital, figure, sentence } from "../format.js";
import { hrefWith } from "../router.js";

/** @type {Record<string, Tone>} */
const TONES = { stopped: "bad", rolled_back: "bad", promoted: "good" };

/** @param {RolloutEvent} event */
function step({ at_ms, what, why, arm, percent, phase }) {
  const share = percent !== null && `${what === "ramped" ? "to" : "at"} ${figure(percent)}%`;
  const title = [capital(what.replace("_", " ")), arm ?? share].filter(Boolean).join(" ");
  // An event's phase is the one that it ended, which is where its evidence is.
  const isJudged = what === "ramped" || (what in TONES && !why.includes("operator"));
  const evidence = isJudged && [" ", h("a", { href: hrefWith({ phase }) }, "See that phase")];
  return h(
    `li.${TONES[what] ?? "accent"}`,
    h(
      "div.step",
      h("h3", title),
      h("div.lead", sentence(why), evidence),
      h("span.took", time(at_ms)),
    ),
  );
}

/** @param {Rollout} rollout */
export function rolloutSection({ state, percent, arm, waiting, events }) {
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
      h("p", `${who} `, h("strong", `${figure(share)}%`), " of units."),
      shareBar(share / 100, state === "promoted" ? "good" : "accent"),
      waiting && h("p.about", `It waits, since ${waiting}.`),
      events.length > 0 && h("ol.story.rollout", { "aria-label": "Steps" }, events.map(step)),
    ),
  );
}
