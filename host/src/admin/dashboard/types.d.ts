// What the admin API answers, as far as the dashboard reads it.

export interface Step {
  calls: number;
  messages: number;
  errors: number;
  fallbacks: number;
  median_ms: number | null;
  p95_ms: number | null;
}

export interface Minute extends Step {
  at_ms: number;
}

export interface Alert {
  severity: "error" | "warning";
  kind: "config" | "store" | "traffic" | "fallback" | "agent" | "policy" | "experiment" | "state";
  name: string | null;
  message: string;
  past: boolean;
}

export interface Overview {
  version: string;
  now_ms: number;
  started_at_ms: number;
  read_only: boolean;
  traffic: { step_ms: number; total: Step; steps: Minute[] };
  unreachable: Record<string, string>;
  alerts: Alert[];
  notifications: { waiting_bytes: number; routes: Record<string, Record<string, number>> };
}

export interface Route {
  name: string;
  policy: string;
  fallback: string | null;
  shadow: string | null;
  guards: { policy: string; stage: string; place: string; enforced: boolean }[];
  experiment: string | null;
}

export interface Group extends Route {
  agents: string[];
}

export interface Agent extends Route {
  url: string;
  protocols: string[];
  health: {
    messages: number;
    errors: number;
    median_ms: number | null;
    p95_ms: number | null;
    open: number;
  };
  state: "unreachable" | "down" | "failing" | "card_error" | "degraded" | "healthy" | "idle";
  cause: string | null;
  down: boolean;
  input_modes: string[] | null;
  output_modes: string[] | null;
  card: object | null;
  card_fetched_at: string | null;
  card_error: string | null;
}

export interface Probe {
  agent: string;
  at_ms: number;
  lapsed: boolean;
  report: { checks: { name: string; outcome: string; detail: string }[] };
}

export interface Shadow {
  agent: string;
  live: string;
  shadow: string;
  agreed: number;
  disagreed: number;
  skipped: number;
  differences: { what: string; messages: number; latest_request_id: string }[];
}

export interface Version {
  digest: string;
  source: string;
}

export interface Policy {
  name: string;
  digest: string | null;
  sha256: string | null;
  source: string | null;
  interface: string | null;
  overrides: Version | null;
  overrides_error: string | null;
  rollback_to: Version | null;
  failure: { ongoing: boolean; count: number; at: string; cause: string } | null;
  unconfirmed: boolean;
  registry: { reference: string; error: string | null } | null;
  loaded_at: string | null;
  used_by: string[];
  scopes: string[];
  compiling: boolean;
  error: string | null;
  history: { change: string; digest: string | null; at: string }[];
}

export interface Release {
  name: string;
  digest: string;
  active: boolean;
  previous: string | null;
  pins: { place: string; policy: string }[];
  warnings: string[];
}

export interface Scope {
  scope: string;
  keys: number;
  outcomes: number;
  bytes: number;
  refusals: number;
}

export interface Entry {
  key: string;
  value?: string;
  seconds?: number;
  total?: number;
  secret?: true;
  expires_ms: number;
}

export interface Tally {
  label: string;
  metric: string;
  count: number;
  mean: number;
  variance: number;
}

export interface State extends Scope {
  entries: Entry[] | null;
  tallies: Tally[];
}

export interface Part {
  modality: string;
  media_type: string;
  filename: string | null;
  size: number | null;
  action: string | null;
  transcoder: string | null;
  converted_to?: string;
}

export interface Guard {
  policy: string;
  place: string;
  stage: string;
  result: string;
  reason: string;
  actions: string[];
  decisions: number;
  ms?: number;
  enforced?: false;
}

export interface Attempt {
  agent: string;
  reason: string;
  message: string;
  policy: string | null;
  policy_reason: string | null;
  actions: string[];
  bytes_forwarded: number;
  ended_ms: number;
  guards?: Guard[];
  consultations?: Decision[];
}

/** The store keeps records of earlier releases, which lack the optional fields. */
export interface Decision {
  request_id: string;
  at_ms: number;
  agent: string;
  member?: string | null;
  caller?: string | null;
  method: string;
  caller_protocol?: string | null;
  agent_protocol?: string | null;
  experiment: string | null;
  arm: string | null;
  priority: number | null;
  policy: string | null;
  fell_back: string | null;
  reason: string | null;
  label?: string;
  probability?: number;
  answered?: boolean;
  parts: Part[];
  context_id: string | null;
  task_id: string | null;
  message_id?: string | null;
  unit?: string | null;
  state: string | null;
  error: { reason: string; message: string } | null;
  latency_ms: number;
  transcoding_ms: number;
  policy_ms?: number;
  agent_ms?: number;
  bytes?: { received: number; forwarded: number; replied: number };
  shadow: { policy: string; difference: string | null } | null;
  guards?: Guard[];
  attempts?: Attempt[];
  consultations?: Decision[];
  part?: number;
  judged?: string;
  metrics?: Record<string, number>;
  cost?: number;
}

export interface Usage {
  key: string | null;
  messages: number;
  cost: number;
}

export interface Content {
  text?: string;
  data?: unknown;
  media_type?: string;
  filename?: string | null;
  size?: number | null;
  raw?: string;
}

export interface DryRun {
  decision: Decision;
  agent: string | null;
  parts: Content[] | null;
  answer: Content[] | null;
  headers: Record<string, string>;
  retry: boolean;
}

export interface Experiment {
  name: string;
  running: boolean;
  phase: string | null;
  stopped: string | null;
}

export interface Sample {
  name: string;
  units: number;
  metrics: Record<string, { n: number; mean: number | null } | undefined>;
}

export interface Arm extends Sample {
  policy: string;
  members: string[] | null;
  weight: number;
  stopped: string | null;
  requests: number;
  errors: number;
  abandoned: number;
  fallbacks: number;
  states: Record<string, number>;
  latency: { p50_ms: number; p95_ms: number; transcoding_share: number } | null;
  bytes: { forwarded: number };
  profile: Record<string, Record<string, number>>;
}

export interface Interval {
  difference: number;
  low: number;
  high: number;
}

export interface Point extends Interval {
  at_ms: number;
  units: number;
}

export interface Comparison extends Interval {
  arm: string;
  metric: string;
  timeline: Point[];
}

export interface Segment {
  by: string;
  value: string;
  arms: Sample[];
  comparisons: Comparison[];
  winner: string | null;
}

export interface RolloutEvent {
  at_ms: number;
  what: string;
  why: string;
  arm: string | null;
  percent: number | null;
  phase: string;
}

export interface Rollout {
  state: "ramping" | "measuring" | "promoted" | "rolled_back";
  percent: number;
  steps: number[];
  arm: string | null;
  waiting: string | null;
}

export interface Phase {
  phase: string;
  current: boolean;
  started_at_ms: number | null;
  arms: { name: string; weight: number }[];
}

export interface Report {
  name: string;
  phase: string;
  agents: string[];
  metric: string;
  lower_is_better: boolean;
  hold: { metric: string; margin: number; lower_is_better: boolean }[];
  alpha: number;
  stopped: string | null;
  winner: string | null;
  verdict: string;
  warnings: string[];
  arms: Arm[];
  comparisons: Comparison[];
  segments: Segment[];
  diverted: number;
  carried_over: number;
  unrecorded: number;
  running_arms: Arm[] | null;
  rollout: Rollout | null;
  events: RolloutEvent[];
  phases: Phase[];
  shadows: Shadow[];
}

export interface Steered {
  control: string;
  arms: Phase["arms"];
}
