// Spends native routing on messages whose priority reaches a threshold, and sends the rest as text.

import type { Action, Router } from "modalgate:policy/types@1.2.0";

const DEFAULTS = { threshold: 0.5, default_priority: 0.5 };

export const router: Router = {
  validate(settings) {
    for (const [key, value] of Object.entries(JSON.parse(settings))) {
      if (!Object.hasOwn(DEFAULTS, key) || typeof value !== "number") {
        throw `threshold and default_priority are the settings, both numbers: see ${key}`;
      }
    }
  },

  route(request, settings) {
    const { threshold, default_priority }: typeof DEFAULTS = {
      ...DEFAULTS,
      ...JSON.parse(settings),
    };
    const priority = request.priority ?? default_priority;
    const important = priority >= threshold;

    const accepted = request.agents.map(({ accepts }) => accepts.filter(Boolean).length);
    const agent = accepted.indexOf(Math.max(...accepted));
    const actions = request.parts.map((part, index): Action => {
      const transcodableFile = part.transcodable && part.modality !== "data";
      const keep = important && request.agents[agent].accepts[index];
      return transcodableFile && !keep ? { tag: "transcode", val: null } : { tag: "native" };
    });
    const reason = `priority ${priority} ${important ? "reaches" : "is below"} the threshold ${threshold}`;
    return { tag: "forward", val: { agent, actions, reason, options: null } };
  },
};
