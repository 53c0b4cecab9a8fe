// One experiment: its verdict, its arms and its plots.

/** @import { Arm, Experiment } from "./api.js" */

import { bytes, el, figure, note, table, time } from "./dom.js";
import { intervals, tradeOff } from "./plots.js";

const LATENCY = "modalgate.latency_ms";

/** @param {number} index the control, at 0, is grey */
function colour(index) {
  return `arm-${index === 0 ? 0 : ((index - 1) % 4) + 1}`;
}

/** @param {Record<string, number>} counts */
function listed(counts) {
  return Object.entries(counts)
    .map(([what, count]) => `${count} ${what}`)
    .join(", ");
}

/** @param {Experiment} report */
function arms(report) {
  const others = Object.keys(report.arms[0].metrics).filter(
    (name) => name !== report.metric && !name.startsWith("modalgate."),
  );
  const metrics = [report.metric, ...others];
  /** @type {(arm: Arm, index: number) => (import("./dom.js").Child | import("./dom.js").Child[])[]} */
  const row = (arm, index) => [
    [
      el(`strong.key.${colour(index)}`, arm.name),
      note(arm.policy),
      note(arm.stopped && "stopped", "bad"),
    ],
    [figure(arm.units), note(`weight ${arm.weight}`)],
    ...metrics.map((name) => {
      const { mean, n } = arm.metrics[name];
      return [mean === null ? "–" : figure(mean), note(`n = ${figure(n)}`)];
    }),
    arm.latency && [
      `${figure(arm.latency.p50_ms)} / ${figure(arm.latency.p95_ms)} ms`,
      note(`${Math.round(arm.latency.transcoding_share * 100)}% transcoding`),
    ],
    [
      figure(arm.errors),
      note(arm.abandoned > 0 && `${arm.abandoned} abandoned`),
      note(listed(arm.states)),
    ],
    bytes(arm.bytes.forwarded),
    Object.entries(arm.profile).map(([modality, actions]) =>
      el("div", `${modality}: ${listed(actions)}`),
    ),
  ];
  return table(
    ["Arm", "Units", ...metrics, "Latency p50 / p95", "Errors", "Sent", "Parts"],
    report.arms.map(row),
  );
}

/** @param {Experiment} report */
function plots({ arms, metric, comparisons, lower_is_better }) {
  /** @param {string} name */
  const series = (name) =>
    comparisons
      .filter((it) => it.metric === name)
      .map((it) => ({
        colour: colour(arms.findIndex((arm) => arm.name === it.arm)),
        points: it.timeline,
      }));
  const placed = arms.flatMap(({ name, latency, metrics }, index) => {
    const { mean } = metrics[metric];
    return latency && mean !== null ? [{ colour: colour(index), name, mean, ...latency }] : [];
  });
  const versus = `minus ${arms[0].name}`;
  return el(
    "div.plots",
    intervals(
      `${metric}, ${versus} (${lower_is_better ? "lower" : "higher"} is better)`,
      series(metric),
    ),
    metric === LATENCY ? null : intervals(`Mean latency in ms, ${versus}`, series(LATENCY)),
    tradeOff(`${metric} against latency`, placed),
  );
}

/**
 * @param {Experiment} report
 * @param {(phase: string | null) => void} choose is given null for the newest phase
 */
export function experiment(report, choose) {
  const phases = document.createElement("select");
  phases.ariaLabel = "Phase";
  for (const { phase, current, started_at_ms, arms } of report.phases) {
    const facts = [
      phase,
      arms.map((arm) => arm.weight).join(":"),
      started_at_ms && `from ${time(started_at_ms)}`,
    ];
    phases.add(
      new Option(
        `${current ? "Current phase" : "Ended phase"} ${facts.filter(Boolean).join(" · ")}`,
        phase,
        false,
        phase === report.phase,
      ),
    );
  }
  phases.addEventListener("change", () => {
    phases.blur();
    choose(phases.selectedIndex === 0 && !report.note ? null : phases.value);
  });
  return el(
    "article",
    el("div.title", el("h3", report.name), note(`on ${report.agents.join(", ")}`), phases),
    el(report.winner ? "p.verdict.decided" : "p.verdict", report.verdict),
    note(report.note),
    ...report.warnings.map((warning) => note(warning, "warning")),
    arms(report),
    plots(report),
  );
}
