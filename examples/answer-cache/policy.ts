// Answers a question that the same caller has asked within `seconds` (default 300), with no agent.
// Run it as a guard, with on = ["request", "reply"]. Without [auth], all callers share the answers.
//
// It keeps only answers that are one text, to questions that are one text and open a conversation.

import type { Decision, Request } from "./modalgate";
import { answer, forward, policy, setReplyHeader, stateGet, stateSet } from "./modalgate";

/** A key may have 1024 bytes, and a character up to three. */
const LONGEST_KEY = 340;

export const router = policy({
  defaults: { seconds: 300 },

  check({ seconds }) {
    if (!Number.isInteger(seconds) || seconds < 1) {
      throw new Error("`seconds` must be a whole number, 1 or more");
    }
  },

  route(request, { seconds }) {
    const isText = request.parts.length === 1 && request.parts[0].modality === "text";
    const words = isText ? request.text : null;
    // It ties a reply to its question.
    const waiting = `waiting ${request.metadata("modalgate.request_id")}`;
    return request.stage() === "reply"
      ? onReply(request, words, waiting, seconds)
      : onRequest(request, words, waiting);
  },
});

function onRequest(request: Request, question: string | null, waiting: string): Decision {
  const key = keyOf(request, question);
  if (!key || key.length > LONGEST_KEY || request.contextId !== null || request.continuesTask()) {
    return forward(request.unchanged(), { reason: "not a question to keep" });
  }
  const known = stateGet(key);
  setReplyHeader("X-Cache", known === null ? "miss" : "hit");
  if (known !== null) return answer(known, { reason: "asked before" });
  keep(waiting, key, 300);
  return forward(request.unchanged(), { reason: "not asked before" });
}

/** It sees each message and artifact of the reply, the question's echo too. The last one stands. */
function onReply(request: Request, words: string | null, waiting: string, seconds: number) {
  const key = stateGet(waiting);
  const state = request.metadata("modalgate.reply_state") ?? "completed";
  if (key === null || state !== "completed" || keyOf(request, words) === key) {
    return forward(request.unchanged(), { reason: "not an answer to keep" });
  }
  keep(key, words, seconds);
  return forward(request.unchanged(), { reason: words === null ? "not one text" : "kept" });
}

function keyOf({ caller }: Request, question: string | null) {
  return question && `answer ${caller ?? "anyone"} ${question.trim().toLowerCase()}`;
}

/** A full cache is no reason to fail a message. */
function keep(key: string, value: string | null, seconds: number) {
  try {
    stateSet(key, value, seconds);
  } catch (why) {
    console.warn(`not kept: ${why}`);
  }
}
