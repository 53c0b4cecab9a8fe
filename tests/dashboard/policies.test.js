// Policies' versions and state, rolling back, and trying a message.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { startAgent } from "./support/agent.js";
import {
  act,
  becomes,
  button,
  field,
  go,
  lacks,
  link,
  open,
  outcome,
  region,
  row,
  shows,
} from "./support/browser.js";
import { cleanUp, eventually, inRepository } from "./support/processes.js";
import { bundled, digest, startProxy, TABLE, TEXT, UNRULY } from "./support/proxy.js";

const VERSIONS = [bundled("capability-only"), UNRULY, bundled("text-bottleneck")];
const [FIRST, SECOND, STAGED] = VERSIONS.map(digest);
const CSV = {
  name: "orders.csv",
  mimeType: "text/csv",
  buffer: Buffer.from("item,price\nkettle,30"),
};

let proxy;
const result = (page) => page.getByRole("status", { name: "Result" });

before(async () => {
  const { url } = await startAgent("text/csv");
  const config = `
    limits.body = "1MiB"
    agents.desk = { url = "${url}", policy = "triage" }
    agents.inbox = { url = "${url}", policy = "adaptive", settings = { metric = "solved" } }
    agents.dear = { url = "${url}", policy = "adaptive", settings = { metric = "solved", native_cost = 0.5 } }
    agents.fragile = { url = "${url}", policy = "fragile", fallback = "capability-only" }
    agents.masked = { url = "${url}", input_modes = ["image/png"], guards = [{ policy = "redact" }] }
    agents.pinned = { url = "${url}", policy = "triage@${FIRST}" }
    [agents.limited]
    url = "${url}"
    guards = [{ policy = "rate-limit", on = ["request"], settings = { limit = 9, window = "3650d", per = "header:X-Tenant" } }]
    [experiments.trial]
    agents = ["limited"]
    arms = [{ name = "native" }, { name = "text", policy = "text-bottleneck" }]`;
  proxy = await startProxy(config, {
    files: { "policies/triage.wasm": VERSIONS[0], "policies/fragile.wasm": VERSIONS[0] },
  });
  await proxy.push("triage", VERSIONS[0]);
  await proxy.push("triage", VERSIONS[1]);
  await proxy.push("triage", VERSIONS[2], { stage: true });
});
after(cleanUp);

test("a policy shows its versions, its history and where it is used", async (t) => {
  const page = await open(t, proxy, "policies");
  const table = page.getByRole("table", { name: "Policies" });
  await shows(row(table, /^triage$/), `Serving ${SECOND} 1 staged pushed`, "agents.desk.policy");
  await shows(row(table, "semantic"), "Unused", "bundled");
  await link(table, `triage@${FIRST}`).click();
  await shows(region(page, "Version"), `Digest ${SECOND}`, `Rolls back to ${FIRST}`);
  await shows(
    region(page, "Used by"),
    `agents.desk.policy Pinned to ${FIRST} agents.pinned.policy`,
  );
  const history = `${STAGED} Staged Never active .* ${SECOND} Pushed Serving .* ${FIRST} Pushed`;
  await shows(region(page, "History"), new RegExp(history));
  await link(page, "agents.desk.policy").click();
  await shows(region(page, "Routing"), `triage@${SECOND}`);
});

test("a policy shows what it has learned, and what it remembers", async (t) => {
  const sent = await proxy.sendUnits("inbox", 12, () => ({ parts: [TABLE] }));
  await proxy.feedback(sent, "solved", (it) => it.index % 3 > 0);
  const page = await open(t, proxy, "policies/adaptive?scope=agents.inbox/adaptive");
  const { tallies } = await proxy.api("state?scope=agents.inbox/adaptive");
  const solved = tallies.filter((it) => it.metric === "solved");
  assert.ok(solved.length > 0);
  for (const { label, mean, count } of solved) {
    const figure = Number.isInteger(mean) ? mean : mean.toPrecision(3);
    const learned = page.getByRole("table", { name: "Outcomes" }).locator("tbody").first();
    await shows(row(learned, label), `${label} ${figure} `, new RegExp(` ${count} ?$`));
  }

  for (const tenant of ["acme", "acme", "zenith"]) {
    await proxy.send("limited", [TEXT], { headers: { "x-tenant": tenant } });
  }
  await go(page, "policies");
  await link(page, "agents.limited/guards/rate-limit").click();
  const keys = page.getByRole("table", { name: "Keys" });
  await shows(keys, /acme\S* 2 in this window of 3,650 days/, /zenith\S* 1 in this window/);
  await field(page, "Keys and labels that start with").fill(
    await row(keys, "acme").locator("th").innerText(),
  );
  await button(page, "Filter").click();
  await page.reload();
  await shows(keys, "acme");
  await lacks(keys, "zenith");
});

test("a picture that is tried behind redact is shown with its box", async (t) => {
  const page = await open(t, proxy, "try?route=masked");
  const card = inRepository("host/src/samples/card.png");
  await field(page, "Drop files here, or choose some").setInputFiles(card);
  await button(page, "Try it").click();
  await shows(region(page, "The plan"), "masked 1 [card number]");
  const picture = page.getByRole("img", { name: "The picture as it would go" });
  const inNumber = await picture.evaluate(async (image) => {
    await image.decode();
    const canvas = new OffscreenCanvas(640, 400).getContext("2d");
    canvas.drawImage(image, 0, 0);
    return [...canvas.getImageData(170, 245, 1, 1).data];
  });
  assert.deepEqual(inNumber, [0, 0, 0, 255]);
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    link(page, "Download it").click(),
  ]);
  assert.equal(download.suggestedFilename(), "card.png");
});

test("a staged version is tried on text and files, with no agent called and nothing recorded", async (t) => {
  const page = await open(t, proxy, "policies/triage");
  await link(page, `Try ${STAGED}`).click();
  await button(page, "Try it").click();
  await shows(result(page), "Type some text, or add a file.");
  await field(page, "Text").fill("private words");
  await field(page, "Drop files here, or choose some").setInputFiles([
    CSV,
    { ...CSV, name: "other.csv" },
  ]);
  await button(page, "Remove other.csv").click();
  const dataTransfer = await page.evaluateHandle(() => {
    const transfer = new DataTransfer();
    transfer.items.add(new File(["colour\nred"], "dropped.csv", { type: "text/csv" }));
    return transfer;
  });
  // A drop that misses the form counts too.
  await page.locator("h1").dispatchEvent("drop", { dataTransfer });
  await button(page, "Try it").click();

  await shows(result(page), "desk would get this message.");
  await shows(
    region(page, "The plan"),
    `triage@${STAGED}`,
    "everything travels as text",
    "orders.csv text/csv transcode",
  );
  await shows(region(page, "What the agent would get"), /private words .*kettle,30 .*colour red$/);
  assert.deepEqual((await proxy.api("decisions?agent=desk")).decisions, []);
  assert.equal((await proxy.api("agents/desk")).health.messages, 0);

  await field(page, "Policy").selectOption("capability-only");
  await shows(result(page), "This plan is from before your last change.");
  await button(page, "Try it").click();
  await shows(region(page, "What the agent would get"), "file orders.csv · text/csv · 20 B");
  assert.equal(new URL(page.url()).hash, "#/try?policy=capability-only&route=desk");
});

test("a try takes an arm, headers, a caller and settings, and spends no budget", async (t) => {
  const page = await open(t, proxy, "try?route=limited");
  await proxy.send("limited", [TEXT], { headers: { "x-tenant": "initech" } });
  const state = () => proxy.api("state?scope=agents.limited/guards/rate-limit");
  const before = await state();
  await field(page, "Arm").selectOption("text");
  await field(page, "Drop files here, or choose some").setInputFiles(CSV);
  await page.getByText("Settings, caller").click();
  await field(page, "Headers").fill("X-Tenant: initech");
  await field(page, "Caller").fill("token:alice");
  await button(page, "Try it").click();
  await shows(region(page, "The plan"), "From token:alice", "2 of 9 messages", "text-bottleneck@");
  assert.deepEqual((await state()).entries, before.entries);

  await field(page, "Policy").selectOption("priority-threshold");
  await field(page, "Priority").fill("0.9");
  for (const [settings, where, expected] of [
    ['{"threshold": 0.8}', region(page, "The plan"), "text/csv native"],
    ['{"threshold": 0.95}', region(page, "The plan"), "text/csv transcode"],
    ['{"treshold": 1}', result(page), "treshold"],
    ["threshold = 1", result(page), "Settings must be JSON"],
  ]) {
    await field(page, "Settings").fill(settings);
    await field(page, "Settings").press("Enter");
    await shows(where, expected);
  }
  await button(page, "Clear").click();
  for (const name of ["Priority", "Settings", "Caller", "Headers"]) {
    await becomes(() => field(page, name).inputValue(), "");
  }
});

test("a try shows a refusal, a policy's own answer, and a file that is too large", async (t) => {
  const page = await open(t, proxy, "try?route=desk");
  await page.getByText("Settings, caller").click();
  await field(page, "Data part").fill('{"order": 7}');
  await field(page, "Metadata").fill('{"do": "reject"}');
  await button(page, "Try it").click();
  await shows(result(page), "No agent would get this message.", "not today");

  const answer = JSON.stringify({ answer: [{ text: "We open at nine." }] });
  await field(page, "Metadata").fill(JSON.stringify({ do: "options", with: answer }));
  await field(page, "Metadata").press("Control+Enter");
  await shows(region(page, "What the caller would get"), "We open at nine.");

  const large = { ...CSV, buffer: Buffer.alloc(2 << 20, "a") };
  await field(page, "Drop files here, or choose some").setInputFiles(large);
  await button(page, "Try it").click();
  await shows(result(page), /larger than|limits\.body/);
  await button(page, "Clear").click();
  await lacks(page.locator("main"), "orders.csv");
});

test("rolling back and activating ask first, and say what serves", async (t) => {
  const page = await open(t, proxy, "policies/triage");
  await button(page, "Roll back…").click();
  const question = `Version ${FIRST} will serve on every replica, in place of ${SECOND}.`;
  await shows(page.getByRole("dialog"), question, "agents.desk.policy");
  await button(page, "Cancel").click();
  assert.equal((await proxy.send("desk")).policy, `triage@${SECOND}`);

  await act(page, "Roll back…", "Roll back");
  await shows(outcome(page), `triage now serves ${FIRST}, in place of ${SECOND}.`);
  assert.equal((await proxy.send("desk")).policy, `triage@${FIRST}`);

  await act(page, `Activate ${STAGED}`, "Activate");
  await shows(outcome(page), `now serves ${STAGED}`, "agents.pinned.policy stays pinned");
  assert.equal((await proxy.send("desk")).policy, `triage@${STAGED}`);
  await shows(region(page, "History"), `${STAGED} Activated Serving`);
});

test("a rollback returns to the folder's file, even if a push had the same bytes", async (t) => {
  await proxy.api(`policies/triage/rollback?to=${FIRST}`, { method: "POST" });
  const page = await open(t, proxy, "policies/triage");
  await shows(region(page, "Version"), "Source pushed", `Rolls back to ${FIRST} (folder)`);
  await act(page, "Roll back…", "Roll back");
  await shows(region(page, "Version"), "Source folder");
  assert.equal(await button(page, "Roll back…").count(), 0);
});

test("a version that the proxy refuses stays in the dialog with the reason", async (t) => {
  await proxy.push("triage", bundled("rate-limit"), { stage: true });
  const page = await open(t, proxy, "policies/triage");
  await act(page, `Activate ${digest(bundled("rate-limit"))}`, "Activate");
  await shows(page.getByRole("dialog").getByRole("alert"), "limit");
  assert.equal((await proxy.send("desk")).policy, `triage@${FIRST}`);
});

test("adaptive says why it sends as text what does better natively", async (t) => {
  const sent = await proxy.sendUnits("dear", 60, () => ({ parts: [TABLE] }));
  const { decisions } = await proxy.api("decisions?agent=dear");
  const isNative = ({ id }) =>
    decisions.find((it) => it.request_id === id).parts[0].action === "native";
  await proxy.feedback(sent, "solved", (it) => (isNative(it) ? 0.8 : 0.6) + (it.index % 2) / 10);
  const page = await open(t, proxy, "policies/adaptive?scope=agents.dear/adaptive");
  const choices = page.getByRole("table", { name: "Choices" });
  const why =
    /^file\/normal Most go as text, since native's gain in solved, 0\.[12]\d* ± [\d.]+, is below its cost of 0\.50*\.$/;
  await eventually(async () => {
    await proxy.send("dear", [TABLE]);
    assert.match((await row(choices, "file").innerText()).replace(/\s+/g, " "), why);
  });
  await lacks(region(page, "State"), "{");
});

test("a pushed version that traps, and a broken file beneath it, show on the policy's page", async (t) => {
  await proxy.push("fragile", UNRULY);
  const page = await open(t, proxy, "policies/fragile");
  await shows(page.locator(".title"), "fragile Serving");
  await proxy.send("fragile", [TEXT], { metadata: { do: "trap" } });
  await shows(
    page.locator("main"),
    "fragile Failing",
    "has failed 1 time on this replica",
    "It trapped",
  );
  await lacks(page.locator("main"), "Serving");
  await proxy.send("fragile");
  await shows(page.locator(".title"), "fragile Failed lately");

  proxy.write("policies/fragile.wasm", "oops");
  await shows(page.locator("main"), /There is no rolling back to .* not a WebAssembly file/);
  assert.equal(await button(page, "Roll back…").count(), 0);
  proxy.write("policies/fragile.wasm", VERSIONS[0]);
  await button(page, "Roll back…").waitFor();
});

test("a rollback is refused if another push has landed since it was asked for", async (t) => {
  const page = await open(t, proxy, "policies/fragile");
  await button(page, "Roll back…").click();
  await proxy.push("fragile", VERSIONS[2]);
  await button(page.getByRole("dialog"), "Roll back").click();
  const refusal = `Nothing was changed, since fragile now serves ${STAGED}, and no longer ${SECOND}.`;
  await shows(page.getByRole("dialog").getByRole("alert"), refusal);
  await shows(region(page, "Version"), `Digest ${STAGED}`);
  assert.equal((await proxy.send("fragile")).policy, `fragile@${STAGED}`);
});
