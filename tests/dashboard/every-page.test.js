// What must hold on every page: callers' text stays text, times have a zone, and a keyboard will do.

import assert from "node:assert/strict";
import { after, before, test } from "node:test";
import { startAgent } from "./support/agent.js";
import {
  becomes,
  brokenNumbers,
  button,
  field,
  go,
  isFocused,
  link,
  open,
  outcome,
  overflow,
  PHONE,
  region,
  shows,
} from "./support/browser.js";
import { cleanUp } from "./support/processes.js";
import { bundled, file, startProxy, UNRULY } from "./support/proxy.js";

const MARKUP = `<img src=x onerror=alert(1)><b>${"w".repeat(50)}</b>`;

let proxy, pages, id;

before(async () => {
  const { url } = await startAgent("text/csv");
  const config = `
    groups.all.agents = ["desk"]
    [agents.desk]
    url = "${url}"
    policy = "triage"
    guards = [{ policy = "rate-limit", on = ["request"], settings = { limit = 999, window = "3650d", per = "header:X-Plan" } }]
    [experiments.trial]
    agents = ["desk"]
    metric = "solved"
    segments = ["header:X-Plan"]
    rollout = { steps = [50] }
    arms = [{ name = "old" }, { name = "new" }]`;
  proxy = await startProxy(config, {
    files: { "policies/triage.wasm": bundled("capability-only") },
  });
  await proxy.push("triage", UNRULY);
  const sent = await proxy.sendUnits("desk", 80);
  await proxy.feedback(sent, "solved", (it) => it.index % 2);
  const hostile = await proxy.send("desk", [file(MARKUP, "text/csv", "a")], {
    contextId: MARKUP,
    metadata: { do: "options", with: JSON.stringify({ label: MARKUP }) },
    headers: { "modalgate-unit": `javascript:${MARKUP}`, "x-plan": MARKUP },
  });
  for (const metric of [MARKUP, "__proto__"]) await proxy.feedback([hostile], metric, () => 1);
  id = hostile.id;
  // Each with whether a caller's text is on it.
  pages = [
    ["", true],
    ["agents/desk", false],
    ["agents/all", false],
    ["messages", true],
    [`messages/${id}`, true],
    ["experiments", false],
    ["experiments/trial", true],
    ["policies", false],
    ["policies/triage", true],
    [`state/${encodeURIComponent("agents.desk/guards/rate-limit")}`, false],
    ["try", false],
    ["usage", false],
    [`policies/${encodeURIComponent(MARKUP)}`, true],
    [`experiments/trial?phase=${encodeURIComponent(MARKUP)}`, true],
  ];
});
after(cleanUp);

test("callers' text stays text, and stays within a phone's screen", async (t) => {
  const page = await open(t, proxy, "", { ...PHONE, colorScheme: "dark" });
  const check = async (path) => {
    assert.equal(await page.locator("img, b, [style], a[href]:not([href^='#/'])").count(), 0, path);
    assert.equal(await overflow(page), 0, path);
    assert.deepEqual(await brokenNumbers(page, "td.number"), [], path);
  };
  for (const [path, hasMarkup] of pages) {
    await go(page, path);
    if (hasMarkup) await shows(page.locator("main"), MARKUP);
    await check(path);
  }
  await go(page, "try");
  await field(page, "Text").fill(MARKUP);
  const upload = {
    name: `${MARKUP}.csv`.replace("/", ""),
    mimeType: "text/csv",
    buffer: Buffer.from("a"),
  };
  await field(page, "Drop files here, or choose some").setInputFiles(upload);
  await button(page, "Try it").click();
  await shows(region(page, "What the agent would get"), MARKUP, upload.name);
  await check("try");
});

test("the page comes with a policy that forbids turning strings into markup", async (t) => {
  const page = await open(t, proxy);
  const policy = (await page.reload()).headers()["content-security-policy"];
  assert.match(policy, /default-src 'none'.*require-trusted-types-for 'script'/);
  assert.doesNotMatch(policy, /unsafe/);
});

test("every time is the reader's, and names its zone", async (t) => {
  const page = await open(t, proxy, "", { timezoneId: "Asia/Kathmandu" });
  for (const [path] of pages) {
    await go(page, path);
    const text = await page.locator("body").evaluate((body) => {
      const walker = document.createTreeWalker(body, NodeFilter.SHOW_TEXT);
      const texts = [];
      while (walker.nextNode())
        if (!walker.currentNode.parentElement.closest("pre")) texts.push(walker.currentNode.data);
      return texts.join("\n");
    });
    const times = text.match(/(?<![\w:.+])\d\d:\d\d(:\d\d)?\b( GMT\+5:45)?/g);
    assert.deepEqual(
      times.filter((it) => !it.endsWith("GMT+5:45")),
      [],
      path,
    );
  }
  const [{ at_ms }] = (await proxy.api(`decisions?id=${id}`)).decisions;
  const local = new Date(at_ms + 345 * 60_000).toISOString().slice(11, 19);
  await go(page, `messages/${id}`);
  await shows(region(page, "What happened"), `${local} GMT+5:45`);
});

test("every control has a name, and Tab reaches each with a visible focus", async (t) => {
  const page = await open(t, proxy, "", { viewport: { width: 700, height: 800 } });
  for (const [path] of pages.slice(0, 12)) {
    await go(page, path === "messages" ? "messages?id=desk-1" : path);
    const tree = await page.locator("body").ariaSnapshot();
    assert.doesNotMatch(tree, /- (link|button|textbox|combobox|table|img)(:|$| \[)/m, path);
    assert.equal(await page.locator("h1").count(), 1, path);

    const controls = page.locator(
      ":is(a[href], button, input, select, textarea, summary, .scrolls):visible:not([aria-hidden])",
    );
    const unreached = await controls.evaluateAll((all) => {
      window.unreached = new Set(all);
      document.onkeyup = () => {
        const focused = document.activeElement;
        const { outlineStyle } = getComputedStyle(focused.closest("label") ?? focused);
        if (outlineStyle !== "none") window.unreached.delete(focused);
      };
      return all.length;
    });
    await button(page, "Skip to the content").focus();
    await page.keyboard.press("Shift");
    for (let left = unreached - 1; left > 0; left--) await page.keyboard.press("Tab");
    assert.deepEqual(
      await page.evaluate(() => [...window.unreached].map((it) => it.outerHTML)),
      [],
      path,
    );
  }
});

test("in a table that scrolls, the focus is never under the names or past the edge", async (t) => {
  const page = await open(t, proxy, "", { viewport: { width: 420, height: 800 } });
  const startIsInSight = (link) => {
    const { left, top, height } = link.getClientRects()[0];
    return [2, 20].every((x) =>
      link.contains(document.elementFromPoint(left + x, top + height / 2)),
    );
  };
  for (const path of ["messages?id=desk-1", "policies/triage"]) {
    await go(page, path);
    // As after any key, the focus is then one that shows.
    await page.keyboard.press("Shift");
    const link = page.locator("td a").last();
    for (const covered of ["left", "right"]) {
      await link.evaluate((link, side) => {
        link.blur();
        const [scroller, { left }] = [link.closest(".scroll"), link.getBoundingClientRect()];
        scroller.scrollLeft += left - scroller.getBoundingClientRect()[side] + 10;
      }, covered);
      await link.focus();
      await becomes(() => link.evaluate(startIsInSight), true);
    }
  }
});

test("an operator's round takes a keyboard alone", async (t) => {
  const page = await open(t, proxy);
  const { keyboard } = page;
  const reach = async (target, key = "Tab") => {
    await target.waitFor();
    for (let presses = 0; !(await isFocused(target)); presses++) {
      assert.ok(presses < 100, `${target} cannot be reached`);
      await keyboard.press(key);
    }
  };
  const press = async (target, key) => {
    await reach(target, key);
    await keyboard.press("Enter");
  };
  const arrives = async (title) => {
    await becomes(() => page.title(), `${title} · modalgate`);
    assert.ok(await isFocused(page.locator("h1")), title);
  };
  const visit = async (title) => {
    await press(link(page.getByRole("banner"), title), "Shift+Tab");
    await arrives(title);
  };

  await page.locator("h1").waitFor();
  await press(button(page, "Skip to the content"));
  await arrives("Overview");

  await visit("Messages");
  await reach(field(page, "Id or unit"));
  await keyboard.type("desk-3\n");
  await shows(page.getByRole("navigation", { name: "Paging" }), /^1 message$/);
  await press(page.locator("tbody th a"));
  await arrives("Message");

  await visit("Experiments");
  await press(link(page, "trial"));
  await arrives("trial");
  await press(button(page, "Stop…"));
  await becomes(() => isFocused(button(page, "Cancel")), true);
  await keyboard.press("Escape");
  await becomes(() => isFocused(button(page, "Stop…")), true);
  await keyboard.press("Space");
  await press(button(page, "Stop"));
  await shows(outcome(page), "Stopped trial.");
  await reach(field(page, "Phase"));
  await keyboard.press("ArrowDown");
  await page.waitForURL(/phase=/);
  assert.ok(await isFocused(field(page, "Phase")));

  await visit("Policies");
  await press(link(page, "triage"));
  await press(button(page, "Roll back…"));
  await press(button(page, "Roll back"));
  await shows(outcome(page), "triage now serves");

  await visit("Try a message");
  await reach(field(page, "Text"));
  await keyboard.type("hello");
  await press(button(page, "Try it"));
  await shows(region(page, "What the agent would get"), "hello");
  assert.ok(await isFocused(button(page, "Try it")));
});
