// Headless Chromium, and what tests ask of a page.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { eventually, onEnd, PATIENCE_MS } from "./processes.js";

export const PHONE = { viewport: { width: 360, height: 740 }, isMobile: true, hasTouch: true };

const FLAGS = [
  "--disable-quic",
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-sync",
  "--no-proxy-server",
];

let browser;

async function launch() {
  const paths = process.env.PATH.split(delimiter).map((folder) => join(folder, "chromium"));
  const executablePath = paths.find(existsSync);
  assert.ok(executablePath, "chromium is not on the PATH; run scripts/test");
  const launched = await chromium.launch({ executablePath, args: FLAGS });
  onEnd(() => launched.close());
  return launched;
}

/**
 * A tab that lasts for the test `t`. That fails if the page throws, breaks its content security
 * policy, or asks another origin for anything.
 */
export async function openUrl(t, url, options) {
  browser ??= launch();
  const viewport = { width: 1280, height: 800 };
  const context = await (await browser).newContext({ viewport, timezoneId: "UTC", ...options });
  context.setDefaultTimeout(PATIENCE_MS);
  const page = await context.newPage();
  const faults = [];
  page.on("pageerror", (error) => faults.push(error.stack));
  page.on("console", (message) => {
    // The browser logs each refusal and outage, which tests bring about on purpose.
    const isFault = message.type() === "error" && !/^Failed to load resource/.test(message.text());
    if (isFault) faults.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== new URL(url).origin) faults.push(request.url());
  });
  t.after(async () => {
    await context.close();
    assert.deepEqual(faults, []);
  });
  await page.goto(url);
  return page;
}

/** The dashboard of a proxy, or of a front before one. */
export function open(t, { admin }, path = "", options = {}) {
  return openUrl(t, `${admin}/#/${path}`, options);
}

/** Follows a link as a person would who pasted it, and waits until its page is whole. */
export async function go(page, path) {
  await page.evaluate(async (path) => {
    location.hash = `/${path}`;
    await new Promise(requestAnimationFrame);
  }, path);
  await page.locator("h1").waitFor();
  await lacks(page.locator("main"), "Loading…");
}

async function textOf(locator) {
  return (await locator.innerText()).replace(/\s+/g, " ");
}

/** Waits until the element shows each of these texts or patterns. */
export function shows(locator, ...expected) {
  return eventually(async () => {
    const text = await textOf(locator);
    for (const it of expected) {
      assert.ok(it instanceof RegExp ? it.test(text) : text.includes(it), `no ${it} in: ${text}`);
    }
  });
}

export function lacks(locator, unwanted) {
  return eventually(async () => {
    const text = await textOf(locator);
    assert.ok(!text.includes(unwanted), `${unwanted} is in: ${text}`);
  });
}

/** Waits until `read` gives this value. */
export function becomes(read, expected) {
  return eventually(async () => assert.deepEqual(await read(), expected));
}

export function region(page, name) {
  return page.getByRole("region", { name, exact: true });
}

export function button(within, name) {
  return within.getByRole("button", { name, exact: true });
}

export function link(within, name) {
  return within.getByRole("link", { name, exact: true });
}

export function field(page, name) {
  return page.locator("input, select, textarea").and(page.getByLabel(name, { exact: true }));
}

export function row(within, header) {
  return within
    .locator("tr:has(td)")
    .filter({ has: within.page().locator("th", { hasText: header }) });
}

export function outcome(page) {
  return page.getByRole("status", { name: "Outcome" });
}

export function isFocused(locator) {
  return locator.evaluate((element) => element === document.activeElement);
}

/** Presses a button that asks first, and agrees. */
export async function act(page, name, verb) {
  await button(page, name).click();
  await button(page.getByRole("dialog"), verb).click();
}

/** Of the texts that `selector` finds: those that overprint another, or reach out of their figure. */
export function illegibleLabels(page, selector) {
  return page.locator(selector).evaluateAll((elements) => {
    const labels = elements.map((it) => ({ it, box: it.getBoundingClientRect() }));
    const overlap = (a, b) =>
      Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
      Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 1;
    const isBad = ({ it, box }) => {
      const frame = it.closest("figure").getBoundingClientRect();
      const isOutside = box.left < frame.left - 1 || box.right > frame.right + 1;
      return isOutside || labels.some((other) => other.it !== it && overlap(box, other.box));
    };
    return labels.filter(isBad).map(({ it }) => it.textContent);
  });
}

/** The numbers in tables that are broken over lines. */
export function brokenNumbers(page, selector) {
  return page.locator(selector).evaluateAll((cells) =>
    cells.flatMap((cell) => {
      const [walker, broken] = [document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), []];
      while (walker.nextNode()) {
        for (const { 0: number, index } of walker.currentNode.data.matchAll(/\d[\d,.]*%?/g)) {
          const range = new Range();
          range.setStart(walker.currentNode, index);
          range.setEnd(walker.currentNode, index + number.length);
          const lines = new Set([...range.getClientRects()].map((it) => it.top));
          if (lines.size > 1) broken.push(number);
        }
      }
      return broken;
    }),
  );
}

/** How far the page as a whole is wider than the screen. */
export async function overflow(page) {
  const width = await page.evaluate(() => document.documentElement.scrollWidth);
  return Math.max(0, width - page.viewportSize().width);
}
