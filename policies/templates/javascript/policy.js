// Spends native routing on messages whose priority reaches a threshold, and sends the rest as text.

/** @import { Action, Router } from "modalgate:policy/types@1.2.0" */

const DEFAULTS = { threshold: 0.5, default_priority: 0.5 };

/** @type {Router} */
export const router = {
  validate(settings) {
    for (const [key, value] of Object.entries(JSON.parse(settings))) {
      if (!Object.hasOwn(DEFAULTS, key) || typeof value !== "number") {
        throw `threshold and default_priority are the settings, both numbers: see ${key}`;
      }
    }
  },

  route(request, settings) {
    /** @type {typeof DEFAULTS} */
    const { threshold, default_priority } = { ...DEFAULTS, ...JSON.parse(settings) };
    const priority = request.priority ?? default_priority;
    const important = priority >= threshold;

    const accepted = request.agents.map(({ accepts }) => accepts.filter(Boolean).length);
    const agent = accepted.indexOf(Math.max(...accepted));
    /** @type {Action[]} */
    const actions = request.parts.map((part, index) => {
      const transcodableFile = part.transcodable && part.modality !== "data";
      const keep = important && request.agents[agent].accepts[index];
      return transcodableFile && !keep ? { tag: "transcode", val: null } : { tag: "native" };
    });
    const reason = `priority ${priority} ${important ? "reaches" : "is below"} the threshold ${threshold}`;
    return { tag: "forward", val: { agent, actions, reason, options: null } };
  },
};
