// A `modalgate serve` process in a folder of its own, and traffic for it.

import assert from "node:assert/strict";
import { createHash, randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { inRepository, run, start, temporaryFolder } from "./processes.js";

const BINARY = process.env.MODALGATE;
assert.ok(BINARY, "set MODALGATE to the path of the modalgate binary");

/** Without the developer's own settings for modalgate. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !name.startsWith("MODALGATE_")),
);

export const TEXT = { text: "hello" };

export function file(filename, mediaType, content) {
  return { raw: Buffer.from(content).toString("base64"), mediaType, filename };
}

export const TABLE = file("orders.csv", "text/csv", "item,price\nkettle,30\n");

export function bundled(name) {
  return readFileSync(inRepository(`policies/dist/${name}.wasm`));
}

/** A policy that does whatever the message's `do` metadata says. */
export const UNRULY = readFileSync(inRepository("tests/guests/unruly.wasm"));

export function digest(component) {
  return createHash("sha256").update(component).digest("hex").slice(0, 12);
}

export function modalgate(args, cwd) {
  return run(BINARY, args, { cwd, env });
}

let cache;

/** `token` is the admin token, if the configuration has one. `policies` has more keys for that table. */
export async function startProxy(config, { files = {}, token, policies } = {}) {
  const proxy = new RunningProxy(token);
  proxy.configure(config, policies);
  for (const [name, content] of Object.entries(files)) proxy.write(name, content);
  await proxy.start();
  return proxy;
}

class RunningProxy {
  folder = temporaryFolder();

  constructor(token) {
    this.token = token;
  }

  /** After a stop, it comes back at the same admin address. */
  async start() {
    const admin = this.admin ? new URL(this.admin).host : "127.0.0.1:0";
    const args = ["serve", "--listen=127.0.0.1:0", `--admin-listen=${admin}`, "--log-format=json"];
    const isReady = (line) => line.includes('"listening"');
    const options = { cwd: this.folder, env, stream: "stderr", isReady };
    const { child, line, stop } = await start(BINARY, args, options);
    const listening = JSON.parse(line);
    Object.assign(this, { child, stop, url: listening.traffic, admin: listening.admin });
  }

  /** A loaded machine must not make a policy miss its deadline, and each is compiled once. */
  configure(config, policies) {
    cache ??= temporaryFolder();
    const keys = ['timeout = "30s"', `cache = ${JSON.stringify(cache)}`, policies].filter(Boolean);
    this.write("modalgate.toml", `policies = { ${keys} }\n${config}`);
  }

  write(name, content) {
    const path = join(this.folder, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(`${path}.new`, content);
    renameSync(`${path}.new`, path);
  }

  async api(path, options = {}) {
    const headers = this.token ? { authorization: `Bearer ${this.token}` } : {};
    const response = await fetch(`${this.admin}/api/v1/${path}`, { headers, ...options });
    assert.ok(response.ok, await response.clone().text());
    return response.json();
  }

  push(name, component, { stage = false } = {}) {
    return this.api(`policies/${name}?stage=${stage}`, { method: "PUT", body: component });
  }

  async post(path, body, headers) {
    const response = await fetch(`${this.url}/${path}`, {
      method: "POST",
      headers: { "content-type": "application/json", ...headers },
      body: JSON.stringify(body),
    });
    return { headers: response.headers, status: response.status, body: await response.json() };
  }

  /** Gives the request's id, and its arm and policy. */
  async send(route, parts = [TEXT], { headers, ...more } = {}) {
    const message = { messageId: randomUUID(), role: "ROLE_USER", parts, ...more };
    const call = { jsonrpc: "2.0", id: 1, method: "SendMessage", params: { message } };
    const reply = await this.post(`agents/${route}/`, call, { "a2a-version": "1.0", ...headers });
    const [id, arm, policy] = ["request-id", "arm", "policy"].map((name) =>
      reply.headers.get(`modalgate-${name}`),
    );
    return { id, arm: arm?.split("/")[1], policy };
  }

  /** Sends a message for each of `count` units, whose arms are the same in every run. */
  async sendUnits(route, count, messageOf = () => ({})) {
    const sent = [];
    const sender = async () => {
      while (sent.length < count) {
        const unit = { index: sent.length, unit: `${route}-${sent.length}` };
        sent.push(unit);
        const { parts, headers, ...more } = messageOf(unit.index);
        const all = { ...more, headers: { "modalgate-unit": unit.unit, ...headers } };
        Object.assign(unit, await this.send(route, parts, all));
      }
    };
    await Promise.all(Array.from({ length: 8 }, sender));
    return sent;
  }

  async feedback(sent, metric, valueFor) {
    const batch = sent.map((it) => ({ request_id: it.id, metric, value: valueFor(it) }));
    const { body } = await this.post("feedback", batch);
    assert.equal(body.stored, sent.length, JSON.stringify(body));
  }
}

/** For feedback: from -0.5 to 0.5, and the same in every run. */
export const noise = (index) => ((index * 7919) % 101) / 100 - 0.5;
