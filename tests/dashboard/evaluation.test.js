// The pages that `eval compare` and `eval curve` write.

import assert from "node:assert/strict";
import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { after, test } from "node:test";
import { pathToFileURL } from "node:url";
import { brokenNumbers, illegibleLabels, openUrl, overflow, PHONE } from "./support/browser.js";
import { cleanUp, temporaryFolder } from "./support/processes.js";
import { modalgate } from "./support/proxy.js";

after(cleanUp);

/** Runs the command on a results file for each `[path, seconds]`, and gives its page's URL. */
async function report(command, results) {
  const folder = temporaryFolder();
  for (const [path, seconds] of results) {
    const lines = Array.from({ length: 120 }, (_, id) => {
      const category = ["warranty_and_returns", "assembly"][id % 2];
      return JSON.stringify({
        id,
        category,
        correct: id % 3 > 0,
        latency_s: seconds + id / 1e4,
        bytes: 1234567,
      });
    });
    mkdirSync(dirname(join(folder, path)), { recursive: true });
    writeFileSync(join(folder, path), lines.join("\n"));
  }
  await modalgate(["eval", command, ...results.map(([path]) => path), "--html=page.html"], folder);
  return pathToFileURL(join(folder, "page.html")).href;
}

test("on a phone, a comparison's tables keep their numbers whole", async (t) => {
  const results = [
    ["capability-only.jsonl", 12.345],
    ["text-bottleneck.jsonl", 123.456],
  ];
  const page = await openUrl(t, await report("compare", results), PHONE);
  assert.ok((await page.locator("td", { hasText: "66.7%" }).count()) > 0);
  assert.deepEqual(await brokenNumbers(page, "td"), []);
  assert.equal(await overflow(page), 0);
  const sizeOnScreen = (it) =>
    Number.parseFloat(getComputedStyle(it).fontSize) * it.getScreenCTM().a;
  for (const text of await page.locator("svg > text:not([transform])").all()) {
    assert.ok((await text.evaluate(sizeOnScreen)) >= 11.9);
  }
  assert.deepEqual(await illegibleLabels(page, "svg text"), []);
});

test("a curve tells apart points that lie close together, and files of one name", async (t) => {
  const paths = ["monday/native", "friday/native", "text-bottleneck", "threshold", "adaptive"];
  const url = await report(
    "curve",
    paths.map((path, index) => [`${path}.jsonl`, 2 + index / 100]),
  );
  for (const screen of [{}, PHONE]) {
    const page = await openUrl(t, url, screen);
    const names = await page.locator("td:first-child").allInnerTexts();
    assert.equal(new Set(names).size, paths.length, names.join());
    const labels = await page.locator("svg text").allTextContents();
    assert.deepEqual(
      names.filter((name) => !labels.includes(name)),
      [],
    );
    assert.deepEqual(await illegibleLabels(page, "svg text"), []);
  }
});
