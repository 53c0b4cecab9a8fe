// Answers a question that the same caller has asked within `seconds` (default 300), with no agent.
// Run it as a guard, with on = ["request", "reply"]. Without [auth] it cannot tell callers apart, so
// it keeps nothing, unless `share_anonymous = true` lets them all have each other's answers.
//
// It keeps only answers that are one text, to questions that are one text and open a conversation.
// The agents on offer and the metadata must be the same too. If a header changes the answer, as a
// gateway's X-User would, name it in the list `vary`.

import type { Decision, Request } from "./modalgate";
import { answer, forward, policy, setReplyHeader, stateGet, stateSet } from "./modalgate";

/** A key may have 1024 bytes, and a character up to three. */
const LONGEST_KEY = 340;

const defaults = { seconds: 300, share_anonymous: false, vary: [] as string[] };

export const router = policy({
  defaults,

  check({ seconds, vary }) {
    if (!Number.isInteger(seconds) || seconds < 1) {
      throw new Error("`seconds` must be a whole number, 1 or more");
    }
    if (vary.some((name) => typeof name !== "string")) {
      throw new Error("`vary` must be a list of header names");
    }
  },

  route(request, settings) {
    if (request.caller === null && !settings.share_anonymous) {
      return forward(request.unchanged(), { reason: "the caller is unknown" });
    }
    const isText = request.parts.length === 1 && request.parts[0].modality === "text";
    const words = isText ? request.text : null;
    // It ties a reply to its question.
    const waiting = JSON.stringify([request.caller, request.metadata("modalgate.request_id")]);
    return request.stage() === "reply"
      ? onReply(request, words, waiting, settings.seconds)
      : onRequest(request, words && keyOf(request, words, settings.vary), waiting);
  },
});

function onRequest(request: Request, key: string | null, waiting: string): Decision {
  if (!key || key.length > LONGEST_KEY || request.contextId !== null || request.continuesTask()) {
    return forward(request.unchanged(), { reason: "not a question to keep" });
  }
  const known = stateGet(key);
  setReplyHeader("X-Cache", known === null ? "miss" : "hit");
  if (known !== null) return answer(known, { reason: "asked before" });
  keep(waiting, key, 300);
  return forward(request.unchanged(), { reason: "not asked before" });
}

/**
 * It sees each message and artifact of the reply, and the agent's last one stands. An empty text
 * is what a guard gets for an event that has only metadata.
 */
function onReply(request: Request, words: string | null, waiting: string, seconds: number) {
  const key = stateGet(waiting);
  const state = request.metadata("modalgate.reply_state") ?? "completed";
  const isWhole = state === "completed" && request.metadata("modalgate.unfinished") !== true;
  if (key === null || !isWhole || !request.fromAgent() || words === "") {
    return forward(request.unchanged(), { reason: "not an answer to keep" });
  }
  keep(key, words, seconds);
  return forward(request.unchanged(), { reason: words === null ? "not one text" : "kept" });
}

/** It is JSON, so that the start of a question cannot pass for the end of a caller's name. */
function keyOf(request: Request, question: string, vary: string[]): string {
  return JSON.stringify([
    request.caller,
    request.agents.map((agent) => agent.name),
    question.trim().toLowerCase(),
    ...request.fields().map(({ path, value }) => [path, value]),
    ...vary.map((name) => ({ [name]: request.header(name) })),
  ]);
}

/** A full cache is no reason to fail a message. */
function keep(key: string, value: string | null, seconds: number) {
  try {
    stateSet(key, value, seconds);
  } catch (why) {
    console.warn(`not kept: ${why}`);
  }
}
