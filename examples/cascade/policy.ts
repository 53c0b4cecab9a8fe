// Sends files as text first, which is quick, and natively if the agent then fails its task.
// It has no settings. The agent may get a message twice, so it must be safe to repeat one that failed.

import { attempts } from "modalgate:policy/host@1.2.0";
import type { Action, Router } from "modalgate:policy/types@1.2.0";

export const router: Router = {
  validate(settings) {
    const [key] = Object.keys(JSON.parse(settings));
    if (key) throw `there are no settings: see ${key}`;
  },

  route({ parts, agents }) {
    const accepted = agents.map(({ accepts }) => accepts.filter(Boolean).length);
    const agent = accepted.indexOf(Math.max(...accepted));
    // A member that could not be reached says nothing about the text.
    const failure = attempts().find(({ reason }) => reason !== "AGENT_UNREACHABLE");
    const files = parts.map((part) => part.transcodable && part.modality !== "data");
    const native = files.map((isFile, index) => isFile && agents[agent].accepts[index]);
    const actions = files.map((isFile, index): Action => {
      const asText = isFile && !(failure && native[index]);
      return asText ? { tag: "transcode", val: null } : { tag: "native" };
    });
    const reason = failure ? `native, since text gave: ${failure.reason}` : "text first";
    const options = JSON.stringify({ retry: !failure && native.includes(true) });
    return { tag: "forward", val: { agent, actions, reason, options } };
  },
};
