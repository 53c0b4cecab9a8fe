// What the admin API answers, as far as the dashboard reads it.

export interface Route {
  name: string;
  policy: string;
  fallback: string | null;
  shadow: string | null;
  guards: { policy: string; stage: string }[];
  experiment: string | null;
}

export interface Group extends Route {
  agents: string[];
}

export interface Probe {
  agent: string;
  at_ms: number;
  lapsed: boolean;
  report: { ok: boolean; checks: { name: string; outcome: string; detail: string }[] };
}

export interface Agent extends Route {
  url: string;
  protocols: string[];
  input_modes: string[] | null;
  output_modes: string[] | null;
  card_error: string | null;
}

export interface Policy {
  name: string;
  digest: string | null;
  source: string | null;
  loaded_at: string | null;
  used_by: string[];
  compiling: boolean;
  error: string | null;
}

export interface Part {
  media_type: string;
  filename: string | null;
  size: number | null;
  action: string | null;
  transcoder: string | null;
  converted_to?: string;
}

export interface Decision {
  request_id: string;
  at_ms: number;
  agent: string;
  member: string | null;
  caller: string | null;
  arm: string | null;
  policy: string | null;
  fell_back: string | null;
  reason: string | null;
  parts: Part[];
  state: string | null;
  error: { message: string } | null;
  latency_ms: number;
  shadow: { difference: string | null } | null;
  guards?: { policy: string; stage: string; result: string; reason: string }[];
  consultations?: Decision[];
}

export interface Shadow {
  agent: string;
  live: string;
  shadow: string;
  agreed: number;
  disagreed: number;
  skipped: number;
  differences: { what: string; messages: number }[];
}

export interface Arm {
  name: string;
  policy: string;
  weight: number;
  stopped: string | null;
  units: number;
  errors: number;
  abandoned: number;
  states: Record<string, number>;
  latency: { p50_ms: number; p95_ms: number; transcoding_share: number } | null;
  bytes: { forwarded: number };
  profile: Record<string, Record<string, number>>;
  metrics: Record<string, { n: number; mean: number | null }>;
}

export interface Point {
  at_ms: number;
  units: number;
  difference: number;
  low: number;
  high: number;
}

export interface Experiment {
  name: string;
  phase: string;
  agents: string[];
  metric: string;
  lower_is_better: boolean;
  winner: string | null;
  verdict: string;
  note: string | null;
  warnings: string[];
  arms: Arm[];
  comparisons: { arm: string; metric: string; timeline: Point[] }[];
  phases: {
    phase: string;
    current: boolean;
    started_at_ms: number | null;
    arms: { weight: number }[];
  }[];
}
