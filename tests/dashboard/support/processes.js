// Programs and folders that last as long as one test file, and waiting for conditions.

import { execFile, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";

/** Only a failing test waits this long. */
export const PATIENCE_MS = 60_000;

const cleanups = [];

/** The last to be added runs first. */
export function onEnd(cleanup) {
  cleanups.push(cleanup);
}

export async function cleanUp() {
  while (cleanups.length > 0) await cleanups.pop()();
}

export function inRepository(path) {
  return fileURLToPath(new URL(`../../../${path}`, import.meta.url));
}

export function temporaryFolder() {
  const folder = mkdtempSync(join(tmpdir(), "modalgate-dashboard-"));
  onEnd(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

/** Gives what the program printed, and throws if it failed. */
export async function run(program, args, options) {
  return (await promisify(execFile)(program, args, options)).stdout;
}

/** Starts a server, and gives it with the first line on `stream` that `isReady` accepts. */
export async function start(program, args, { stream, isReady, ...options }) {
  const child = spawn(program, args, { stdio: ["ignore", "pipe", "pipe"], ...options });
  const ended = once(child, "close");
  const stop = async () => {
    child.kill("SIGKILL");
    await ended;
  };
  onEnd(stop);
  const printed = [];
  const line = await new Promise((resolve, reject) => {
    for (const name of ["stdout", "stderr"]) {
      createInterface(child[name]).on("line", (line) => {
        printed.push(line);
        if (name === stream && isReady(line)) resolve(line);
      });
    }
    ended.then(() => reject(new Error(`${program} ended:\n${printed.join("\n")}`)), reject);
  });
  return { child, line, stop };
}

/** Tries until `check` does not throw, and gives its result. */
export async function eventually(check) {
  const deadline = Date.now() + PATIENCE_MS;
  for (;;) {
    try {
      return await check();
    } catch (error) {
      if (Date.now() > deadline) throw error;
      await sleep(50);
    }
  }
}
