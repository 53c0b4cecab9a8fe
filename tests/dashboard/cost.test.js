// What messages cost, what judges make of them, and what `adaptive` learns by topic.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { after, before, test } from "node:test";
import { startAgent } from "./support/agent.js";
import {
  becomes,
  brokenNumbers,
  field,
  go,
  lacks,
  link,
  open,
  overflow,
  PHONE,
  region,
  row,
  shows,
} from "./support/browser.js";
import { startFront } from "./support/front.js";
import { cleanUp, eventually, onEnd } from "./support/processes.js";
import { file, startProxy, TABLE, TEXT, UNRULY } from "./support/proxy.js";

const MARKUP = `<img src=x onerror=alert(1)><b>${"w".repeat(50)}</b>`;
const TOPICS = 48;

let url, proxy, units, scripted;

/** A text that ends in a number gets a vector that is unlike any other number's. */
async function startEmbedder() {
  const server = createServer(async (request, response) => {
    const data = [(await json(request)).input].flat().map((text, index) => {
      const embedding = Array(384)
        .fill(0)
        .with(Number(/\d*$/.exec(text)[0]), 1);
      return { index, embedding };
    });
    response.setHeader("content-type", "application/json").end(JSON.stringify({ data }));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  onEnd(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${server.address().port}`;
}

before(async () => {
  ({ url } = await startAgent("text/csv"));
  // A judge echoes what it is told, so its prompt has the first number of its answer.
  const config = `
    embedder = { kind = "openai", url = "${await startEmbedder()}", model = "numbers" }
    transcoders.expert = { kind = "agent", agent = "listener" }
    [agents]
    critic = { url = "${url}", price.message = 0.5 }
    listener = { url = "${url}", input_modes = ["text/plain", "audio/wav"], price.audio = 0.25 }
    scripted = { url = "${url}", policy = "unruly", price.message = 1200.000012 }
    deaf = { url = "${url}", price.message = 0.001, transcoders.audio = "expert" }
    inbox = { url = "${url}", policy = "adaptive", settings.metric = "solved", price.message = 0.000012 }
    [agents.desk]
    url = "${url}"
    price = { message = 0.000012, file = 0.00003 }
    judge = { agent = "critic", metric = "quality", share = 1, prompt = "Say 0.75" }
    [experiments.trial]
    agents = ["desk"]
    metric = "quality"
    segments = ["modality"]
    arms = [{ name = "native" }, { name = "text", policy = "text-bottleneck" }]`;
  proxy = await startProxy(config, { files: { "policies/unruly.wasm": UNRULY } });

  const script = [
    ["record", MARKUP, 0.000034],
    ["options", { probability: 0.05 }],
  ];
  const metadata = { do: "script", with: JSON.stringify(script) };
  scripted = await proxy.send("scripted", [TEXT], { metadata });
  units = await proxy.sendUnits("desk", 100, () => ({ parts: [TABLE] }));
  await eventually(async () => {
    const { arms } = await proxy.api("experiments/trial");
    assert.equal(arms[0].metrics.quality.n + arms[1].metrics.quality.n, 100);
  });
});
after(cleanUp);

const table = (page, name) => page.getByRole("table", { name, exact: true });

const group = (page, name, title) =>
  table(page, name).locator("tbody", { has: page.getByText(title, { exact: true }) });

test("usage has every digit and a total, by caller, agent or arm", async (t) => {
  const page = await open(t, proxy);
  await link(page, "Usage").click();
  await field(page, "Period").selectOption("The last 24 hours");
  const native = units.filter((it) => it.arm === "native").length;
  const desk = 100 * 0.500012 + native * 0.00003;
  const total = `1,${(desk + 200.000012).toFixed(6)} 101`;
  await shows(table(page, "Usage"), `Total ${total} Unverified callers ${total}`);

  await field(page, "By").selectOption("Agent");
  await shows(
    table(page, "Usage"),
    `Total ${total} scripted 1,200.000012 1 desk ${desk.toFixed(6)} 100`,
  );
  await field(page, "By").selectOption("Arm");
  await page.reload();
  await shows(
    table(page, "Usage"),
    "In no experiment 1,200.000012 1",
    `trial/native ${(native * 0.500042).toFixed(6)} ${native}`,
  );
  await link(page, "trial/text").click();
  await shows(table(page, "Messages"), "arm text");
  await lacks(table(page, "Messages"), "arm native");
});

test("a month is the proxy's, in UTC, and a long list keeps its whole total", async (t) => {
  const front = await startFront(proxy.admin);
  const overview = { ...(await proxy.api("overview")), now_ms: Date.parse("2020-01-31T23:00:00Z") };
  const usage = Array.from({ length: 250 }, (_, at) => ({
    key: MARKUP + at,
    messages: 2,
    cost: 0.1,
  }));
  const answers = {
    "/api/v1/overview": overview,
    "/api/v1/usage?since=2020-01-01&until=2020-02-01&by=caller": { usage },
    "/api/v1/usage?since=2019-12-01&until=2020-01-01&by=caller": { usage: usage.slice(0, 3) },
  };
  front.intercept = (path, response) =>
    path in answers && response.end(JSON.stringify(answers[path]));
  const page = await open(t, front, "usage", { ...PHONE, timezoneId: "Asia/Tokyo" });
  const main = page.locator("main");
  await shows(
    main,
    "January 2020, in UTC.",
    "The total is of all 250.",
    `Total 25.0 500 ${MARKUP}0 0.1 2`,
  );
  assert.equal(await page.locator("img, b").count(), 0);
  assert.equal(await overflow(page), 0);
  await field(page, "Period").selectOption("Last month");
  await shows(main, "December 2019, in UTC.", "Total 0.3 6");

  front.intercept = () => false;
  await go(page, "usage?period=never");
  await shows(main, "There is no such period.");
});

test("with no price, usage says so and no page shows a cost", async (t) => {
  const free = await startProxy(`
    agents.desk.url = "${url}"
    experiments.trial = { agents = ["desk"], arms = [{ name = "old" }, { name = "new" }] }`);
  const page = await open(t, free, "usage");
  const main = page.locator("main");
  await shows(
    main,
    "No usage in this period. Usage is counted only while an agent or a transcoder has a price.",
  );
  const { id } = await free.send("desk");
  await shows(main, "Nothing had a price when the latest message came.");
  for (const path of ["messages", `messages/${id}`, "experiments", "experiments/trial"]) {
    await go(page, path);
    await shows(main, "desk");
    await lacks(main, "Cost");
  }
});

test("a message shows its cost, its probability, its metrics and its consultation's cost", async (t) => {
  const page = await open(t, proxy, "messages?agent=scripted");
  await shows(table(page, "Messages"), "Latency Cost", "1,200.000012");
  await go(page, `messages/${scripted.id}`);
  const story = region(page, "What happened");
  await shows(story, "a probability of 0.05", `Metrics ${MARKUP} 0.000034`, "Cost 1,200.000012");

  const { id } = await proxy.send("deaf", [file("call.wav", "audio/wav", "sound")]);
  await go(page, `messages/${id}`);
  await shows(
    story,
    /Consulted listener .* at a cost of 0\.25 /,
    "Cost 0.251 Includes the consultations",
  );
});

test("a judge's decision leads to the request that it rated", async (t) => {
  const page = await open(t, proxy, "messages?agent=critic");
  await shows(table(page, "Messages"), "critic as a judge");
  await page.locator("tbody th a").first().click();
  const story = region(page, "What happened");
  await shows(story, "critic was asked to rate the answer to", "Metrics quality 0.75", "Cost 0.5");
  await story.locator("code a").click();
  await shows(story, "to desk", /Cost 0\.0000[14]2$/);
});

test("an experiment has cost right after its deciding metric, and names what the judge missed", async (t) => {
  for (const path of ["experiments", "experiments/trial"]) {
    const page = await open(t, proxy, path);
    const titles = table(page, "Differences").locator(".group strong");
    await becomes(async () => (await titles.allInnerTexts()).slice(0, 2), ["quality", "Cost"]);
    const cost = group(page, "Differences", "Cost");
    await shows(
      cost,
      "lower is better",
      "native 0.0000420 Control",
      "text 0.0000120 −0.0000300 Better",
    );
  }
  const page = await open(t, proxy, "experiments/trial");
  await shows(
    group(page, "Differences", "Not judged for quality"),
    "the judge gave no value",
    "native 0 Control",
  );
  await region(page, "Segments").getByLabel("Metric").selectOption({ label: "Cost" });
  await shows(table(page, "Segments"), "−0.0000300");
});

test("adaptive shows every topic with its cost, and its large value takes little room", async (t) => {
  const sent = [];
  for (let at = 0; at < 2 * TOPICS; at++) {
    sent.push(await proxy.send("inbox", [{ text: `question ${at % TOPICS}` }, TABLE]));
  }
  await proxy.feedback(sent, "solved", () => 1);
  const { tallies } = await proxy.api("state?scope=agents.inbox/adaptive&limit=1000");
  assert.ok(tallies.length > 200);
  const page = await open(t, proxy, "policies/adaptive", PHONE);
  await becomes(() => table(page, "Outcomes").locator("tr:has(td)").count(), tallies.length);
  const { label } = tallies.at(-1);
  assert.match(label, /^file\/normal\/\w+\/(text|native)\/0$/);
  await shows(row(group(page, "Outcomes", "Cost"), label), `${label} 0.0000120`);
  await page.getByText("What it remembers").click();
  const topics = row(table(page, "Keys"), "topics");
  await shows(topics, /2\d\.\d kB in all/);
  assert.ok((await topics.boundingBox()).height < 120);
});

test("all of it fits a phone, and a metric's name stays text", async (t) => {
  const page = await open(t, proxy, "", PHONE);
  const [judge] = (await proxy.api("decisions?agent=critic&limit=1")).decisions;
  const messages = [scripted.id, judge.request_id].map((id) => `messages/${id}`);
  for (const path of [
    "usage?by=arm",
    "messages",
    ...messages,
    "experiments/trial",
    "policies/adaptive",
  ]) {
    await go(page, path);
    assert.equal(await page.locator("img, b").count(), 0, path);
    assert.equal(await overflow(page), 0, path);
    assert.deepEqual(await brokenNumbers(page, "td.number"), [], path);
  }
});
