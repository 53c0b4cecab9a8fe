// The policy interface of wit/policy.wit in plain TypeScript. `modalgate policy new` wrote this file.

import * as host from "modalgate:policy/host@1.3.0";
import type * as types from "modalgate:policy/types@1.3.0";

export type {
  Attempt,
  Entity,
  Field,
  Health,
  Load,
  Prices,
  Response,
  Tally,
} from "modalgate:policy/host@1.3.0";
export type { Decision, Modality } from "modalgate:policy/types@1.3.0";

// What a policy is told

/** One part of the message. Its content is fetched from the host when it is asked for. */
export class Part {
  readonly index: number;
  readonly modality: types.Modality;
  readonly mediaType: string;
  readonly filename: string | null;
  /** In bytes. A part that is given by URL has none. */
  readonly size: number | null;
  readonly url: string | null;
  readonly transcodable: boolean;

  constructor(part: types.Part, index: number) {
    this.index = index;
    this.modality = part.modality;
    this.mediaType = part.mediaType;
    this.filename = part.filename;
    this.size = part.size === null ? null : Number(part.size);
    this.url = part.url;
    this.transcodable = part.transcodable;
  }

  get isFile(): boolean {
    return this.modality !== "text" && this.modality !== "data";
  }

  /** A text part's text, or a data part's JSON. It is empty for a file. */
  get text(): string {
    return host.text(this.index) ?? "";
  }

  /** A data part's value, and null for any other part. */
  get data(): unknown {
    return this.modality === "data" ? decode(host.text(this.index)) : null;
  }

  /** The bytes of an inline file. A file that is given by URL has none. */
  read(offset = 0, length = this.size ?? 0): Uint8Array {
    return host.bytes(this.index, BigInt(offset), length);
  }

  metadata(key: string): unknown {
    return decode(host.partMetadata(this.index, key));
  }

  /** The file's text, from the named transcoder or else the usual one. Throws if there is none. */
  transcript(transcoder?: string): string {
    return host.transcript(this.index, transcoder ?? null);
  }

  /** The words in the file, as the text that `mask` takes. Throws if it cannot be read. */
  fileText(): string {
    return host.fileText(this.index);
  }

  transcoderLoad(transcoder?: string): host.Load | null {
    return host.transcoderLoad(this.index, transcoder ?? null);
  }

  /** The media types that `convert` can turn this part into. */
  conversions(): string[] {
    return host.conversions(this.index);
  }
}

/** An agent that the message may go to. */
export class Agent {
  readonly index: number;
  readonly name: string;
  readonly inputModes: string[];
  readonly outputModes: string[];
  private readonly accepted: boolean[];

  constructor(agent: types.Agent, index: number) {
    this.index = index;
    this.name = agent.name;
    this.inputModes = agent.inputModes;
    this.outputModes = agent.outputModes;
    this.accepted = agent.accepts;
  }

  /** Whether the agent's card declares the part's media type. It is always true for text. */
  accepts(part: Part): boolean {
    return this.accepted[part.index] === true;
  }

  card(): unknown {
    return decode(host.card(this.index));
  }

  health(): host.Health {
    return host.agentHealth(this.index) as host.Health;
  }

  /** What the part would cost at this agent, as it came and as text. */
  price(part: Part): host.Prices {
    return host.price(part.index, this.index);
  }
}

export class Request {
  readonly parts: Part[];
  readonly agents: Agent[];
  readonly priority: number | null;
  readonly caller: string | null;
  readonly contextId: string | null;
  readonly acceptedOutputModes: string[];

  constructor(request: types.Request) {
    this.parts = request.parts.map((part, index) => new Part(part, index));
    this.agents = request.agents.map((agent, index) => new Agent(agent, index));
    this.priority = request.priority;
    this.caller = request.caller;
    this.contextId = request.contextId;
    this.acceptedOutputModes = request.acceptedOutputModes;
  }

  /** The text parts, joined by line breaks. */
  get text(): string {
    const texts = this.parts.filter((part) => part.modality === "text");
    return texts.map((part) => part.text).join("\n");
  }

  /** The first of the agents that accept the most parts. */
  bestAgent(): Agent {
    const accepted = (agent: Agent) => this.parts.filter((part) => agent.accepts(part)).length;
    return this.agents.reduce((best, agent) => (accepted(agent) > accepted(best) ? agent : best));
  }

  /** The actions that forward every part as it came. */
  unchanged(): Action[] {
    return this.parts.map(native);
  }

  /** A value of the message's metadata, or else of the request's. */
  metadata(key: string): unknown {
    return decode(host.metadata(key));
  }

  header(name: string): string | null {
    return host.header(name);
  }

  /** A claim of the caller's verified JWT. */
  claim(name: string): unknown {
    return decode(host.claim(name));
  }

  stage(): "request" | "route" | "forward" | "reply" {
    return host.currentStage();
  }

  continuesTask(): boolean {
    return host.continuesTask();
  }

  /** The earlier attempts, when the message is being decided again. */
  attempts(): host.Attempt[] {
    return host.attempts();
  }

  /** All that the sender wrote outside the parts' content, such as metadata and file names. */
  fields(): host.Field[] {
    return host.fields();
  }

  /** The task that the message or the reply belongs to, once it has one. */
  taskId(): string | null {
    return host.taskId();
  }

  /** Whether the parts are the agent's, and not the caller's or their echo in a history. */
  fromAgent(): boolean {
    return host.fromAgent();
  }

  /** Whether more of this text will follow. The `release` option says how much of it may go on. */
  isUnfinished(): boolean {
    return host.isUnfinished();
  }
}

function decode(json: string | null): unknown {
  return json === null ? null : JSON.parse(json);
}

// What becomes of each part

export type Action = types.Action & {
  convert?: { mediaType: string; maxSide: number | null };
  mask?: number[][];
};

/** Forwards the part as it came. */
export function native(): Action {
  return { tag: "native" };
}

/** Forwards the part as text. The plan fails if the transcoder does not take the part. */
export function transcode(transcoder?: string): Action {
  return { tag: "transcode", val: transcoder ?? null };
}

/** Transcodes a file that has a transcoder, and forwards any other part as it came. */
export function asText(part: Part): Action {
  return part.transcodable && part.isFile ? transcode() : native();
}

/** Forwards this text in the part's place. */
export function replace(text: string): Action {
  return { tag: "replace", val: text };
}

/** Forwards these A2A 1.0 parts, such as `{ data: {} }`, in the part's place. */
export function rewrite(parts: object[]): Action {
  return { tag: "rewrite", val: JSON.stringify(parts) };
}

export function omit(): Action {
  return { tag: "omit" };
}

/** Forwards the file in another format. `maxSide` scales a picture down, in pixels. */
export function convert(mediaType: string, maxSide?: number): Action {
  return { tag: "native", convert: { mediaType, maxSide: maxSide ?? null } };
}

/** Forwards the file without its hidden data, and without the words at these indexes into its `fileText`. */
export function mask(text = "", ranges: [number, number][] = []): Action {
  const bytes = offsets(text);
  return { tag: "native", mask: ranges.map((range) => range.map((index) => bytes[index])) };
}

/** For each index into the text, the offset in UTF-8, by which the host counts. */
function offsets(text: string): number[] {
  const all = [0];
  for (let index = 0; index < text.length; index++) {
    const unit = text.charCodeAt(index);
    const isHalf = unit >= 0xd800 && unit < 0xe000;
    all.push(all[index] + (unit < 0x80 ? 1 : unit < 0x800 || isHalf ? 2 : 3));
  }
  return all;
}

// What becomes of the message

export interface ForwardOptions {
  /** By default, the first on offer. */
  agent?: Agent;
  reason?: string;
  headers?: Record<string, string>;
  label?: string;
  retry?: boolean;
  /**
   * New texts, by index in `request.fields()`. With it, even empty, a data part that is rewritten
   * as one data part keeps its metadata.
   */
  fields?: Record<number, string>;
  /**
   * Marks this decision's counts as a quota: a message counts once, and not at all if a policy
   * refuses it before it reaches an agent. With "cost", they are a guess of the message's cost,
   * which replaces them once it is known.
   */
  quota?: boolean | "cost";
  /** How many bytes of unfinished text, in UTF-8, go on now. Without it, none do. */
  release?: number;
  /** The chance, above 0 and at most 1, with which the policy chose this plan. */
  probability?: number;
}

/** Sends the message on, with one action for each part. */
export function forward(actions: Action[], options: ForwardOptions = {}): types.Decision {
  const { agent, reason = "" } = options;
  const { headers, label, retry, fields, quota, release, probability } = options;
  const byPart = (option: "convert" | "mask") => {
    const given = actions.flatMap((it, index) => (it[option] ? [[index, it[option]]] : []));
    return given.length > 0 ? Object.fromEntries(given) : undefined;
  };
  const [convert, mask] = [byPart("convert"), byPart("mask")];
  const members = { convert, mask, headers, label, retry, fields, quota, release, probability };
  const json = JSON.stringify(members);
  const plan = { agent: agent?.index ?? 0, actions, reason, options: json === "{}" ? null : json };
  return { tag: "forward", val: plan };
}

/** Replies with this text, or these A2A 1.0 parts, and asks no agent. */
export function answer(
  reply: string | object[],
  options: Pick<ForwardOptions, "reason" | "label" | "quota" | "probability"> = {},
): types.Decision {
  const { reason = "", label, quota, probability } = options;
  const parts = typeof reply === "string" ? [{ text: reply }] : reply;
  const json = JSON.stringify({ answer: parts, label, quota, probability });
  return { tag: "forward", val: { agent: 0, actions: [], reason, options: json } };
}

/** Refuses the message. The caller sees `message`. */
export function reject(message: string, kind: types.Refusal["kind"] = "content"): types.Decision {
  return { tag: "reject", val: { kind, message } };
}

// What a policy may ask of the host

export const { embed, log, outcomes, recordMetric, setReplyHeader, similarity, stateGet } = host;

/** Adds to the key's total in the present window of `seconds`, and gives the total. Throws past a limit. */
export function count(key: string, amount: number, seconds: number): number {
  return host.count(key, amount, duration(seconds));
}

/** Keeps a value for that long, or forgets the key. Throws past a limit. */
export function stateSet(key: string, value: string | null, seconds: number): void {
  host.stateSet(key, value, duration(seconds));
}

/** The same for a value that is encrypted in the store, and that the admin API never shows. */
export function stateSetSecret(key: string, value: string, seconds: number): void {
  host.stateSetSecret(key, value, duration(seconds));
}

/** The names in the text, with `start` and `end` as indexes into it. Throws if there is no answer. */
export function entities(text: string): host.Entity[] {
  const found = host.entities(text);
  const indexes = new Map(offsets(text).map((offset, index) => [offset, index]));
  const index = (offset: number) => indexes.get(offset) ?? text.length;
  return found.map((it) => ({ ...it, start: index(it.start), end: index(it.end) }));
}

/** The interface takes 32 bits, and a number that did not fit would become a shorter time. */
function duration(seconds: number): number {
  if (!(seconds >= 0 && seconds < 2 ** 32))
    throw new RangeError(`${seconds} seconds is not from 0 to ${2 ** 32 - 1}`);
  return seconds;
}

/** Posts `body` as JSON, or makes a GET without one. Throws if there is no reply. */
export function callService(service: string, path: string, body?: unknown): host.Response {
  return host.callService(service, path, body === undefined ? null : JSON.stringify(body));
}

// Exporting the policy

export interface Policy<Settings> {
  /** Settings with another key, or another kind of value, are refused. A null allows any value. */
  defaults?: Settings;
  /** Refuses settings for any other reason, by throwing. */
  check?(settings: Settings): void;
  route(request: Request, settings: Settings): types.Decision;
}

/** Makes what the policy's module exports as `router`. */
export function policy<Settings extends object>(definition: Policy<Settings>): types.Router {
  const defaults = (definition.defaults ?? {}) as Record<string, unknown>;
  const read = (json: string): Settings => ({ ...defaults, ...JSON.parse(json) });
  return {
    validate(json) {
      try {
        checkAgainst(defaults, JSON.parse(json));
        definition.check?.(read(json));
      } catch (error) {
        // The interface takes only a string for a refusal.
        throw error instanceof Error ? error.message : String(error);
      }
    },
    route: (request, json) => definition.route(new Request(request), read(json)),
  };
}

function checkAgainst(defaults: Record<string, unknown>, settings: object) {
  const names = Object.keys(defaults);
  for (const [key, value] of Object.entries(settings)) {
    if (!names.includes(key)) {
      throw new Error(`\`${key}\` is not a setting; there are: ${names.join(", ") || "none"}`);
    }
    if (defaults[key] != null && kindOf(value) !== kindOf(defaults[key])) {
      throw new Error(`\`${key}\` must be ${kindOf(defaults[key])}`);
    }
  }
}

function kindOf(value: unknown): string {
  if (Array.isArray(value)) return "a list";
  if (typeof value === "boolean") return "true or false";
  return typeof value === "object" ? "a table" : `a ${typeof value}`;
}
