// What QuickJS lacks, or has frozen in the component's snapshot. Every build bundles this first.

import { log } from "modalgate:policy/host@{{version}}";
import { getRandomU64 } from "wasi:random/random@0.2.0";

// The top level of each module runs while the component is built, when there is no host to call.
let hasHost = false;

/** @param {object} router what the policy exports */
export function finishBuild(router) {
  hasHost = true;
  for (const [name, call] of Object.entries(router)) {
    if (typeof call === "function") Reflect.set(router, name, withSourceLines(call));
  }
}

/**
 * The same function, whose errors give places in the source.
 * @param {Function} call
 */
function withSourceLines(call) {
  /** @this {unknown} */
  return function (/** @type {unknown[]} */ ...values) {
    try {
      return call.apply(this, values);
    } catch (error) {
      if (error instanceof Error) Reflect.defineProperty(error, "stack", { value: stackOf(error) });
      throw error;
    }
  };
}

/** @param {Error} error */
function stackOf({ stack = "" }) {
  /** @type {[first: number, file: string, line: number][]} */
  const runs = Reflect.get(globalThis, "modalgateSourceLines") ?? [];
  return stack.replace(/[^\s(]*bundle\.js:(\d+)(:\d+)?/g, (place, number) => {
    const [first, file, line] = runs.findLast(([first]) => first <= number) ?? [];
    return first && line ? `${file}:${line + (number - first)}` : place;
  });
}

// It keeps no state, since every instance would start with the same.
const seededAtBuild = Math.random;
Math.random = () => (hasHost ? Number(getRandomU64() >> 11n) / 2 ** 53 : seededAtBuild());

/** @param {unknown} value */
function show(value) {
  if (value instanceof Error) return `${value}\n${stackOf(value)}`.trimEnd();
  if (typeof value !== "object") return String(value);
  try {
    return JSON.stringify(value, (_, item) => {
      if (item instanceof Map || item instanceof Set) return [...item];
      return typeof item === "bigint" ? String(item) : item;
    });
  } catch {
    // A value that contains itself is no reason to fail a message.
    return Object.prototype.toString.call(value);
  }
}

/** @param {"debug" | "info" | "warn" | "error"} level */
function printer(level) {
  return (/** @type {unknown[]} */ ...values) => {
    if (hasHost) log(level, values.map(show).join(" "));
  };
}

globalThis.console = {
  debug: printer("debug"),
  log: printer("info"),
  info: printer("info"),
  warn: printer("warn"),
  error: printer("error"),
};
