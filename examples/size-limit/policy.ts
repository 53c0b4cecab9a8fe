// Transcodes files above `max_bytes` (default 1 MiB), and routes the rest as capability-only does.
// A file given by URL counts as the length of its URL, which is what it adds to the agent's request.
// So a link is small whatever it leads to, and a `data:` URL is as large as all that it holds.

import { asText, forward, native, policy } from "./modalgate";

export const router = policy({
  defaults: { max_bytes: 1024 * 1024 },

  check({ max_bytes }) {
    if (max_bytes < 0) throw new Error("`max_bytes` must not be negative");
  },

  route(request, { max_bytes }) {
    const agent = request.bestAgent();
    const actions = request.parts.map((part) =>
      (part.size ?? part.url?.length ?? 0) <= max_bytes && agent.accepts(part)
        ? native()
        : asText(part),
    );
    return forward(actions, { agent, reason: `files above ${max_bytes} bytes travel as text` });
  },
});
