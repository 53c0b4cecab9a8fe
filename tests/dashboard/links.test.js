// Links lead somewhere, whatever things are named, and Back returns to where one was.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { startAgent } from "./support/agent.js";
import { becomes, go, isFocused, link, open, region, shows } from "./support/browser.js";
import { cleanUp } from "./support/processes.js";
import { bundled, digest, startProxy, TEXT } from "./support/proxy.js";

const POLICY = bundled("capability-only");
const ODD_ID = "a b/c?d#e%f+g,h&i";

let proxy, odd;
const scrolled = (page) => page.evaluate(() => scrollY);

before(async () => {
  const { url } = await startAgent();
  const config = `
    agents."v1.2" = { url = "${url}", policy = "My.Triage@${digest(POLICY)}" }
    groups."All.policy".agents = ["v1.2"]
    [agents."EU.arms-desk"]
    url = "${url}"
    policy = "My.Triage"
    shadow = "text-bottleneck"
    guards = [{ policy = "redact", on = ["request"] }]
    [experiments."Q3.arms"]
    agents = ["All.policy"]
    rollout = { steps = [0.5, 50] }
    arms = [{ name = "A.policy", policy = "My.Triage" }, { name = "small.arms" }]`;
  proxy = await startProxy(config, { files: { "policies/My.Triage.wasm": POLICY } });
  await proxy.sendUnits("EU.arms-desk", 60);
  odd = await proxy.send("All.policy", [TEXT], { contextId: ODD_ID });
});
after(cleanUp);

test("each place that uses a policy leads to its owner, whatever dots their names have", async (t) => {
  const page = await open(t, proxy);
  for (const [place, owner] of [
    ["agents.EU.arms-desk.policy", "EU.arms-desk"],
    ["agents.EU.arms-desk.guards[0]", "EU.arms-desk"],
    ["agents.v1.2.policy", "v1.2"],
    ["groups.All.policy.policy", "All.policy"],
    ["experiments.Q3.arms.arms.A.policy.policy", "Q3.arms"],
    ["experiments.Q3.arms.arms.small.arms.policy", "Q3.arms"],
  ]) {
    await go(page, "policies");
    await link(page, place).click();
    await becomes(() => page.locator("h1").innerText(), owner);
    await page.locator(".title .badge").waitFor();
  }
  await shows(page.locator(".title"), "Ramping at 0.5%");
});

test("an id with a URL's own marks in it finds its messages", async (t) => {
  const page = await open(t, proxy, `messages/${odd.id}`);
  await link(region(page, "Ids"), ODD_ID).first().click();
  await page.reload();
  await becomes(() => page.locator("tbody .id").allInnerTexts(), [odd.id]);
});

test("an address that names nothing says so, as does a policy that is removed", async (t) => {
  await proxy.push("gone", POLICY);
  const page = await open(t, proxy, "policies/gone");
  await shows(region(page, "History"), "Pushed");
  await proxy.api("policies/gone", { method: "DELETE" });
  await shows(page.locator("main"), "There is no policy of this name.");
  for (const [path, said] of [
    ["policies/@", "There is no policy of this name."],
    ["messages/%E0%A4", "The log has no message with this request id."],
    ["experiments/Q3.arms?phase=none", 'Experiment Q3.arms has no phase "none".'],
    ["constructor", "No such page"],
  ]) {
    await go(page, path);
    await shows(page.locator("main"), said);
  }
});

test("a member's messages include its groups', and no link promises what the log cannot find", async (t) => {
  const page = await open(t, proxy, "agents/v1.2");
  await link(page, "Its messages").click();
  await becomes(() => page.locator("tbody .id").allInnerTexts(), [odd.id]);
  await go(page, "messages?agent=v1.2");
  await shows(page.locator("main"), "reached v1.2 through a group are left out.");
  await link(page, "Include them").click();
  await becomes(() => page.locator("tbody .id").allInnerTexts(), [odd.id]);

  for (const [policy, tools] of [
    ["My.Triage", ["Its messages", "Try a message"]],
    ["text-bottleneck", ["Try a message"]],
    ["redact", ["Where it acted"]],
  ]) {
    await go(page, `policies/${policy}`);
    await region(page, "Used by").waitFor();
    assert.deepEqual(await page.locator(".heading .tools a").allInnerTexts(), tools, policy);
  }
});

test("Back and a reload return to the place in the page, and Back to the link too", async (t) => {
  const page = await open(t, proxy, "messages");
  const message = page.locator("tbody th a").nth(30);
  await message.focus();
  const top = await scrolled(page);
  assert.ok(top > 0);
  await message.press("Enter");
  await region(page, "What happened").waitFor();
  assert.equal(await scrolled(page), 0);
  await page.goBack();
  await becomes(() => isFocused(message), true);
  assert.equal(await scrolled(page), top);

  await page.evaluate(() => scrollTo(0, 700));
  await page.waitForFunction(() => history.state.top === 700);
  await page.reload();
  await becomes(() => scrolled(page), 700);
});

test("the end of a page of messages leads to the top of the next", async (t) => {
  const page = await open(t, proxy, "messages?agent=EU.arms-desk");
  await link(page, "Older messages").press("Enter");
  await shows(page.getByRole("navigation", { name: "Paging" }), "10 messages");
  assert.ok(await isFocused(link(page, "Older")));
  assert.ok((await page.locator("thead").boundingBox()).y >= 0);
});
