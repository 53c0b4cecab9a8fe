// The overview, and the page of an agent or a group.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { startAgent } from "./support/agent.js";
import { button, go, lacks, link, open, region, row, shows } from "./support/browser.js";
import { badGateway, startFront } from "./support/front.js";
import { cleanUp } from "./support/processes.js";
import { modalgate, startProxy, TABLE, TEXT } from "./support/proxy.js";

let agent, spare, proxy;

before(async () => {
  [agent, spare] = await Promise.all([startAgent("text/csv"), startAgent()]);
  proxy = await startProxy(`
    agents.desk = { url = "${agent.url}", shadow = "text-bottleneck" }
    agents.spare = { url = "${spare.url}" }
    groups.support = { agents = ["desk", "spare"] }`);
});
after(cleanUp);

test("a proxy with no traffic says so on each page", async (t) => {
  const page = await open(t, proxy);
  await shows(page.locator("main"), "Nothing needs attention.", "No messages yet.");
  await shows(row(region(page, "Agents"), "desk"), "Idle");
  for (const [path, text] of [
    ["messages", "No messages yet."],
    ["experiments", "No experiments."],
    ["policies", "No policy keeps any state."],
    ["messages/none", "The log has no message with this request id."],
    ["experiments/none", 'There is no experiment named "none".'],
    ["policies/none", "There is no policy of this name."],
    ["agents/%E0", "There is no agent or group of this name."],
    ["constructor", "The dashboard has no page at this address."],
  ]) {
    await go(page, path);
    await shows(page.locator("main"), text);
  }
});

test("traffic, errors, health, shadows and probes show as they come", async (t) => {
  const page = await open(t, proxy);
  await shows(page.getByRole("figure", { name: "Calls" }), "Calls 0 ");
  await proxy.sendUnits("desk", 7, () => ({ parts: [TEXT, TABLE] }));
  await proxy.send("spare", [{ raw: "AAAA", mediaType: "application/pdf" }]);

  await shows(page.getByRole("figure", { name: "Calls" }), "Calls 8 including 8 messages");
  await shows(page.getByRole("figure", { name: "Errors" }), "Errors 1 12.5% of calls");
  await shows(page.getByRole("figure", { name: "Latency" }), /Latency [\d.]+ m?s median/);
  await shows(row(region(page, "Agents"), "desk"), agent.url, "Healthy 7 0", "capability-only@");
  await shows(region(page, "Groups"), "support desk Healthy spare Idle");
  await shows(region(page, "Latest messages"), "PART_UNREADABLE", "native orders.csv");
  await shows(region(page, "Shadows"), "text-bottleneck@", "file: native → transcode");
  await page.getByText("Figures for each minute").click();
  const calls = page.getByRole("table", { name: "Traffic by minute" }).locator("td:nth-child(2)");
  const sum = (await calls.allInnerTexts()).reduce((sum, it) => sum + Number(it), 0);
  assert.equal(sum, 8);

  await modalgate(["probe", agent.url, "--settle=50ms", "--save=desk", "--admin", proxy.admin]);
  await shows(region(page, "Probes"), /desk .* \d+ of \d+ checks passed/);
});

test("an agent's page has what it speaks and accepts, and a group's has its members", async (t) => {
  const page = await open(t, proxy);
  await link(region(page, "Agents"), "desk").click();
  await shows(region(page, "Agent"), "Speaks 1.0", "text/plain text/csv", "Gives application/json");
  await shows(region(page, "Routing"), "Policy capability-only@", "Shadow text-bottleneck@");
  await page.getByText("Its card").click();
  await shows(page.getByRole("group", { name: "Card" }), '"name": "echo-v1"');
  await link(page, "support").click();
  await shows(region(page, "Members"), agent.url, spare.url);
});

test("a paused page stands still, and catches up when it goes live", async (t) => {
  const [paused, live] = [await open(t, proxy, "messages"), await open(t, proxy, "messages")];
  await shows(paused.locator("main"), "newest first");
  await button(paused, "Pause").click();
  await shows(paused.getByRole("banner"), "Paused");
  // Two updates of the live page are longer than one of the paused page would have been.
  const ids = [];
  while (ids.length < 3) {
    ids.push((await proxy.send("desk")).id);
    await shows(live.locator("main"), ids.at(-1));
  }
  await lacks(paused.locator("main"), ids[1]);
  await button(paused, "Go live").click();
  await shows(paused.locator("main"), ...ids);
});

test("an agent that stops is a warning on every page, with no traffic to show it", async (t) => {
  const page = await open(t, proxy);
  await shows(region(page, "Groups"), "spare Idle");
  await spare.stop();
  await shows(region(page, "Needs attention"), "Error Agent spare is unreachable");
  await shows(region(page, "Groups"), "spare Unreachable");
  await page.getByRole("navigation").getByRole("img", { name: "1 alert" }).waitFor();

  await link(page, "See the agent").click();
  await shows(page.locator(".title"), "spare Unreachable");
  for (const path of ["messages", "experiments", "policies", "try"]) {
    await go(page, path);
    await shows(page.locator("main"), "Agent spare is unreachable");
  }
});

test("a frozen agent, and one behind a 502 page, show with their causes", async (t) => {
  const [frozen, front] = [await startAgent(), await startFront(agent.url)];
  front.intercept = (_, response) => badGateway(response);
  const own = await startProxy(`
    agents.frozen.url = "${frozen.url}"
    agents.hidden = { url = "${front.admin}/", card_url = "${front.admin}/card" }`);
  await own.send("frozen");
  frozen.child.kill("SIGSTOP");
  const calls = own.sendUnits("frozen", 8);
  const page = await open(t, own);
  await shows(row(region(page, "Agents"), "frozen"), "Down The agent timed out after 5s");
  await shows(
    row(region(page, "Agents"), "hidden"),
    "Down The agent answered HTTP 502 Bad Gateway",
  );
  await lacks(page.locator("main"), "card_url");
  frozen.child.kill("SIGCONT");
  await calls;
  // As it thaws, the agent may close the one connection that was idle before, and so lose its call.
  await shows(row(region(page, "Agents"), "frozen"), /Healthy|has failed on 1 of its last/);
});

test("push notifications and monitored guards have their place", async (t) => {
  const own = await startProxy(`
    agents.desk = { url = "${agent.url}", guards = [{ policy = "redact", enforce = false }] }`);
  const front = await startFront(own.admin);
  const notifications = { waiting_bytes: 2000, routes: { desk: { delivered: 7, expired: 1 } } };
  const overview = JSON.stringify({ ...(await own.api("overview")), notifications });
  front.intercept = (url, response) => url.endsWith("/overview") && response.end(overview);
  const page = await open(t, front);
  await shows(region(page, "Push notifications"), "2 kB wait in the store", "desk 7 0 0 1 0 0");
  await shows(region(page, "Agents"), "monitored forward guard redact@");
});

test("a broken policy and a bad configuration need attention", async (t) => {
  const page = await open(t, proxy);
  proxy.write("policies/broken.wasm", "oops");
  await link(page, "See the policy").click();
  await shows(page.locator("main"), "broken Not loaded", "not a WebAssembly file");
  await go(page, "");
  proxy.configure("nonsense = 1");
  await shows(region(page, "Needs attention"), "The configuration on disk is not in force");
});
