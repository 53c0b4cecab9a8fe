// Where a message's time went.

/** @import { Decision } from "../types.js" */

import { shareBar } from "../charts/bars.js";
import { note } from "../components.js";
import { h } from "../dom.js";
import { duration } from "../format.js";

/** @param {Decision} decision */
export function timing({ latency_ms, policy_ms, transcoding_ms, agent_ms, guards, attempts }) {
  const guarding = (guards ?? []).reduce((sum, it) => sum + (it.ms ?? 0), 0);
  /** @type {[string, number][]} */
  const known = [
    ["Guards", guarding],
    ["Policy", policy_ms ?? 0],
    ["Transcoding", transcoding_ms],
    ["Agent", agent_ms ?? 0],
  ];
  const rest = Math.max(0, latency_ms - known.reduce((sum, [, ms]) => sum + ms, 0));
  const row = (/** @type {[string, number]} */ [name, ms]) =>
    ms > 0 && h("div", h("dt", name), h("dd", shareBar(ms / latency_ms), duration(ms)));
  return [
    h(
      "dl.timing",
      known.map(row),
      row([attempts ? "Earlier attempts, and the rest" : "The rest", rest]),
      h("div.total", h("dt", "In all"), h("dd", duration(latency_ms))),
    ),
    note(policy_ms === undefined && "This record is from a release that timed only transcoding."),
  ];
}
