// Sends files as text first, which is quick, and natively if the agent then fails its task.
// It has no settings. The agent may get a message twice, so it must be safe to repeat one that failed.

import { asText, forward, native, policy } from "./modalgate";

export const router = policy({
  route(request) {
    const { parts } = request;
    const agent = request.bestAgent();
    // A member that could not be reached says nothing about the text.
    const failure = request.attempts().find(({ reason }) => reason !== "AGENT_UNREACHABLE");
    if (failure) {
      const actions = parts.map((part) => (agent.accepts(part) ? native() : asText(part)));
      return forward(actions, { agent, reason: `native, since text gave: ${failure.reason}` });
    }
    const retry = parts.some((part) => part.isFile && part.transcodable && agent.accepts(part));
    return forward(parts.map(asText), { agent, reason: "text first", retry });
  },
});
