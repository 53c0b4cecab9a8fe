// Signing in, and what the read-only token may do.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { startAgent } from "./support/agent.js";
import {
  act,
  button,
  field,
  go,
  isFocused,
  lacks,
  open,
  outcome,
  shows,
} from "./support/browser.js";
import { cleanUp } from "./support/processes.js";
import { bundled, startProxy, TEXT } from "./support/proxy.js";

const [ADMIN, READER] = ["admin-s3cret", "reader-s3cret"];

let proxy;

before(async () => {
  const { url } = await startAgent();
  const config = `
    admin = { token = { file = "admin" }, read_token = { file = "reader" } }
    experiments.trial = { agents = ["desk"], arms = [{ name = "old" }, { name = "new" }] }
    [agents.desk]
    url = "${url}"
    guards = [{ policy = "rate-limit", on = ["request"], settings = { limit = 9, window = "3650d", per = "header:X-Tenant" } }]`;
  proxy = await startProxy(config, { files: { admin: ADMIN, reader: READER }, token: ADMIN });
  await proxy.push("capability-only", bundled("text-bottleneck"));
  await proxy.send("desk", [TEXT], { headers: { "x-tenant": "acme", "modalgate-unit": "u1" } });
});
after(cleanUp);

async function signIn(page, token) {
  await field(page, "Token").fill(token);
  await page.keyboard.press("Enter");
}

async function exported(page) {
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    button(page, "Export CSV").click(),
  ]);
  return readFileSync(await download.path(), "utf8");
}

test("a wrong token is called one, curly quotes or not, and the form stays", async (t) => {
  const page = await open(t, proxy, "experiments/trial");
  await field(page, "Token").waitFor();
  assert.ok(await isFocused(field(page, "Token")));
  await signIn(page, `“${ADMIN}”`);
  await shows(page.locator("main"), "Not the admin token.", "curly quote");
  await signIn(page, "wrong");
  await shows(page.locator("main"), "Not the admin token. Sign in");
  await page.reload();
  await signIn(page, ` ${ADMIN} `);
  await shows(page.locator("h1"), "trial");
});

test("the admin token acts and exports, outlasts a reload, and is gone after signing out", async (t) => {
  const page = await open(t, proxy, "experiments/trial");
  const urls = [];
  page.on("request", (request) => urls.push(request.url()));
  await signIn(page, ADMIN);
  assert.match(await exported(page), /^"unit","arm",.*\n"u1",/);
  await page.reload();
  await act(page, "Stop…", "Stop");
  await shows(outcome(page), "Stopped trial.");
  await act(page, "Resume…", "Resume");
  await shows(outcome(page), "Resumed trial.");
  await go(page, "policies/rate-limit");
  await shows(page.locator("main"), "acme");

  await button(page, "Sign out").click();
  await shows(page.locator("h1"), "Sign in");
  await lacks(page.locator("body"), "acme");
  assert.equal(await page.evaluate(() => sessionStorage.length + localStorage.length), 0);
  assert.ok(![page.url(), ...urls].some((url) => url.includes(ADMIN)));
});

test("the read-only token sees and exports, but each action is off and says why", async (t) => {
  const page = await open(t, proxy, "experiments/trial");
  const methods = new Set();
  page.on("request", (request) => methods.add(request.method()));
  await signIn(page, READER);
  await shows(page.getByRole("banner"), "Read-only");
  assert.match(await exported(page), /\n"u1",/);
  for (const [path, name] of [
    ["experiments/trial", "Stop…"],
    ["experiments/trial", "Promote…"],
    ["policies/capability-only", "Roll back…"],
    ["try", "Try it"],
  ]) {
    await go(page, path);
    assert.ok(await button(page, name).isDisabled(), name);
    const why = await button(page, name).getAttribute("aria-describedby");
    await shows(page.locator(`#${why}`), "This token is read-only.");
    await button(page, name).press("Enter");
    assert.equal(await page.getByRole("dialog").count(), 0);
  }
  await field(page, "Text").fill("hello");
  await field(page, "Text").press("Control+Enter");

  await go(page, "policies/rate-limit");
  await shows(page.locator("main"), "1 key", "a read-only token cannot see them");
  await lacks(page.locator("main"), "acme");
  assert.deepEqual([...methods], ["GET"]);
});

test("a token that is withdrawn brings the form back, and takes the figures away", async (t) => {
  const page = await open(t, proxy);
  await signIn(page, READER);
  await shows(page.locator("main"), "desk");
  proxy.write("reader", "another");
  await shows(page.locator("main"), "The proxy no longer takes the token");
  await lacks(page.locator("main"), "desk");
  await signIn(page, "another");
  await shows(page.locator("main"), "desk");
});
