// Agents and groups: how they are, and what routes their messages.

/** @import { Agent, Group, Route } from "../types.js" */

import { badge, note, numeric, prose, table, unbroken } from "../components.js";
import { h } from "../dom.js";
import { duration, figure, sentence } from "../format.js";
import { experimentLink, messagesLink, policyLink, routeLink } from "../links.js";

/** @type {Record<Agent["state"], [import("../components.js").Tone, string]>} */
const STATES = {
  unreachable: ["bad", "Unreachable"],
  down: ["bad", "Down"],
  failing: ["bad", "Failing"],
  card_error: ["warning", "Card error"],
  degraded: ["warning", "Some errors"],
  healthy: ["good", "Healthy"],
  idle: ["neutral", "Idle"],
};

/** @param {Agent} agent */
export function healthOf({ state, cause, down }) {
  const [tone, name] = STATES[state];
  const why = [cause && sentence(cause), down && "Groups with failover leave it out."];
  return { tone, state: name, why: why.filter(Boolean).join(" ") };
}

/** @param {Route} route */
function routedBy({ experiment, policy, fallback, shadow, guards }) {
  return [
    experiment ? ["experiment ", experimentLink(experiment)] : policyLink(policy),
    note(!experiment && fallback && ["fallback ", policyLink(fallback)]),
    note(shadow && ["shadow ", policyLink(shadow)]),
    guards.map((it) =>
      note([!it.enforced && "monitored ", `${it.stage} guard `, policyLink(it.policy)]),
    ),
  ];
}

/** @param {Agent[]} agents */
export function agentTable(agents) {
  const rows = agents.map((agent) => {
    const { name, url, health } = agent;
    const { tone, state, why } = healthOf(agent);
    const errors = figure(health.errors);
    const cells = [
      [routeLink(name), note(url)],
      [badge(tone, state), why && h("div.prose", note(why))],
      figure(health.messages),
      health.errors > 0
        ? messagesLink(errors, { member: name, error: "true", since: "5m" })
        : errors,
      duration(health.median_ms),
      duration(health.p95_ms),
      figure(health.open),
      routedBy(agent),
    ];
    return { key: name, cells };
  });
  const figures = ["Messages", "Errors", "Median", "p95", "Open"].map(numeric);
  return table("Agents", ["Agent", "Health", ...figures, unbroken("Routed by")], rows);
}

/**
 * @param {Group[]} groups
 * @param {Agent[]} agents
 */
export function groupTable(groups, agents) {
  const member = (/** @type {string} */ name) => {
    const agent = agents.find((it) => it.name === name);
    const health = agent && healthOf(agent);
    return h("li", { key: name }, routeLink(name), " ", health && badge(health.tone, health.state));
  };
  const rows = groups.map((group) => ({
    key: group.name,
    cells: [routeLink(group.name), h("ul.members", group.agents.map(member)), routedBy(group)],
  }));
  return table("Groups", ["Group", prose("Members"), unbroken("Routed by")], rows);
}
