// policy.wit as JavaScript sees it under componentize-qjs, where a missing option is `null`.

declare module "modalgate:policy/types@1.3.0" {
  export type Modality = "text" | "data" | "audio" | "image" | "video" | "file";

  export interface Part {
    modality: Modality;
    mediaType: string;
    filename: string | null;
    size: bigint | null;
    url: string | null;
    transcodable: boolean;
  }

  export interface Agent {
    name: string;
    inputModes: string[];
    outputModes: string[];
    accepts: boolean[];
  }

  export interface Request {
    parts: Part[];
    agents: Agent[];
    priority: number | null;
    caller: string | null;
    contextId: string | null;
    acceptedOutputModes: string[];
  }

  export type Action =
    | { tag: "native" }
    | { tag: "transcode"; val: string | null }
    | { tag: "replace"; val: string }
    | { tag: "rewrite"; val: string }
    | { tag: "omit" };

  export interface Plan {
    agent: number;
    actions: Action[];
    reason: string;
    options: string | null;
  }

  export interface Refusal {
    kind: "content" | "forbidden" | "overloaded";
    message: string;
  }

  export type Decision = { tag: "forward"; val: Plan } | { tag: "reject"; val: Refusal };

  /** What the policy's module exports as `router`. */
  export interface Router {
    /** Refuses the settings by throwing a string. */
    validate(settings: string): void;
    route(request: Request, settings: string): Decision;
  }
}

declare module "modalgate:policy/host@1.3.0" {
  export interface Health {
    messages: number;
    errors: number;
    medianMs: number | null;
    p95Ms: number | null;
    open: number;
  }

  export interface Load {
    running: number;
    waiting: number;
    queue: number;
  }

  export interface Tally {
    count: number;
    mean: number;
    variance: number;
  }

  export interface Response {
    status: number;
    body: string;
  }

  export function text(part: number): string | null;
  export function bytes(part: number, offset: bigint, length: number): Uint8Array;
  export function metadata(key: string): string | null;
  export function header(name: string): string | null;
  export function card(agent: number): string | null;
  export function log(level: "debug" | "info" | "warn" | "error", message: string): void;
  /** Throws when there is no text. */
  export function transcript(part: number, transcoder: string | null): string;
  export function partMetadata(part: number, key: string): string | null;
  export function agentHealth(agent: number): Health | null;
  export function transcoderLoad(part: number, transcoder: string | null): Load | null;
  export function claim(name: string): string | null;
  export function currentStage(): "request" | "route" | "forward" | "reply";
  export function continuesTask(): boolean;
  export function setReplyHeader(name: string, value: string): void;
  export function stateGet(key: string): string | null;
  /** Throws past a limit. */
  export function stateSet(key: string, value: string | null, seconds: number): void;
  /** Throws past a limit. */
  export function count(key: string, amount: number, seconds: number): number;
  export function outcomes(label: string, metric: string): Tally;
  /** Throws when there is no reply. */
  export function callService(service: string, path: string, body: string | null): Response;
  /** Throws when the embedder gives no answer. */
  export function similarity(text: string, candidates: string[]): Float32Array;

  export interface Attempt {
    agent: string;
    /** An error's reason, such as `AGENT_UNREACHABLE`, or the task's state: `failed` or `rejected`. */
    reason: string;
    message: string;
  }

  /** Empty, unless the message is being decided again. */
  export function attempts(): Attempt[];
  /** The media types that a plan's `convert` option can turn this part into. */
  export function conversions(part: number): string[];

  export interface Field {
    /** Such as `message.metadata.customer` or `parts.1.filename`. */
    path: string;
    value: string;
  }

  /** All that the sender wrote outside the parts' content. The `fields` option changes them. */
  export function fields(): Field[];
  /** The task that the message or the reply belongs to, once it has one. */
  export function taskId(): string | null;
  /** Whether the parts are the agent's, and not the caller's or their echo in a history. */
  export function fromAgent(): boolean;
  /** Whether more of this text will follow. The `release` option says how much of it may go on. */
  export function isUnfinished(): boolean;
  /** The words in a file, for the `mask` option. Throws when the file cannot be read. */
  export function fileText(part: number): string;

  export interface Entity {
    /** `person`, `location` or `organization`, or what the configured recognizer says. */
    kind: string;
    /** The host gives offsets in UTF-8, and the helper module indexes into the string. */
    start: number;
    end: number;
    score: number;
  }

  /** The names in a text. Throws when the recognizer gives no answer. */
  export function entities(text: string): Entity[];
  /** As `stateSet`, but encrypted in the store, and never shown by the admin API. */
  export function stateSetSecret(key: string, value: string, seconds: number): void;
  /** The text's vector, of length 1. Throws when the embedder gives no answer. */
  export function embed(text: string): Float32Array;

  export interface Prices {
    native: number;
    /** Null for a part that cannot be transcoded. */
    asText: number | null;
  }

  /** What the part would cost at this agent, by the configured prices. */
  export function price(part: number, agent: number): Prices;
  /** Gives this message a value for a metric, as feedback would. */
  export function recordMetric(metric: string, value: number): void;
}

/** `modalgate policy build` provides it. Each method writes one line of the host's log. */
interface Console {
  debug(...values: unknown[]): void;
  log(...values: unknown[]): void;
  info(...values: unknown[]): void;
  warn(...values: unknown[]): void;
  error(...values: unknown[]): void;
}

declare var console: Console;
