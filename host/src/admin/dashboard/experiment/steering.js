// Stops, resumes and promotes an experiment, and exports its units.

/** @import { ApiError } from "../api.js" */
/** @import { Experiment, Report, Steered } from "../types.js" */

import { actionButton, announce } from "../actions.js";
import { download, request } from "../api.js";
import { notice } from "../components.js";
import { button, menu, options } from "../controls.js";
import { h } from "../dom.js";
import { bytes, sentence } from "../format.js";
import { experimentPath } from "../resources.js";
import { withQuery } from "../router.js";
import { update } from "../updates.js";
import { harms } from "./differences.js";
import { shares } from "./running.js";

/** @typedef {import("../actions.js").Question} Question */

/**
 * @param {string} name
 * @param {string} action
 * @returns {Promise<Steered>}
 */
function steer(name, action) {
  return request(`${experimentPath(name)}/${action}`, { method: "POST" });
}

/**
 * @param {Report} report
 * @returns {Question}
 */
function stop({ name, arms }) {
  return {
    title: `Stop ${name}?`,
    explain: () =>
      h(
        "p",
        `Everyone goes to the control, ${arms[0].name}, on every replica, until you resume it.`,
      ),
    verb: "Stop",
    isDangerous: true,
    run: async () =>
      `Stopped ${name}. Everyone now goes to ${(await steer(name, "stop")).control}.`,
  };
}

/**
 * @param {Report} report
 * @returns {Question}
 */
function resume({ name, rollout }) {
  const more = rollout
    ? " Any promotion ends, and a rollout starts its steps again on fresh data."
    : "";
  return {
    title: `Resume ${name}?`,
    explain: () => h("p", `This lifts every stop, the guardrail's too.${more}`),
    verb: "Resume",
    run: async () =>
      `Resumed ${name}. Its traffic now goes to ${shares((await steer(name, "resume")).arms)}.`,
  };
}

/**
 * @param {Report} report of the running phase, or of the last one that compares
 * @returns {Question}
 */
function promote(report) {
  const { name, arms, phases, winner, verdict, rollout } = report;
  const configured = phases[0].arms.map((it) => it.name);
  const open = arms.slice(1).find((it) => it.weight > 0 && !it.stopped);
  let arm = [winner, open?.name].find((it) => it && configured.includes(it)) ?? configured[0];
  const choose = (/** @type {string} */ chosen) => {
    arm = chosen;
    update();
  };
  return {
    title: `Promote an arm of ${name}?`,
    explain: () => [
      menu("Arm", "promoted", options(configured), arm, choose),
      h(
        "p",
        `Arm ${arm} gets all traffic, on every replica, until you stop or resume the experiment.`,
      ),
      arm !== winner &&
        notice("warning", h("div", h("p", `Arm ${arm} has not won.`), h("p.note", verdict))),
      harms(report, arm).map((it) => notice("warning", it)),
      rollout?.waiting && notice("warning", `The rollout waits, since ${rollout.waiting}.`),
    ],
    verb: "Promote",
    run: async () => {
      const promoted = arm;
      await steer(name, withQuery("promote", { arm: promoted }));
      return `Promoted ${promoted}. It now gets all the traffic of ${name}.`;
    },
  };
}

/**
 * @param {Experiment} experiment
 * @param {Report} report the default one, since an action is never about an ended phase
 */
export function steeringButtons({ running, stopped }, report) {
  const state = report.rollout?.state;
  const arms = report.running_arms ?? report.arms;
  const isHeld = state === "promoted" || state === "rolled_back" || arms.some((it) => it.stopped);
  return (
    running && [
      !stopped && actionButton("Promote…", () => promote(report)),
      (stopped || isHeld) && actionButton("Resume…", () => resume(report)),
      !stopped && actionButton("Stop…", () => stop(report), { kind: "risky" }),
    ]
  );
}

/** The files that are on their way. */
const exporting = new Set();

/**
 * A link could not send the token, so the file is fetched and then handed over.
 * @param {string} url
 * @param {string} filename
 */
async function save(url, filename) {
  exporting.add(url);
  announce("neutral", `Exporting ${filename}…`);
  try {
    const file = await download(url);
    const link = document.createElement("a");
    Object.assign(link, { href: URL.createObjectURL(file), download: filename }).click();
    // The browser reads the file some time after the click.
    setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
    announce("good", `Exported ${filename}, ${bytes(file.size)}.`);
  } catch (error) {
    announce("bad", `Nothing was exported. ${sentence(/** @type {ApiError} */ (error).message)}`);
  }
  exporting.delete(url);
}

/**
 * @param {string} name
 * @param {string} phase
 */
export function exportButtons(name, phase) {
  const title = "A row for each unit in this phase";
  return ["csv", "jsonl"].map((format) => {
    const url = withQuery(`${experimentPath(name)}/export`, { format, phase });
    const filename = `${name}-${phase}.${format}`;
    const more = { isOff: exporting.has(url), props: { title } };
    return button(`Export ${format.toUpperCase()}`, () => save(url, filename), more);
  });
}
