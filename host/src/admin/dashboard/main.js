// Keeps each section of the page current, and asks for the admin token when the API wants one.

/** @import { Child } from "./dom.js" */

import { el, note } from "./dom.js";
import { experiment } from "./experiment.js";
import * as status from "./status.js";

const PAUSE_MS = 2000;

/** A section rests this many times as long as its last answer took, to spare a large store. */
const REST = 5;

const signIn = /** @type {HTMLFormElement} */ (document.getElementById("sign-in"));
const token = /** @type {HTMLInputElement} */ (document.getElementById("token"));
const live = /** @type {HTMLInputElement} */ (document.getElementById("live"));

/** @type {Map<string, string | null>} The phase that is shown, by experiment. */
const phases = new Map();

/** @param {string} path */
async function api(path) {
  const saved = sessionStorage.getItem("token");
  const response = await fetch(`api/v1/${path}`, {
    headers: saved ? { authorization: `Bearer ${saved}` } : {},
  });
  signIn.hidden = response.status !== 401;
  if (response.status === 401)
    throw new Error(saved ? "That is not the admin token." : "Enter the admin token.");
  const answer = await response.json();
  if (!response.ok) throw new Error(answer.error);
  return answer;
}

/** @returns {Promise<Child[]>} */
async function experiments() {
  /** @type {{ experiments: { name: string, running: boolean }[] }} */
  const { experiments } = await api("experiments");
  const articles = [];
  for (const { name } of experiments.sort((a, b) => Number(b.running) - Number(a.running))) {
    const phase = phases.get(name);
    const report = await api(`experiments/${name}${phase ? `?phase=${phase}` : ""}`);
    articles.push(
      experiment(report, (chosen) => {
        phases.set(name, chosen);
        show("Experiments");
      }),
    );
  }
  return articles.length > 0
    ? articles
    : [note("None. Add an [experiments.NAME] table to the configuration.")];
}

/** @type {Record<string, () => Promise<Child[]>>} */
const SECTIONS = {
  Experiments: experiments,
  Shadows: () => api("shadows").then(status.shadows),
  Agents: () => api("agents").then(status.agents),
  Probes: () => api("probes").then(status.probes),
  Policies: () => api("policies").then(status.policies),
  Decisions: () => api("decisions?limit=25").then(status.decisions),
};

/** @param {string} title */
async function show(title) {
  const section = /** @type {HTMLElement} */ (document.getElementById(title.toLowerCase()));
  const content = await SECTIONS[title]().catch((/** @type {Error} */ error) => [
    note(error.message, "warning"),
  ]);
  const fresh = el("div", content.length > 0 ? el("h2", title) : null, ...content);
  // Redrawing would close an open menu, or drop text that is being selected.
  const selection = getSelection();
  const inUse =
    section.contains(document.activeElement) ||
    (!selection?.isCollapsed && section.contains(selection?.anchorNode ?? null));
  if (!inUse && !fresh.isEqualNode(section.firstChild)) section.replaceChildren(fresh);
}

/** @param {string} title */
async function keepCurrent(title) {
  for (let first = true; ; first = false) {
    const started = performance.now();
    if (first || (live.checked && !document.hidden)) await show(title);
    await new Promise((resolve) =>
      setTimeout(resolve, Math.max(PAUSE_MS, (performance.now() - started) * REST)),
    );
  }
}

signIn.addEventListener("submit", (event) => {
  event.preventDefault();
  sessionStorage.setItem("token", token.value.trim());
  Object.keys(SECTIONS).forEach(show);
});
Object.keys(SECTIONS).forEach(keepCurrent);
