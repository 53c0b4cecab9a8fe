// The decision log, and one message's story.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { startAgent } from "./support/agent.js";
import {
  becomes,
  button,
  field,
  go,
  isFocused,
  link,
  open,
  PHONE,
  region,
  shows,
} from "./support/browser.js";
import { startFront } from "./support/front.js";
import { cleanUp, inRepository } from "./support/processes.js";
import { startProxy, TABLE, TEXT, UNRULY } from "./support/proxy.js";

const [ALICE, BOB] = ["alice", "bob"].map((name) => ({ authorization: `Bearer ${name}-token` }));

let agent, proxy, firstToPair;
const send = (route, parts, more) => proxy.send(route, parts, { headers: ALICE, ...more });
/** Only the first message to the group tries the member that has gone. */
const failOver = () => (firstToPair ??= send("pair"));
const listed = (page) => page.locator("tbody .id").allInnerTexts();
const steps = (page) => page.locator(".card > .story > li > .step h3").allInnerTexts();

before(async () => {
  let gone;
  [agent, gone] = await Promise.all([startAgent("text/csv"), startAgent()]);
  const config = `
    auth.tokens = { alice = { file = "alice" }, bob = { file = "bob" } }
    agents.plain = { url = "${agent.url}" }
    agents.gone = { url = "${gone.url}", input_modes = ["text/plain"], protocol = "1.0", guards = [{ policy = "redact" }] }
    groups.pair = { agents = ["gone", "plain"], failover = true }
    transcoders.ask = { kind = "agent", agent = "plain" }
    [agents.lab]
    url = "${agent.url}"
    policy = "unruly"
    fallback = "capability-only"
    transcoders = { file = "ask" }
    [agents.desk]
    url = "${agent.url}"
    guards = [{ policy = "redact", on = ["request", "forward", "reply"], settings.files = "native" }]
    [experiments.trial]
    agents = ["desk"]
    arms = [{ name = "text", policy = "text-bottleneck" }, { name = "native", weight = 0 }]`;
  const files = { alice: "alice-token", bob: "bob-token", "policies/unruly.wasm": UNRULY };
  proxy = await startProxy(config, { files });
  await proxy.api("agents/gone");
  await gone.stop();
});
after(cleanUp);

test("the log is paged with no message lost or repeated, and a page can be shared", async (t) => {
  const sent = await proxy.sendUnits("plain", 105, () => ({ headers: ALICE }));
  const ids = sent
    .map((it) => it.id)
    .sort()
    .reverse();
  const page = await open(t, proxy, "messages?agent=plain");
  await becomes(() => listed(page), ids.slice(0, 50));
  for (const start of [50, 100]) {
    await link(page, "Older").press("Enter");
    await becomes(() => listed(page), ids.slice(start, start + 50));
    assert.ok(await isFocused(link(page, "Older")));
  }
  assert.ok(await link(page, "Older").isDisabled());

  await page.reload();
  await becomes(() => listed(page), ids.slice(100));
  await link(page, "Newer").click();
  await becomes(() => listed(page), ids.slice(50, 100));
  await link(page, "Newest").click();
  await becomes(() => listed(page), ids.slice(0, 50));
});

test("each filter narrows the log, and lives in the URL", async (t) => {
  const bobs = await send("desk", [TEXT], { headers: { ...BOB, "modalgate-unit": "a b&c" } });
  const refused = await send("lab", [TEXT], { metadata: { do: "reject" } });
  const page = await open(t, proxy, "messages");
  for (const [name, value, expected] of [
    ["Id or unit", "a b&c", [bobs.id]],
    ["Caller", "token:bob", [bobs.id]],
    ["Policy", "unruly", [refused.id]],
    ["Experiment", "trial", [bobs.id]],
    ["Until", "2020-01-01", []],
    ["Arm", "text", [bobs.id]],
    ["Since", "2999-01-01", []],
  ]) {
    await button(page, "Clear").click();
    await becomes(async () => (await listed(page)).length, 50);
    await field(page, name).fill(value);
    await button(page, "Search").click();
    await becomes(() => listed(page), expected);
  }
  await shows(page.locator("main"), "No message passes these filters.");
  await field(page, "Since").fill("yesterday");
  await button(page, "Search").click();
  await shows(page.getByRole("alert", { name: "Problems" }), "`since` must be a time");

  await button(page, "Clear").click();
  await field(page, "Result").selectOption("With an error");
  await field(page, "Route").selectOption("lab");
  await page.reload();
  await becomes(() => listed(page), [refused.id]);
  assert.equal(await field(page, "Route").inputValue(), "lab");
  await page.goBack();
  await becomes(() => field(page, "Route").inputValue(), "");
  assert.equal(await field(page, "Result").inputValue(), "true");
});

test("the log is searched by the agent tried, by a guard that acted and by fallback", async (t) => {
  const failedOver = await failOver();
  const [masked, clean, trapped] = [
    await send("desk", [{ text: "card 4111 1111 1111 1111" }]),
    await send("desk"),
    await send("lab", [TEXT], { metadata: { do: "trap" } }),
  ];
  const page = await open(t, proxy, "messages");
  await field(page, "Guard that acted").fill("redact");
  await button(page, "Search").click();
  await becomes(() => listed(page), [masked.id]);
  await button(page, "Clear").click();
  await field(page, "Decided by").selectOption("A fallback");
  await becomes(() => listed(page), [trapped.id]);
  await button(page, "Clear").click();
  await shows(page.locator("main"), clean.id);
  await field(page, "Agent tried").selectOption("plain");
  await becomes(async () => (await listed(page))[0], failedOver.id);
  await field(page, "Agent tried").selectOption("gone");
  await becomes(() => listed(page), [failedOver.id]);
});

test("a time is typed as the page shows it, or picked, in the browser's zone", async (t) => {
  const { id } = await send("plain");
  const [{ at_ms }] = (await proxy.api(`decisions?id=${id}`)).decisions;
  // One of these two zones has another date than UTC has, whatever the hour.
  for (const timezoneId of ["Pacific/Kiritimati", "Pacific/Pago_Pago", "Europe/Berlin"]) {
    const page = await open(t, proxy, `messages?id=${id}`, { timezoneId });
    const shown = await page.locator("tbody th time").innerText();
    const local = new Date(at_ms).toLocaleString("sv", { timeZone: timezoneId });
    const date = new Date(at_ms).toLocaleDateString("en-GB", {
      timeZone: timezoneId,
      dateStyle: "medium",
    });
    const search = async (time, expected) => {
      for (const name of ["Since", "Until"]) await field(page, name).fill(time);
      const answered = page.waitForResponse(/decisions.*until=/);
      await button(page, "Search").click();
      await answered;
      await becomes(() => listed(page), expected);
    };
    for (const time of [shown, local.slice(0, 10), `${date}, ${local.slice(11)}`]) {
      await search("2020-01-01", []);
      await search(time, [id]);
    }
    await search("2020-01-01", []);
    await button(page, "Pick the time for Until").click();
    await page.keyboard.press("Escape");
    await page.locator("#until-picker").fill(local.slice(0, 16).replace(" ", "T"));
    await button(page, "Search").click();
    await becomes(() => listed(page), [id]);
  }
});

test("a slow answer to an earlier search never replaces a later one", async (t) => {
  const [first, second] = [await send("plain"), await send("plain")];
  const front = await startFront(proxy.admin);
  const page = await open(t, front, "messages");
  let dropped;
  const held = new Promise((resolve) => {
    front.intercept = (url, response) => {
      if (!url.includes(first.id)) return false;
      dropped = new Promise((resolve) => response.on("close", resolve));
      resolve();
      return true;
    };
  });
  await field(page, "Id or unit").fill(first.id);
  await button(page, "Search").click();
  await held;
  await field(page, "Id or unit").fill(second.id);
  await button(page, "Search").click();
  await becomes(() => listed(page), [second.id]);
  await dropped;
});

test("a message's page tells its story in order, and where the time went", async (t) => {
  const headers = { ...ALICE, "modalgate-priority": "high", "modalgate-unit": "customer-17" };
  const { id } = await send("desk", [{ text: "card 4111 1111 1111 1111" }, TABLE], { headers });
  const page = await open(t, proxy, `messages?id=${id}`);
  await page.locator("tbody th a").click();
  await becomes(
    () => steps(page),
    [
      "Caller",
      "Arm",
      "Request guard",
      "Policy",
      "Parts",
      "Forward guard",
      "Agent",
      "Reply guard",
      "Result",
    ],
  );
  await shows(
    region(page, "What happened"),
    "From token:alice to desk",
    "priority 0.75",
    "text of trial for unit customer-17",
    /Request guard redact@\w{12} changed it .* masked 1 \[card number\]/,
    /Policy text-bottleneck@\w{12} .* everything travels as text/,
    "orders.csv text/csv transcode by file 21 B",
    "Result completed",
  );
  const rows = ["Guards", "Policy", "Transcoding", "Agent", "In all"];
  await shows(
    region(page, "Where the time went"),
    ...rows.map((it) => new RegExp(`${it} [\\d.]+ [µm]?s`)),
  );
  await link(region(page, "Ids"), "customer-17").click();
  await becomes(() => listed(page), [id]);
});

test("the story has failed attempts, fallbacks, consultations and refusals", async (t) => {
  const page = await open(t, proxy, `messages/${(await failOver()).id}`);
  const story = region(page, "What happened");
  await becomes(
    () => steps(page),
    ["Caller", "Attempt 1", "Policy", "Parts", "Attempt 2", "Result"],
  );
  await shows(story, "Attempt 1 gone AGENT_UNREACHABLE", "Attempt 2 plain");
  const first = story.locator("li", { hasText: "Attempt 1" });
  await shows(first, "0 B sent", "Forward guard", /redact@\w{12} passed/);

  const told = async (order, part) => (await send("lab", [part], { metadata: { do: order } })).id;
  await go(page, `messages/${await told("trap", TEXT)}`);
  await shows(story, /capability-only@\w{12} fallback/, "The first policy failed");
  await go(page, `messages/${await told("transcode", TABLE)}`);
  await page.getByText("Consulted plain about part 1").click();
  await shows(story.locator("details"), "to plain", "Agent plain");
  const answer = JSON.stringify({ answer: [{ text: "We open at nine." }] });
  const answered = await send("lab", [TEXT], { metadata: { do: "options", with: answer } });
  await go(page, `messages/${answered.id}`);
  await shows(story, "text/plain answer", "answered by a policy");
  await go(page, `messages/${await told("reject", TEXT)}`);
  await shows(story, "not sent", "POLICY_REFUSED", "not today");
  assert.ok(!(await steps(page)).includes("Agent"));
});

test("the records of an earlier release still tell their story", async (t) => {
  const config = `
    store = { url = "sqlite://old.db", retention = "36500d" }
    agents.desk.url = "${agent.url}"`;
  const files = { "old.db": readFileSync(inRepository("tests/fixtures/store-1/sqlite.db")) };
  const page = await open(t, await startProxy(config, { files }), "messages");
  await page.locator("tbody th a").first().click();
  await shows(
    region(page, "Where the time went"),
    "In all",
    "a release that timed only transcoding",
  );
  await shows(region(page, "What happened"), "Caller", "Policy", "Result");
  assert.doesNotMatch(await page.locator("main").innerText(), /undefined|NaN|null/);
});

test("a selected id and a half-typed search outlast updates, even as the row leaves the page", async (t) => {
  const { id } = await send("plain");
  const page = await open(t, proxy);
  await page.getByText(id).selectText();
  const selected = () => page.evaluate(() => getSelection().toString());
  const later = await proxy.sendUnits("plain", 6, () => ({ headers: ALICE }));
  await shows(
    region(page, "Latest messages"),
    later
      .map((it) => it.id)
      .sort()
      .at(-1),
  );
  assert.equal(await selected(), id);

  await go(page, "messages");
  await page.getByText(id).selectText();
  await shows(page.locator("main"), (await send("plain")).id);
  assert.equal(await selected(), id);

  await field(page, "Caller").pressSequentially("tok");
  await shows(page.locator("main"), (await send("plain")).id);
  await page.keyboard.type("en");
  assert.equal(await field(page, "Caller").inputValue(), "token");
});

test("on a phone, a table stays where it was scrolled to, and keeps its names in sight", async (t) => {
  const page = await open(t, proxy, "messages", PHONE);
  const table = page.getByRole("group", { name: "Messages" });
  const left = () =>
    table
      .locator("tbody th")
      .first()
      .evaluate((it) => it.getBoundingClientRect().left);
  const before = await left();
  await table.evaluate((it) => it.scrollTo(300, 0));
  await shows(table, (await send("plain")).id);
  assert.deepEqual([await table.evaluate((it) => it.scrollLeft), await left()], [300, before]);
});
