// Agents, probes, policies, shadows and recent decisions.

/** @import { Agent, Decision, Group, Part, Policy, Probe, Route, Shadow } from "./api.js" */

import { bytes, el, figure, note, table, time } from "./dom.js";

/** @param {string[] | null} modes */
function chips(modes) {
  return (modes ?? []).map((mode) => el("span.chip", mode));
}

/** @param {Route} route */
function routedBy({ experiment, policy, fallback, shadow, guards }) {
  return [
    experiment ? `experiment ${experiment}` : el("code", policy),
    note(!experiment && fallback && `fallback ${fallback}`),
    note(shadow && `shadow ${shadow}`),
    ...guards.map((it) => note(`${it.stage} guard ${it.policy}`)),
  ];
}

/** @param {{ agents: Agent[], groups: Group[] }} answer */
export function agents({ agents, groups }) {
  const rows = agents.map((agent) => [
    [el("strong", agent.name), note(agent.url), note(agent.card_error, "bad")],
    chips(agent.protocols),
    chips(agent.input_modes),
    chips(agent.output_modes),
    routedBy(agent),
  ]);
  const groupRows = groups.map((it) => [el("strong", it.name), chips(it.agents), routedBy(it)]);
  return [
    table(["Agent", "Speaks", "Accepts", "Gives", "Routed by"], rows),
    groups.length > 0 ? table(["Group", "Members", "Routed by"], groupRows) : null,
  ];
}

/** @param {Probe} probe */
function findings({ lapsed, report }) {
  if (lapsed) return [note("lapsed: the card has changed since", "warning")];
  const passed = report.checks.filter((check) => check.outcome === "pass");
  const others = report.checks.filter((check) => check.outcome !== "pass");
  return [
    `${passed.length} of ${report.checks.length} checks passed`,
    ...others.map(({ name, outcome, detail }) =>
      outcome === "fail"
        ? note(`${name} failed: ${detail}`, "bad")
        : note(`${name} skipped: ${detail}`),
    ),
  ];
}

/** @param {{ probes: Probe[] }} answer */
export function probes({ probes }) {
  const rows = probes.map((it) => [el("strong", it.agent), time(it.at_ms), findings(it)]);
  return rows.length > 0 ? [table(["Agent", "Probed", "Result"], rows)] : [];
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
function part({ action, transcoder, converted_to, media_type, filename, size }) {
  const facts = [
    media_type,
    filename,
    size === null ? "by URL" : bytes(size),
    transcoder && `by ${transcoder}`,
    converted_to && `as ${converted_to}`,
  ];
  return el(
    "div.part",
    el(`span.chip.${action ?? "none"}`, action ?? "not sent"),
    facts.filter(Boolean).join(" · "),
  );
}

/** @param {Decision} decision */
function consultation({ agent, member, parts, latency_ms, error }) {
  return el(
    "div.consultation",
    note(`consulted ${member ?? agent} in ${figure(latency_ms)} ms`),
    ...parts.map(part),
    note(error?.message ?? null, "bad"),
  );
}

/** @param {{ decisions: Decision[] }} answer */
export function decisions({ decisions }) {
  const rows = decisions.map((it) => [
    [time(it.at_ms), note(it.request_id)],
    [
      it.member ? `${it.agent} → ${it.member}` : it.agent,
      note(it.caller),
      note(it.arm && `arm ${it.arm}`),
    ],
    [
      el("code", it.policy),
      note(it.reason),
      note(it.fell_back, "bad"),
      note(it.shadow?.difference ? `shadow: ${it.shadow.difference}` : null),
      ...(it.guards ?? []).map(({ stage, policy, result, reason }) =>
        note(`${stage} guard ${policy}: ${result} (${reason})`),
      ),
    ],
    [...it.parts.map(part), ...(it.consultations ?? []).map(consultation)],
    [`${figure(it.latency_ms)} ms`, note(it.state), note(it.error?.message ?? null, "bad")],
  ]);
  return [
    rows.length > 0
      ? table(["When", "Agent", "Policy", "Parts", "Result"], rows)
      : note("No messages yet."),
  ];
}
