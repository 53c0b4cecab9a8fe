// A policy that comes from a registry.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { startAgent } from "./support/agent.js";
import {
  act,
  button,
  go,
  lacks,
  link,
  open,
  outcome,
  overflow,
  PHONE,
  region,
  row,
  shows,
} from "./support/browser.js";
import { cleanUp } from "./support/processes.js";
import { bundled, digest, startProxy, UNRULY } from "./support/proxy.js";
import { startRegistry } from "./support/registry.js";

const VERSIONS = [bundled("capability-only"), bundled("text-bottleneck"), UNRULY];
const [FIRST, SECOND, PUSHED] = VERSIONS.map(digest);

let registry, proxy;

before(async () => {
  const { url } = await startAgent();
  registry = await startRegistry();
  await registry.publish(VERSIONS[0]);
  const config = `agents.desk = { url = "${url}", policy = "triage" }`;
  const policies = `poll = "1s", sources.triage = "${registry.reference}"`;
  proxy = await startProxy(config, { policies });
});
after(cleanUp);

test("a policy names its registry, and its page follows the tag", async (t) => {
  const page = await open(t, proxy, "policies");
  await shows(row(page.getByRole("table"), "triage"), `Serving ${FIRST} registry`);
  await link(page, "triage").click();
  await shows(region(page, "Version"), `Digest ${FIRST}`, `Registry ${registry.reference}`);
  await shows(region(page, "History"), "To roll back, point the tag at an earlier version");
  await registry.publish(VERSIONS[1]);
  await shows(region(page, "Version"), `Digest ${SECOND}`);
  assert.equal(await button(page, "Roll back…").count(), 0);
});

test("a registry that is down needs attention until it is back", async (t) => {
  const page = await open(t, proxy, "", PHONE);
  await registry.stop();
  await shows(region(page, "Needs attention"), "Policy triage gets no new versions");
  await link(page, "See the policy").click();
  await shows(page.locator("main"), "Registry error", "Cannot pull", SECOND);
  assert.equal(await overflow(page), 0);
  await registry.resume();
  await shows(page.locator(".title"), "triage Serving");
  await lacks(page.locator("main"), "Cannot pull");
});

test("a push hides the registry's version, and a rollback returns to it", async (t) => {
  await proxy.push("triage", VERSIONS[2]);
  const page = await open(t, proxy, "policies/triage");
  await shows(region(page, "Version"), "Source pushed", `Hides ${SECOND} (registry)`);
  await act(page, "Roll back…", "Roll back");
  await shows(outcome(page), `triage now serves ${SECOND}, in place of ${PUSHED}.`);
  await shows(region(page, "Version"), "Source registry");
  assert.equal((await proxy.send("desk")).policy, `triage@${SECOND}`);
});

test("a version that rejects the settings is named, and the last good one serves", async (t) => {
  const page = await open(t, proxy, "policies/triage");
  await registry.publish(bundled("rate-limit"));
  await shows(page.locator(".title"), "Newest not loaded");
  await shows(region(page, "Version"), `Digest ${SECOND}`);
  const { error } = await proxy.api("policies/triage");
  assert.equal(await page.locator(".notice", { hasText: error }).count(), 1);
  await go(page, "policies");
  await shows(row(page.getByRole("table"), "triage"), "Newest not loaded", SECOND);
});
