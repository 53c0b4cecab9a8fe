// What an experiment's page says as it is stopped, resumed and promoted.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { startAgent } from "./support/agent.js";
import {
  act,
  becomes,
  button,
  lacks,
  link,
  open,
  outcome,
  region,
  row,
  shows,
} from "./support/browser.js";
import { cleanUp, eventually } from "./support/processes.js";
import { noise, startProxy, UNRULY } from "./support/proxy.js";

const ROLLOUT = 'rollout = { steps = [50], units = 5, time = "1ms" }';
const TRAP = () => ({ metadata: { do: "trap" } });

let url;
before(async () => ({ url } = await startAgent()));
after(cleanUp);

/** The new arm fails on any message that tells it to. */
function config(more, weight = 1) {
  return `
    agents.desk.url = "${url}"
    [experiments.trial]
    agents = ["desk"]
    metric = "solved"
    arms = [{ name = "old", weight = 1 }, { name = "new", policy = "unruly", weight = ${weight} }]
    ${more}`;
}

async function start(t, more = "") {
  const proxy = await startProxy(config(more), { files: { "policies/unruly.wasm": UNRULY } });
  t.after(() => proxy.stop());
  return [proxy, await open(t, proxy, "experiments/trial")];
}

test("promoting an arm that harms a segment says so, and why the rollout waits", async (t) => {
  // It must not judge before nearly all the feedback is there.
  const rollout = ROLLOUT.replace("units = 5", "units = 145");
  const [proxy, page] = await start(t, `${rollout}\npromote = true\nsegments = ["header:X-Plan"]`);
  const plan = (index) => (index % 3 ? "free" : "pro");
  const sent = await proxy.sendUnits("desk", 330, (index) => ({
    headers: { "x-plan": plan(index) },
  }));
  const gain = ({ arm, index }) => (arm === "old" ? 0 : plan(index) === "pro" ? -0.3 : 0.5);
  await proxy.feedback(sent, "solved", (it) => 0.5 + gain(it) + noise(it.index) / 20);
  await shows(page.locator(".verdict"), "new beats old");
  // The dialog tells of the report on screen, which may have come in the middle of the feedback.
  await shows(page.locator("main"), 'It waits, since where header:X-Plan is "pro"');
  await button(page, "Promote…").click();
  await shows(
    page.getByRole("dialog"),
    /Where header:X-Plan is pro, new is worse on solved by 0\.[23]/,
    'The rollout waits, since where header:X-Plan is "pro", new is worse',
  );
});

test("a guardrail's stop stays in the history, and a resume says where traffic goes", async (t) => {
  const [proxy, page] = await start(t);
  await proxy.sendUnits("desk", 120, TRAP);
  await shows(region(page, "Arms"), "new Stopped");
  proxy.configure(config("", 0));
  await shows(page.locator("main"), "The running phase is");
  await act(page, "Resume…", "Resume");
  await shows(outcome(page), "Resumed trial. Its traffic now goes to old 100%, new 0%.");
  await shows(region(page, "History"), /Stopped new The guardrail found .* Resumed/);
  await shows(page.locator("main"), "Arm new was stopped in this phase", "new Was stopped");
  await lacks(page.locator("main"), "is stopped");
  await becomes(() => button(page, "Resume…").count(), 0);
});

test("a stop's interval is explained, and the steps outlast the rollout's table", async (t) => {
  const [proxy, page] = await start(t, ROLLOUT);
  const sent = await proxy.sendUnits("desk", 100);
  await proxy.feedback(
    sent,
    "solved",
    (it) => (it.arm === "old" ? 0.8 : 0.3) + noise(it.index) / 9,
  );
  await shows(region(page, "Rollout"), "Stopped new", "That interval is as it was at the stop");
  proxy.configure(config(""));
  await shows(region(page, "History"), /Started at 50% .* Stopped new .* Rolled back/);
});

test("a promoted arm's errors show, and links and exports keep to the phase on screen", async (t) => {
  const [proxy, page] = await start(t);
  const sent = await proxy.sendUnits("desk", 100);
  await proxy.feedback(sent, "solved", (it) => (it.arm === "new" ? 0.9994 : 0.999));
  await shows(page.getByRole("table", { name: "Differences" }), "old 0.9990", "new 0.9994");
  await act(page, "Promote…", "Promote");
  await shows(outcome(page), "Promoted new.");
  await proxy.sendUnits("desk", 9, TRAP);
  await shows(page.locator(".notice.bad"), "Arm new has had 9 errors in 9 requests.");
  await shows(page.locator(".title"), "Promoted new, with errors");
  assert.equal(await page.locator("main .notice.good").count(), 0);

  const [file] = await Promise.all([
    page.waitForEvent("download"),
    button(page, "Export JSONL").click(),
  ]);
  assert.equal(
    readFileSync(await file.path(), "utf8")
      .trim()
      .split("\n").length,
    100,
  );
  const own = sent.filter((it) => it.arm === "new").map((it) => it.id);
  await link(row(region(page, "Arms"), "new"), String(own.length)).click();
  await eventually(async () =>
    assert.deepEqual(
      await page.locator("tbody .id").allInnerTexts(),
      own.sort().reverse().slice(0, 50),
    ),
  );
});
