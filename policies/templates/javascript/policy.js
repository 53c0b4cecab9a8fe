// Spends native routing on messages whose priority reaches a threshold, and sends the rest as text.

import { asText, forward, native, policy } from "./modalgate";

export const router = policy({
  defaults: { threshold: 0.5, default_priority: 0.5 },

  route(request, { threshold, default_priority }) {
    const priority = request.priority ?? default_priority;
    const important = priority >= threshold;
    const agent = request.bestAgent();
    const actions = request.parts.map((part) =>
      important && agent.accepts(part) ? native() : asText(part),
    );
    const relation = important ? "reaches" : "is below";
    const reason = `priority ${priority} ${relation} the threshold ${threshold}`;
    return forward(actions, { agent, reason });
  },
});
