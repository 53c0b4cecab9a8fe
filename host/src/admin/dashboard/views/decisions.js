// Decisions as the rows of a table.

/** @import { Decision, Part } from "../types.js" */

import { badge, note, numeric, table, time } from "../components.js";
import { h } from "../dom.js";
import { duration, figure, moneyFormat, NONE } from "../format.js";
import { policyLink } from "../links.js";
import { href } from "../router.js";

/** A message may have a thousand parts. Its own page has them all. */
const MOST_PARTS = 4;

/** @param {Decision} decision */
export function resultBadge({ error, state, answered }) {
  if (error) return badge("bad", error.reason);
  if (answered) return badge("accent", "answered by a policy");
  if (state === "failed" || state === "rejected") return badge("bad", state);
  return badge(!state || state === "completed" ? "good" : "neutral", state ?? "replied");
}

/** @param {string | null} action */
export function actionChip(action) {
  return h("span.chip", { "data-action": action }, action ?? "not sent");
}

/** @param {Part} part */
function part({ action, media_type, filename }) {
  return h("div.part", actionChip(action), h("bdi", { title: media_type }, filename ?? media_type));
}

/**
 * @param {Decision} it
 * @param {((amount: number) => string) | null} money null if the table has no column for cost
 */
function cells(it, money) {
  const more = it.parts.length - MOST_PARTS;
  const acted = (it.guards ?? []).filter((guard) => guard.result !== "pass");
  return [
    [
      h("a", { href: href("messages", it.request_id) }, time(it.at_ms)),
      note(h("code.id", it.request_id)),
    ],
    [
      it.agent,
      note(it.member && `→\u00a0${it.member}`),
      note(it.caller && h("bdi", it.caller)),
      note(it.judged && "as a judge"),
      note(it.arm && `arm ${it.arm}`),
    ],
    [
      resultBadge(it),
      it.error && h("div.prose.brief", note(it.error.message)),
      note(it.attempts && `after ${figure(it.attempts.length + 1)} attempts`, "warning"),
    ],
    duration(it.latency_ms),
    ...(money ? [it.cost === undefined ? NONE : money(it.cost)] : []),
    [
      it.parts.slice(0, MOST_PARTS).map(part),
      note(more > 0 && `and ${figure(more)} more`),
      it.consultations?.map((inner) => note(`consulted ${inner.member ?? inner.agent}`)),
    ],
    [
      it.policy ? policyLink(it.policy) : NONE,
      h("div.brief", note(it.reason)),
      note(it.fell_back && "as the fallback", "warning"),
      acted.map((guard) =>
        note(
          `${guard.enforced === false ? "monitored " : ""}guard ${guard.policy.split("@")[0]}: ${guard.result}`,
        ),
      ),
      note(it.shadow?.difference && `shadow: ${it.shadow.difference}`),
    ],
  ];
}

/**
 * @param {Decision[]} decisions
 * @param {string} search what they are the answer to. A row in use stays only until that changes.
 */
export function decisionTable(decisions, search = "") {
  const costs = decisions.flatMap((it) => it.cost ?? []);
  const money = costs.length > 0 ? moneyFormat(costs) : null;
  const columns = [
    "Received",
    { title: "Route", kind: "name" },
    "Result",
    numeric("Latency"),
    ...(money ? [numeric("Cost")] : []),
    "Parts",
    { title: "Policy", kind: "prose reason" },
  ];
  const rows = decisions.map((it) => ({
    key: it.request_id,
    cells: cells(it, money),
    props: { keep: true },
  }));
  return table("Messages", columns, rows, { key: `${columns.length} ${search}` });
}
