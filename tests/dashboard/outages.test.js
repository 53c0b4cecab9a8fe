// What the dashboard says when the proxy, a server in front of it, or its store fails.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { startAgent } from "./support/agent.js";
import { becomes, button, go, lacks, open, region, shows } from "./support/browser.js";
import { badGateway, startFront } from "./support/front.js";
import { startPostgres } from "./support/postgres.js";
import { cleanUp } from "./support/processes.js";
import { bundled, startProxy } from "./support/proxy.js";

const PAGES = ["", "messages", "experiments", "experiments/trial", "policies", "try"];
const SINCE = String.raw` Last updated at (.*, )?\d\d:\d\d:\d\d UTC\.$`;

let agent, store, proxy;
const notice = (page) => page.getByRole("alert", { name: "Connection" });
const complaints = (page) => page.locator(".notice.bad").count();

before(async () => {
  [agent, store] = await Promise.all([startAgent(), startPostgres()]);
  proxy = await startProxy(`
    store.url = "${store.url}"
    agents.desk.url = "${agent.url}"
    experiments.trial = { agents = ["desk"], arms = [{ name = "old" }, { name = "new" }] }`);
});
after(cleanUp);

/** The page is live again: it has no complaint, and shows a message that is sent now. */
async function recovers(page) {
  await becomes(() => complaints(page), 0);
  await shows(page.locator("main"), (await proxy.send("desk")).id);
}

test("a frozen proxy gets a notice with the time of the last update, and then recovers", async (t) => {
  const { id } = await proxy.send("desk");
  const page = await open(t, proxy);
  await shows(page.locator("main"), id);
  proxy.child.kill("SIGSTOP");
  try {
    await shows(
      notice(page),
      new RegExp(`^The proxy does not answer: a request timed out after 5 s\\.${SINCE}`),
    );
    await shows(page.getByRole("banner"), "Offline");
    await shows(page.locator("main"), id);
    await lacks(page.locator("main"), "Nothing needs attention");
    assert.equal(await complaints(page), 1);
  } finally {
    proxy.child.kill("SIGCONT");
  }
  await recovers(page);
});

test("requests that were lost in an outage are not waited for after it", async (t) => {
  const front = await startFront(proxy.admin);
  const page = await open(t, front, "messages");
  await page.getByRole("table").waitFor();
  // The dashboard's own timeouts cannot end a request that is answered a byte at a time.
  await new Promise((lost) => {
    front.intercept = (url, response) => {
      if (!url.includes("/decisions")) return false;
      const drip = setInterval(() => response.write(" "), 500);
      response.on("close", () => clearInterval(drip));
      lost();
      return true;
    };
  });
  front.intercept = (_, response) => badGateway(response);
  await shows(notice(page), "HTTP 502");
  front.intercept = () => false;
  await recovers(page);
});

test("a stopped proxy is one sentence on every page", async (t) => {
  const page = await open(t, proxy);
  await shows(region(page, "Agents"), "desk");
  await proxy.stop();
  const sentence = "^The proxy cannot be reached: it has stopped, or the network is down\\.";
  for (const path of PAGES) {
    await go(page, path);
    await shows(notice(page), new RegExp(sentence + SINCE));
    assert.equal(await complaints(page), 1, path);
  }
  await proxy.start();
  await go(page, "");
  await recovers(page);
});

test("a 502 page in front is one sentence on every page, and at the first load", async (t) => {
  const front = await startFront(proxy.admin);
  const page = await open(t, front);
  await shows(region(page, "Agents"), "desk");
  front.intercept = (url, response) => url.startsWith("/api/") && badGateway(response);
  const sentence =
    "A server in front of the proxy answered in its place, with HTTP 502 Bad Gateway.";
  for (const path of PAGES) {
    await go(page, path);
    await shows(notice(page), sentence);
    assert.equal(await complaints(page), 1, path);
  }
  await go(page, "");
  await page.reload();
  await becomes(() => notice(page).innerText(), sentence);
  front.intercept = () => false;
  await recovers(page);
});

test("a read-only store is a warning with no traffic to show it, until it takes writes again", async (t) => {
  const page = await open(t, proxy);
  await shows(page.locator("main"), "Nothing needs attention.");
  await store.setReadOnly(true);
  await shows(region(page, "Needs attention"), "store", "read-only");
  for (const path of PAGES) {
    await go(page, path);
    await shows(page.locator("main"), "read-only");
  }
  await store.setReadOnly(false);
  await go(page, "");
  await lacks(page.locator("main"), "read-only");
});

test("while the store is down, what needs none still shows, and the cause is given once", async (t) => {
  const page = await open(t, proxy);
  await shows(region(page, "Latest messages"), (await proxy.send("desk")).id);
  await store.stop();
  await page.reload();
  await shows(region(page, "Needs attention"), "the store is unavailable");
  await shows(region(page, "Agents"), "desk", "experiment trial");
  await shows(region(page, "Latest messages"), "Not available.");
  await go(page, "experiments/trial");
  await shows(page.locator("main"), "the store is unavailable", "Not available.");
  assert.deepEqual([await complaints(page), await notice(page).innerText()], [1, ""]);
  await store.start();
  await go(page, "");
  await recovers(page);
});

test("rows turn grey while the store is down, and its error goes with no traffic once it is back", async (t) => {
  const page = await open(t, proxy, "messages");
  const isGrey = () => page.locator(".offline table").count();
  await shows(page.locator("main"), (await proxy.send("desk")).id);
  assert.equal(await isGrey(), 0);
  await store.stop();
  await proxy.send("desk");
  await shows(page.getByRole("banner"), "Stale");
  assert.equal(await isGrey(), 1);
  await go(page, "");
  await shows(region(page, "Needs attention"), "Error", "missing from the decision log");
  await store.start();
  await lacks(region(page, "Needs attention"), "Error");
  await shows(page.getByRole("banner"), "Live");
});

test("a notice about missing messages can be dismissed, and stays so", async (t) => {
  const page = await open(t, proxy);
  await shows(page.locator("main"), "missing from the decision log");
  while ((await button(page, "Dismiss").count()) > 0) await button(page, "Dismiss").first().click();
  await page.reload();
  await shows(region(page, "Agents"), "desk");
  await lacks(page.locator("main"), "missing from");
});

test("a replica that starts while the store is down says what it cannot know", async (t) => {
  await proxy.push("capability-only", bundled("text-bottleneck"));
  await store.stop();
  const late = await startProxy(`
    store.url = "${store.url}"
    agents.desk.url = "${agent.url}"`);
  const page = await open(t, late);
  await shows(region(page, "Needs attention"), "it cannot know what has been pushed");
  await go(page, "policies/capability-only");
  await shows(
    page.locator("main"),
    "capability-only Unconfirmed",
    "cannot be known until the store answers",
  );
  await store.start();
  await shows(region(page, "History"), "Pushed Serving");
});
