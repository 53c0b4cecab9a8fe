// Transcodes files above `max_bytes` (default 1 MiB), and routes the rest as capability-only does.
// A file given by URL has no known size, and costs the agent's request nothing, so it counts as small.

import type { Action, Router } from "modalgate:policy/types@1.2.0";

const DEFAULTS = { max_bytes: 1024 * 1024 };

export const router: Router = {
  validate(settings) {
    for (const [key, value] of Object.entries(JSON.parse(settings))) {
      if (key !== "max_bytes" || typeof value !== "number" || value < 0) {
        throw `max_bytes is the only setting, a number of bytes: see ${key}`;
      }
    }
  },

  route(request, settings) {
    const { max_bytes }: typeof DEFAULTS = { ...DEFAULTS, ...JSON.parse(settings) };
    const accepted = request.agents.map(({ accepts }) => accepts.filter(Boolean).length);
    const agent = accepted.indexOf(Math.max(...accepted));
    const actions = request.parts.map((part, index): Action => {
      const transcodableFile = part.transcodable && part.modality !== "data";
      const keep = Number(part.size ?? 0) <= max_bytes && request.agents[agent].accepts[index];
      return transcodableFile && !keep ? { tag: "transcode", val: null } : { tag: "native" };
    });
    const reason = `files above ${max_bytes} bytes travel as text`;
    return { tag: "forward", val: { agent, actions, reason, options: null } };
  },
};
