// One agent or group: its health, what it speaks and accepts, and what routes its messages.

/** @import { Query } from "../router.js" */
/** @import { Agent, Route } from "../types.js" */

import * as ui from "../components.js";
import { h } from "../dom.js";
import { count, duration, figure } from "../format.js";
import { experimentLink, policyLink, routeLink } from "../links.js";
import * as resources from "../resources.js";
import { href } from "../router.js";
import { probeSection } from "../views/probes.js";
import { agentTable, healthOf } from "../views/routes.js";
import { shadowSection } from "../views/shadows.js";

/** @param {Agent} agent */
function describe({ url, protocols, input_modes, output_modes, card_fetched_at, health }) {
  const lastMinute = [
    count(health.messages, "message"),
    count(health.errors, "error"),
    health.median_ms !== null && `median ${duration(health.median_ms)}`,
    health.p95_ms !== null && `p95 ${duration(health.p95_ms)}`,
    `${figure(health.open)} open`,
  ];
  return ui.facts([
    ["URL", h("code", url)],
    ["Last minute", ui.joined(lastMinute)],
    ["Speaks", ui.chips(protocols)],
    ["Accepts", ui.chips(input_modes)],
    ["Gives", ui.chips(output_modes)],
    ["Card fetched", card_fetched_at ? ui.time(card_fetched_at) : "Never"],
  ]);
}

/**
 * @param {Route} route
 * @param {string[]} groups those that it is a member of
 */
function routing({ experiment, policy, fallback, shadow, guards }, groups) {
  const guardLines = guards.map((it) =>
    h("div", policyLink(it.policy), ` on ${it.stage}`, !it.enforced && ", only monitored"),
  );
  return ui.facts([
    [
      "Experiment",
      experiment && [experimentLink(experiment), ui.note("Its arms route the messages.")],
    ],
    ["Policy", policyLink(policy)],
    ["Fallback", fallback && policyLink(fallback)],
    ["Shadow", shadow && policyLink(shadow)],
    ["Guards", guards.length > 0 ? guardLines : "None"],
    ["Member of", groups.length > 0 && ui.joined(groups.map(routeLink), ", ")],
  ]);
}

/**
 * @param {Query} _
 * @param {string} name
 */
export function agentPage(_, name) {
  const parent = /** @type {[string, string]} */ (["", "Overview"]);
  const routes = resources.routes();
  const agent = routes?.agents.find((it) => it.name === name);
  const group = routes?.groups.find((it) => it.name === name);
  const route = agent ?? group;
  if (!routes || !route) {
    const why = routes ? ui.empty("There is no agent or group of this name.") : ui.pending();
    return [ui.heading(name, { parent }), why];
  }

  const health = agent && healthOf(agent);
  const status = health ? ui.badge(health.tone, health.state) : ui.badge("neutral", "Group");
  const tools = [
    h(
      "a.button",
      { href: href("messages", null, { [agent ? "member" : "agent"]: name }) },
      "Its messages",
    ),
    h("a.button", { href: href("try", null, { route: name }) }, "Try a message"),
  ];
  const within = routes.groups.filter((it) => it.agents.includes(name)).map((it) => it.name);
  const members = routes.agents.filter((it) => group?.agents.includes(it.name));
  const card = h(
    "pre.scroll",
    { role: "group", "aria-label": "Card" },
    JSON.stringify(agent?.card, null, 2),
  );
  return [
    ui.heading(name, { parent, status, tools, about: health?.why }),
    h(
      "div.columns",
      agent && ui.section("Agent", {}, h("div.card", describe(agent))),
      ui.section("Routing", {}, h("div.card", routing(route, within))),
    ),
    group &&
      ui.section(
        "Members",
        { about: "Their messages in the last minute, up to 256 each." },
        agentTable(members),
      ),
    ui.stored(shadowSection(resources.shadows()?.filter((it) => it.agent === name))),
    ui.stored(probeSection(resources.probes()?.filter((it) => it.agent === name))),
    agent?.card && h("details", h("summary", "Its card, as it gave it"), card),
  ];
}
