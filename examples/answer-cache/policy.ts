// Answers a question that the same caller has asked within `seconds` (default 300), with no agent.
// Run it as a guard, with on = ["request", "reply"]. Without [auth], all callers share the answers.
//
// It keeps only answers that are one text, to questions that are one text and open a conversation.

import {
  continuesTask,
  currentStage,
  log,
  metadata,
  setReplyHeader,
  stateGet,
  stateSet,
  text,
} from "modalgate:policy/host@1.2.0";
import type { Decision, Request, Router } from "modalgate:policy/types@1.2.0";

const DEFAULTS = { seconds: 300 };

/** A key may have 1024 bytes, and a character up to three. */
const LONGEST_KEY = 340;

export const router: Router = {
  validate(settings) {
    for (const [key, value] of Object.entries(JSON.parse(settings))) {
      if (key !== "seconds" || !Number.isInteger(value) || Number(value) < 1) {
        throw `seconds is the only setting, a whole number: see ${key}`;
      }
    }
  },

  route(request, settings) {
    const { seconds }: typeof DEFAULTS = { ...DEFAULTS, ...JSON.parse(settings) };
    const isText = request.parts.length === 1 && request.parts[0].modality === "text";
    const words = isText ? text(0) : null;
    // It ties a reply to its question.
    const waiting = `waiting ${metadata("modalgate.request_id")}`;
    return currentStage() === "reply"
      ? onReply(request, words, waiting, seconds)
      : onRequest(request, words, waiting);
  },
};

function onRequest(request: Request, question: string | null, waiting: string): Decision {
  const key = keyOf(request, question);
  if (!key || key.length > LONGEST_KEY || request.contextId !== null || continuesTask()) {
    return pass(request, "not a question to keep");
  }
  const answer = stateGet(key);
  setReplyHeader("X-Cache", answer === null ? "miss" : "hit");
  if (answer !== null) return pass(request, "asked before", { answer: [{ text: answer }] });
  keep(waiting, key, 300);
  return pass(request, "not asked before");
}

/** It sees each message and artifact of the reply, the question's echo too. The last one stands. */
function onReply(request: Request, words: string | null, waiting: string, seconds: number) {
  const key = stateGet(waiting);
  const state = JSON.parse(metadata("modalgate.reply_state") ?? '"completed"');
  if (key === null || state !== "completed" || keyOf(request, words) === key) {
    return pass(request, "not an answer to keep");
  }
  keep(key, words, seconds);
  return pass(request, words === null ? "not one text" : "kept");
}

function keyOf({ caller }: Request, question: string | null) {
  return question && `answer ${caller ?? "anyone"} ${question.trim().toLowerCase()}`;
}

/** A full cache is no reason to fail a message. */
function keep(key: string, value: string | null, seconds: number) {
  try {
    stateSet(key, value, seconds);
  } catch (why) {
    log("warn", `not kept: ${why}`);
  }
}

function pass({ parts }: Request, reason: string, options?: object): Decision {
  const actions = parts.map(() => ({ tag: "native" as const }));
  const plan = { agent: 0, actions, reason, options: options ? JSON.stringify(options) : null };
  return { tag: "forward", val: plan };
}
