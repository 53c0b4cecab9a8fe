// Experiments' reports, their charts, and what an operator does to them.

import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { after, before, test } from "node:test";
import { startAgent } from "./support/agent.js";
import {
  act,
  becomes,
  brokenNumbers,
  button,
  field,
  illegibleLabels,
  isFocused,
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
import { badGateway, startFront } from "./support/front.js";
import { cleanUp, eventually } from "./support/processes.js";
import { noise, startProxy, TABLE, TEXT, UNRULY } from "./support/proxy.js";

const MEANS = { base: 0.58, same: 0.59, near: 0.6, best: 0.69 };
const LONG = [0, 1, 2, 3, 4, 5].map(
  (it) => `an_arm_whose_name_is_nearly_as_long_as_a_name_may_be_${it}`,
);
const LABELS = "figure :is(.x-axis span, .y-axis span, .legend .keyed, figcaption > *):visible";

let proxy;

before(async () => {
  const { url } = await startAgent("text/csv");
  const arms = (names) => names.map((name) => `{ name = "${name}" }`);
  const config = `
    ${["a", "b", "c", "e"].map((name) => `agents.${name}.url = "${url}"`).join("\n")}
    agents.d = { url = "${url}", policy = "unruly", fallback = "capability-only" }
    experiments.six = { agents = ["b"], metric = "revenue", arms = [${arms(LONG)}] }
    experiments.pair = { agents = ["d"], arms = [${arms(["old", "new"])}] }
    [experiments.four]
    agents = ["a"]
    metric = "solved"
    hold = [{ metric = "stars", margin = 0.5 }]
    segments = ["modality", "header:X-Plan"]
    arms = [${arms(Object.keys(MEANS))}]
    [experiments.auto]
    agents = ["e"]
    metric = "solved"
    rollout = { steps = [50], units = 5, time = "1ms" }
    promote = true
    arms = [${arms(["old", "new"])}]
    [experiments.ramp]
    agents = ["c"]
    rollout = { steps = [40, 60], units = 5, time = "1ms" }
    arms = [${arms(["old", "new"])}]`;
  proxy = await startProxy(config, { files: { "policies/unruly.wasm": UNRULY } });

  const four = await proxy.sendUnits("a", 400, (index) => ({
    parts: index % 2 ? [TEXT] : [TABLE],
    headers: { "x-plan": index % 5 ? "free" : "pro" },
  }));
  await proxy.feedback(four, "solved", (it) => MEANS[it.arm] + noise(it.index) / 4);
  await proxy.feedback(four, "stars", (it) => (it.arm === "near" ? 2 : 4) + noise(it.index));
  const six = await proxy.sendUnits("b", 260);
  await proxy.feedback(six, "revenue", (it) => 1_500_000 * (LONG.indexOf(it.arm) + 1));
});
after(cleanUp);

const group = (page, table, title) =>
  page
    .getByRole("table", { name: table })
    .locator("tbody", { has: page.getByText(title, { exact: true }) });

test("the list gives each verdict, and leads to every metric's differences", async (t) => {
  const page = await open(t, proxy, "experiments");
  await shows(region(page, "four"), "Running", "400 units", "best beats base on solved");
  await shows(region(page, "ramp"), "Ramping at 40%", "Too early to say");
  await link(page, "four").click();

  const report = await proxy.api("experiments/four");
  const { difference, low, high } = report.comparisons.find(
    (it) => it.arm === "best" && it.metric === "solved",
  );
  const [d, l, h] = [difference, low, high].map((it) => it.toPrecision(3));
  await shows(row(group(page, "Differences", "solved"), "best"), `+${d} Better +${l} to +${h}`);
  await shows(group(page, "Differences", "stars"), "may get worse by 0.5", /near \S+ −\S+ Worse/);
  await shows(
    group(page, "Differences", "modalgate.error_rate"),
    "lower is better",
    "best 0 0 Includes zero",
  );
  await shows(group(page, "Differences", "modalgate.latency_ms"), /base \S+ Control/);
  await shows(
    row(region(page, "Arms"), "best"),
    `25% ${report.arms[3].units} `,
    /file: \d+ native/,
  );
});

test("with four close means, one can see which intervals leave zero", async (t) => {
  for (const screen of [{}, PHONE]) {
    const page = await open(t, proxy, "experiments/four", screen);
    await region(page, "Over time").locator(".band").first().waitFor();
    const drawn = (within, side) =>
      within.evaluateAll(
        (charts, [start, end]) =>
          charts.map((chart) => {
            const [zero, range] = [".zero", ".range"].map((it) =>
              chart.querySelector(it).getBoundingClientRect(),
            );
            const leavesZero = range[start] - zero[end] > 2 || zero[start] - range[end] > 2;
            return { leavesZero, isLarge: range[end] - range[start] > 25 };
          }),
        side,
      );
    const expected = [false, false, true].map((leavesZero) => ({ leavesZero, isLarge: true }));
    const bars = group(page, "Differences", "solved").locator(".interval:has(.range)");
    assert.deepEqual(await drawn(bars, ["left", "right"]), expected);
    assert.deepEqual(
      await drawn(region(page, "Over time").locator("figure"), ["top", "bottom"]),
      expected,
    );
    assert.equal(await page.locator(".legend .keyed").count(), 4);
    assert.deepEqual(await illegibleLabels(page, LABELS), []);
  }
});

test("on a phone, four arms' figures are in sight, in colours that carry no verdict", async (t) => {
  const page = await open(t, proxy, "experiments/four", PHONE);
  for (const [table, figures] of [
    [group(page, "Differences", "solved"), 2],
    [region(page, "Arms"), 2],
  ]) {
    const cells = row(table, "best").locator("td");
    await shows(cells.first(), /\d/);
    const { x, width } = await cells.nth(figures - 1).boundingBox();
    assert.ok(x + width <= PHONE.viewport.width, `it ends at ${x + width}`);
  }
  const dots = region(page, "Arms").locator(".keyed circle");
  const fills = await dots.evaluateAll((all) => all.map((it) => it.getAttribute("fill")));
  const hues = fills.map((it) => Number(/(\d+)\)/.exec(it)[1]));
  const isRedOrGreen = (hue) => hue < 60 || hue > 340 || (hue > 110 && hue < 190);
  assert.deepEqual([hues.length, hues.filter(isRedOrGreen)], [4, []]);
});

test("six arms with long names and values in the millions are legible", async (t) => {
  for (const screen of [{}, { ...PHONE, colorScheme: "dark" }]) {
    const page = await open(t, proxy, "experiments/six", screen);
    await shows(row(group(page, "Differences", "revenue"), LONG[1]), "+1,500,000", "3,000,000");
    await shows(region(page, "Outcome against latency"), "10,000,000", ...LONG);
    const dots = region(page, "Arms").locator(".keyed circle");
    const colours = await dots.evaluateAll((all) => all.map((it) => getComputedStyle(it).fill));
    assert.equal(new Set(colours).size, 6);
    const cutOff = (all) => all.filter((it) => it.scrollWidth > it.clientWidth).length;
    assert.equal(await page.locator("tbody th").evaluateAll(cutOff), 0);
    assert.deepEqual(await illegibleLabels(page, LABELS), []);
    assert.deepEqual(await brokenNumbers(page, "td"), []);
    assert.equal(await overflow(page), 0);
  }
});

test("the chosen segment and metrics outlast a reload", async (t) => {
  const page = await open(t, proxy, "experiments/four");
  const segments = region(page, "Segments");
  await shows(segments.getByRole("table"), "file 200 units", "text 200 units");
  await field(page, "Segment by").selectOption("header:X-Plan");
  await segments.getByLabel("Metric").selectOption("stars");
  await region(page, "Over time").getByLabel("Metric").selectOption("modalgate.latency_ms");
  await page.reload();
  await shows(group(page, "Segments", "free"), "320 units", /near \S+ −\S+ Worse/);
  await shows(group(page, "Segments", "pro"), "80 units", /best \S+ Too few units/);
  await becomes(() => page.getByRole("img", { name: /^modalgate.latency_ms in / }).count(), 3);
});

test("a rollout's steps show as it takes them, while the phase menu stays open", async (t) => {
  const page = await open(t, proxy, "experiments/ramp");
  await shows(region(page, "Rollout"), "get 40% of units", "Started at 40%", "has 0 of 5 units");
  const planned = page.getByRole("list", { name: "Planned steps" });
  const present = planned.locator("[aria-current=step]");
  await shows(planned, /^40% now 60%$/);
  await shows(present, "40%");
  await field(page, "Phase").click();
  await proxy.sendUnits("c", 24);
  await shows(region(page, "Rollout"), "get 60% of units", "Ramped to 60%");
  await shows(planned, /^40% passed 60% now$/);
  await shows(present, "60%");
  await shows(field(page, "Phase"), /Running \w+ · 40\/60/, /Ended \w+ · 60\/40/);
  assert.ok(await isFocused(field(page, "Phase")));
  assert.ok(await field(page, "Phase").evaluate((it) => it.matches(":open")));
});

test("a phase that is chosen during a slow poll stays, and can be shared", async (t) => {
  const [running, ended] = (await proxy.api("experiments/ramp")).phases.map((it) => it.phase);
  const front = await startFront(proxy.admin);
  const page = await open(t, front, "experiments/ramp");
  const about = (page) => page.locator(".about").first();
  await shows(about(page), running);
  const release = await new Promise((held) => {
    front.intercept = (url) => url.endsWith("/experiments/ramp") && new Promise(held);
  });
  front.intercept = () => false;
  await field(page, "Phase").selectOption(ended);
  await shows(about(page), ended);
  const late = page.waitForResponse(/experiments\/ramp$/);
  release(false);
  await (await late).finished();
  await page.waitForResponse(/overview$/);
  await shows(about(page), ended);

  const shared = await open(t, front, page.url().split("#/")[1]);
  await shows(about(shared), ended);
  await shows(row(region(shared, "Arms"), "new"), "40%");
  assert.equal(await field(shared, "Phase").inputValue(), ended);
  await page.goBack();
  await shows(about(page), running);
});

test("a rollout that is rolled back keeps its planned steps, and is at none of them", async (t) => {
  const page = await open(t, proxy, "experiments/ramp");
  await act(page, "Stop…", "Stop");
  await shows(region(page, "Rollout"), "get 0% of units");
  await shows(page.getByRole("list", { name: "Planned steps" }), /^40% 60%$/);
  await act(page, "Resume…", "Resume");
  await shows(page.locator("[aria-current=step]"), "now");
});

test("a rollout that promotes its winner has passed every step", async (t) => {
  const sent = await proxy.sendUnits("e", 100);
  await proxy.feedback(sent, "solved", (it) => it.arm === "new");
  const page = await open(t, proxy, "experiments/auto");
  await shows(region(page, "Rollout"), "Arm new is promoted", "50% passed");
});

test("stopping asks first, and then diverted requests and fallbacks are counted", async (t) => {
  const stopped = async () => (await proxy.api("experiments/pair")).stopped;
  const { arm } = await proxy.send("d", [TEXT], { metadata: { do: "trap" } });
  const page = await open(t, proxy, "experiments/pair");
  await shows(row(region(page, "Arms"), arm).locator("td").nth(4), /^1$/);
  await button(page, "Stop…").click();
  await shows(
    page.getByRole("dialog", { name: "Stop pair?" }),
    "Everyone goes to the control, old",
  );
  await button(page, "Cancel").click();
  assert.equal(await stopped(), null);

  await act(page, "Stop…", "Stop");
  await shows(outcome(page), "Stopped pair. Everyone now goes to old.");
  assert.equal(await stopped(), "an operator stopped it");
  await proxy.sendUnits("d", 3);
  await shows(region(page, "Not measured"), "Diverted 3 requests");
  await shows(page.locator(".title"), "pair Stopped");

  await act(page, "Resume…", "Resume");
  await shows(outcome(page), "Resumed pair.");
  assert.equal(await stopped(), null);
});

test("promoting warns of an arm that has not won, and says when it fails", async (t) => {
  const front = await startFront(proxy.admin);
  const page = await open(t, front, "experiments/four");
  const dialog = page.getByRole("dialog");
  await button(page, "Promote…").click();
  await shows(dialog, "Arm best gets all traffic");
  await lacks(dialog, "has not won");
  await field(page, "Arm").selectOption("same");
  await shows(dialog, "Arm same has not won.");

  front.intercept = (url, response) => url.includes("/promote") && badGateway(response);
  await button(dialog, "Promote").click();
  await shows(dialog.getByRole("alert"), "HTTP 502", "The change may still have been made.");
  front.intercept = () => false;
  await button(dialog, "Promote").click();
  await shows(outcome(page), "Promoted same.");
  await shows(region(page, "Rollout"), "same is promoted", "An operator promoted it");
  assert.equal(await page.getByRole("list", { name: "Planned steps" }).count(), 0);
  await eventually(async () => assert.equal((await proxy.send("a")).arm, "same"));
});

test("an export is saved whole, or not at all", async (t) => {
  const front = await startFront(proxy.admin);
  const { phase } = await proxy.api("experiments/six");
  const page = await open(t, front, `experiments/six?phase=${phase}`);
  const saved = [];
  page.on("download", (it) => saved.push(it));
  front.intercept = (url, response) => {
    if (!url.includes("/export")) return false;
    response.writeHead(200).write("unit,arm\n", () => response.socket.end());
    return true;
  };
  await button(page, "Export CSV").click();
  await shows(outcome(page), "Nothing was exported. The proxy's answer broke off.");

  front.intercept = () => false;
  await button(page, "Export JSONL").click();
  await shows(outcome(page), `Exported six-${phase}.jsonl`);
  await becomes(() => saved.map((it) => it.suggestedFilename()), [`six-${phase}.jsonl`]);
  const lines = readFileSync(await saved[0].path(), "utf8")
    .trim()
    .split("\n");
  assert.deepEqual([lines.length, JSON.parse(lines[0]).phase], [260, phase]);
});
