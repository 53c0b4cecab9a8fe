// Agents, policies, shadows and recent decisions.

/** @import { Agent, Decision, Part, Policy, Shadow } from "./api.js" */

import { bytes, el, figure, note, table, time } from "./dom.js";

/** @param {string[] | null} modes */
function chips(modes) {
  return (modes ?? []).map((mode) => el("span.chip", mode));
}

/** @param {{ agents: Agent[] }} answer */
export function agents({ agents }) {
  const rows = agents.map((agent) => [
    [el("strong", agent.name), note(agent.url), note(agent.card_error, "bad")],
    chips(agent.input_modes),
    chips(agent.output_modes),
    [
      agent.experiment ? `experiment ${agent.experiment}` : el("code", agent.policy),
      note(!agent.experiment && agent.fallback && `fallback ${agent.fallback}`),
      note(agent.shadow && `shadow ${agent.shadow}`),
    ],
  ]);
  return [table(["Agent", "Accepts", "Gives", "Routed by"], rows)];
}

/** @param {{ policies: Policy[], config_error: string | null }} answer */
export function policies({ policies, config_error }) {
  const rows = policies.map((policy) => [
    [
      el("strong", policy.name),
      note(policy.compiling && "compiling a new version"),
      note(policy.error, "bad"),
    ],
    el("code", policy.digest ?? "none"),
    policy.source,
    policy.loaded_at && time(policy.loaded_at),
    policy.used_by.map((place) => note(place)),
  ]);
  return [
    note(config_error, "warning"),
    table(["Policy", "Digest", "Source", "Loaded", "Used by"], rows),
  ];
}

/** @param {{ shadows: Shadow[] }} answer */
export function shadows({ shadows }) {
  const rows = shadows.map((it) => [
    it.agent,
    el("code", it.live),
    el("code", it.shadow),
    [
      `${it.disagreed} of ${it.agreed + it.disagreed}`,
      note(it.skipped > 0 && `${it.skipped} skipped`),
    ],
    it.differences.map(({ what, messages }) => el("div", `${messages} × ${what}`)),
  ]);
  return rows.length > 0
    ? [table(["Agent", "Live", "Shadow", "Disagreed", "Live → shadow"], rows)]
    : [];
}

/** @param {Part} part */
function part({ action, transcoder, media_type, filename, size }) {
  const facts = [
    media_type,
    filename,
    size === null ? "by URL" : bytes(size),
    transcoder && `by ${transcoder}`,
  ];
  return el(
    "div.part",
    el(`span.chip.${action ?? "none"}`, action ?? "not sent"),
    facts.filter(Boolean).join(" · "),
  );
}

/** @param {{ decisions: Decision[] }} answer */
export function decisions({ decisions }) {
  const rows = decisions.map((it) => [
    [time(it.at_ms), note(it.request_id)],
    [it.agent, note(it.arm && `arm ${it.arm}`)],
    [
      el("code", it.policy),
      note(it.reason),
      note(it.fell_back, "bad"),
      note(it.shadow?.difference ? `shadow: ${it.shadow.difference}` : null),
    ],
    it.parts.map(part),
    [`${figure(it.latency_ms)} ms`, note(it.state), note(it.error?.message ?? null, "bad")],
  ]);
  return [
    rows.length > 0
      ? table(["When", "Agent", "Policy", "Parts", "Result"], rows)
      : note("No messages yet."),
  ];
}
