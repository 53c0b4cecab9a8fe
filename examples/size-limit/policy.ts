// Transcodes files above `max_bytes` (default 1 MiB), and routes the rest as capability-only does.
// A file given by URL has no known size, and costs the agent's request nothing, so it counts as small.

import { asText, forward, native, policy } from "./modalgate";

export const router = policy({
  defaults: { max_bytes: 1024 * 1024 },

  check({ max_bytes }) {
    if (max_bytes < 0) throw new Error("`max_bytes` must not be negative");
  },

  route(request, { max_bytes }) {
    const agent = request.bestAgent();
    const actions = request.parts.map((part) =>
      (part.size ?? 0) <= max_bytes && agent.accepts(part) ? native() : asText(part),
    );
    return forward(actions, { agent, reason: `files above ${max_bytes} bytes travel as text` });
  },
});
