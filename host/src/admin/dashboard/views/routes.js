// Agents and groups: how they are, and what routes their messages.

/** @import { Agent, Group, Route } from "../types.js" */

import { badge, note, numeric, prose, table, unbroken } from "../components.js";
import { h } from "../dom.js";
import { duration, figure, sentence } from "../format.js";
import { experimentLink, messagesLink, policyLink, routeLink } from "../links.js";
import { overview } from "../polling.js";

/**
 * @param {Agent} agent
 * @returns {{ tone: import("../components.js").Tone, state: string, why?: string }}
 */
export function healthOf({ name, down, card_error, health }) {
  const why = new Map(Object.entries(overview()?.unreachable ?? {})).get(name);
  if (why) return { tone: "bad", state: "Unreachable", why: sentence(why) };
  if (down) return { tone: "bad", state: "Down", why: "Groups with failover leave it out." };
  if (card_error) return { tone: "warning", state: "Card error", why: sentence(card_error) };
  if (health.errors * 2 > health.messages) return { tone: "bad", state: "Failing" };
  if (health.errors > 0) return { tone: "warning", state: "Some errors" };
  return health.messages > 0 || health.open > 0
    ? { tone: "good", state: "Healthy" }
    : { tone: "neutral", state: "Idle" };
}

/** @param {Route} route */
function routedBy({ experiment, policy, fallback, shadow, guards }) {
  return [
    experiment ? ["experiment ", experimentLink(experiment)] : policyLink(policy),
    note(!experiment && fallback && ["fallback ", policyLink(fallback)]),
    note(shadow && ["shadow ", policyLink(shadow)]),
    guards.map((it) => note([`${it.stage} guard `, policyLink(it.policy)])),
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
      health.errors > 0 ? messagesLink(errors, { error: "true", since: "5m" }) : errors,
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
