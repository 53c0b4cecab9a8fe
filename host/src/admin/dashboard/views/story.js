// What became of one message, in the order in which it happened.

/** @import { Tone } from "../components.js" */
/** @import { Child } from "../dom.js" */
/** @import { Attempt, Decision, Guard } from "../types.js" */

import { badge, facts, joined, note, numeric, table, time } from "../components.js";
import { h } from "../dom.js";
import { bytes, capital, count, duration, money, plain, sentence } from "../format.js";
import { experimentLink, messagesLink, policyLink, routeLink } from "../links.js";
import { href } from "../router.js";
import { actionChip, resultBadge } from "./decisions.js";

/** @type {Record<string, [Tone, string]>} */
const GUARD_RESULTS = {
  pass: ["good", "passed"],
  change: ["accent", "changed it"],
  answer: ["accent", "answered"],
  reject: ["bad", "refused"],
  failure: ["bad", "failed"],
};

/**
 * @param {string} title
 * @param {{ tone?: Tone, lead?: Child, ms?: number }} head
 * @param {Child[]} content
 */
function step(title, { tone = "neutral", lead, ms }, ...content) {
  return h(
    `li.${tone}`,
    h(
      "div.step",
      h("h3", title),
      h("div.lead", lead),
      ms !== undefined && h("span.took", duration(ms)),
    ),
    content,
  );
}

/** @param {string | null | undefined} reason a policy's own words */
function quote(reason) {
  return reason && h("blockquote", reason);
}

/** @param {Decision} it */
function received({
  caller,
  agent,
  at_ms,
  method,
  caller_protocol,
  priority,
  bytes: sizes,
  judged,
}) {
  const who = caller ? messagesLink(caller, { caller }) : "an unverified caller";
  const details = [
    time(at_ms),
    method,
    caller_protocol && `A2A ${caller_protocol}`,
    priority !== null && `priority\u00a0${priority}`,
    sizes?.received ? bytes(sizes.received) : null,
  ];
  if (judged) {
    const request = h("code", h("a", { href: href("messages", judged) }, judged));
    const lead = [routeLink(agent), " was asked to rate the answer to ", request];
    return step("Judge", { lead }, note(joined(details)));
  }
  return step("Caller", { lead: ["From ", who, " to ", routeLink(agent)] }, note(joined(details)));
}

/** @param {Decision} it */
function arm({ experiment, arm, unit }) {
  if (!experiment || !arm) return null;
  const lead = [h("strong", arm), " of ", experimentLink(experiment)];
  return step("Arm", { lead }, note(unit && ["for unit ", messagesLink(unit, { id: unit })]));
}

/** @param {Guard} guard */
function guard({ stage, policy, place, result, reason, actions, decisions, ms, enforced }) {
  const [own, words] = GUARD_RESULTS[result] ?? ["neutral", result];
  const isMonitored = enforced === false;
  const tone = isMonitored ? "neutral" : own;
  const did = isMonitored && result !== "failure" ? `would have ${words}` : words;
  const details = [
    isMonitored && "not enforced",
    h("code", place),
    result === "change" && actions.join(", "),
    decisions > 1 && `the gravest of ${count(decisions, "decision")}`,
  ];
  const lead = [policyLink(policy), " ", badge(tone, did)];
  return step(`${capital(stage)} guard`, { tone, lead, ms }, quote(reason), note(joined(details)));
}

/** @param {Decision} it */
function consultation(it) {
  return h(
    "details",
    h(
      "summary",
      `Consulted ${it.member ?? it.agent} about part ${(it.part ?? 0) + 1}, in ${duration(it.latency_ms)}`,
      it.cost === undefined ? " " : `, at a cost of ${money(it.cost)} `,
      resultBadge(it),
    ),
    story(it),
  );
}

/**
 * A failed attempt holds its own guards, so that none seems to have covered a later one.
 * @param {Attempt} attempt
 * @param {number} index
 */
function attempt(attempt, index) {
  const { agent, reason, message, policy, policy_reason, actions } = attempt;
  const details = [
    policy && policyLink(policy),
    actions.join(", "),
    `${bytes(attempt.bytes_forwarded)} sent`,
    `ended ${duration(attempt.ended_ms)} into the call`,
  ];
  return step(
    `Attempt ${index + 1}`,
    { tone: "bad", lead: [routeLink(agent), " ", badge("bad", reason)] },
    message && h("p", sentence(message)),
    quote(policy_reason),
    note(joined(details)),
    attempt.consultations?.map(consultation),
    attempt.guards && h("ol.story", attempt.guards.map(guard)),
  );
}

/** @param {Decision} it */
function policy({ policy, reason, fell_back, label, probability, error, policy_ms }) {
  if (!policy) return null;
  const tone =
    error?.reason.startsWith("POLICY_") && !reason ? "bad" : fell_back ? "warning" : "accent";
  return step(
    "Policy",
    {
      tone,
      lead: [policyLink(policy), fell_back && [" ", badge("warning", "fallback")]],
      ms: policy_ms,
    },
    note(fell_back && `The first policy failed: ${fell_back}`, "warning"),
    quote(reason),
    note(probability !== undefined && `It gave this plan a probability of ${plain(probability)}`),
    note(label && ["Its outcome counts for the label ", h("code", label)]),
  );
}

/** @param {Decision} it */
function parts({ parts, transcoding_ms, consultations = [] }) {
  const rows = parts.map((it, index) => ({
    key: String(index),
    cells: [
      [h("bdi", it.filename ?? it.modality), note(it.media_type)],
      [
        actionChip(it.action),
        it.transcoder && ` by ${it.transcoder}`,
        it.converted_to && ` as ${it.converted_to}`,
      ],
      it.size === null ? "by URL" : bytes(it.size),
    ],
  }));
  return (
    parts.length > 0 &&
    step(
      "Parts",
      { lead: count(parts.length, "part"), ms: transcoding_ms || undefined },
      table("Parts", ["Part", "Action", numeric("Size")], rows),
      consultations.map(consultation),
    )
  );
}

/** @param {Decision} it */
function agent({ agent, member, agent_protocol, agent_ms, bytes: sizes, attempts }) {
  if (agent_ms === undefined && !sizes?.forwarded) return null;
  const details = [
    agent_protocol && `A2A ${agent_protocol}`,
    sizes && `${bytes(sizes.forwarded)} sent`,
    sizes && `${bytes(sizes.replied)} back`,
  ];
  const title = attempts ? `Attempt ${attempts.length + 1}` : "Agent";
  return step(title, { lead: routeLink(member ?? agent), ms: agent_ms }, note(joined(details)));
}

/** @param {Decision} it */
function result(it) {
  const tone = it.error || it.state === "failed" || it.state === "rejected" ? "bad" : "good";
  const head = /** @type {const} */ ({ tone, lead: resultBadge(it), ms: it.latency_ms });
  return step("Result", head, it.error && h("p", sentence(it.error.message)));
}

/** @param {Decision} it */
function metrics({ metrics = {} }) {
  const values = Object.entries(metrics);
  const lead = facts(values.map(([name, value]) => [name, plain(value)]));
  return values.length > 0 && step("Metrics", { lead });
}

/** @param {Decision} it */
function cost({ cost, judged, attempts, consultations }) {
  const covered = joined(
    [attempts && "every attempt", consultations && "the consultations"],
    " and ",
  );
  return (
    cost !== undefined &&
    step(
      "Cost",
      { lead: money(cost) },
      note(covered.length > 0 && ["Includes ", covered]),
      note(judged && "Counts in the usage of the rated message"),
    )
  );
}

/** @param {Decision} it */
function shadow({ shadow }) {
  if (!shadow) return null;
  const { policy, difference } = shadow;
  const said = difference === null ? "was skipped" : difference ? "disagreed" : "agreed";
  const lead = [policyLink(policy), " ", badge(difference ? "warning" : "neutral", said)];
  return step("Shadow", { lead }, difference && h("p", difference));
}

/**
 * @param {Decision} decision
 * @param {{ isDryRun?: boolean }} how a dry run ends before the agent
 * @returns {Child}
 */
export function story(decision, { isDryRun } = {}) {
  const guards = (/** @type {string} */ stage) =>
    decision.guards?.filter((it) => it.stage === stage).map(guard);
  return h(
    "ol.story",
    received(decision),
    arm(decision),
    guards("request"),
    decision.attempts?.map(attempt),
    policy(decision),
    parts(decision),
    guards("forward"),
    !isDryRun && agent(decision),
    guards("reply"),
    (!isDryRun || decision.error) && result(decision),
    metrics(decision),
    !isDryRun && cost(decision),
    shadow(decision),
  );
}

/**
 * Each id leads to the other messages that share it.
 * @param {Decision} decision
 */
export function ids({ request_id, message_id, task_id, context_id, unit }) {
  const link = (/** @type {string | null | undefined} */ id) =>
    id && h("code", messagesLink(id, { id }));
  return facts([
    ["Request", h("code", request_id)],
    ["Message", link(message_id)],
    ["Task", link(task_id)],
    ["Context", link(context_id)],
    ["Unit", link(unit)],
  ]);
}
