// What messages have cost in a period, by caller, agent or arm.

/** @import { Query } from "../router.js" */
/** @import { Usage } from "../types.js" */

import { shareBar } from "../charts/bars.js";
import { empty, heading, notice, numeric, pending, table } from "../components.js";
import { menu } from "../controls.js";
import { h } from "../dom.js";
import { capital, figure, moneyFormat } from "../format.js";
import { messagesLink } from "../links.js";
import { overview } from "../polling.js";
import * as resources from "../resources.js";
import { choose } from "../router.js";

const MOST_ROWS = 200;

const MONTH = new Intl.DateTimeFormat("en", { month: "long", year: "numeric", timeZone: "UTC" });

/** @type {[string, string][]} */
const PERIODS = [
  ["this-month", "This month"],
  ["last-month", "Last month"],
  ["24h", "The last 24 hours"],
];

/** @type {[string, string][]} */
const KEYS = ["caller", "agent", "arm"].map((by) => [by, capital(by)]);

/**
 * Months go by the proxy's clock, as its budgets do.
 * @param {string} period
 * @returns {{ times: Query, about: string } | undefined}
 */
function span(period) {
  if (period === "24h") {
    return { times: { since: "24h" }, about: "The last 24 hours, to within a quarter of an hour." };
  }
  const ago = ["this-month", "last-month"].indexOf(period);
  if (ago < 0) return undefined;
  const now = new Date(overview()?.now_ms ?? Date.now());
  const [first, next] = [0, 1].map(
    (later) => new Date(Date.UTC(now.getUTCFullYear(), now.getUTCMonth() - ago + later)),
  );
  const [since, until] = [first, next].map((it) => it.toISOString().slice(0, 10));
  return { times: { since, until }, about: `${MONTH.format(first)}, in UTC.` };
}

/**
 * @param {Usage[]} usage
 * @param {string} by
 * @param {Query} times
 */
function usageTable(usage, by, times) {
  const [messages, cost] = /** @type {const} */ (["messages", "cost"]).map((field) =>
    usage.reduce((sum, it) => sum + it[field], 0),
  );
  const shown = usage.slice(0, MOST_ROWS);
  const money = moneyFormat([cost, ...shown.map((it) => it.cost)]);
  const nobody = by === "arm" ? "In no experiment" : "Unverified callers";
  const rows = shown.map((it) => ({
    key: `:${it.key ?? ""}`,
    cells: [
      it.key === null ? nobody : messagesLink(it.key, { [by]: it.key, ...times }),
      money(it.cost),
      figure(it.messages),
      shareBar(it.cost / cost),
    ],
  }));
  const total = ["Total", money(cost), figure(messages)].map((it) => h("strong", it));
  const share = { title: "Share of the cost", kind: "bar" };
  const cut = `Only the ${MOST_ROWS} that cost most are listed. The total is of all ${figure(usage.length)}.`;
  return [
    usage.length > MOST_ROWS && notice("neutral", cut),
    table(
      "Usage",
      [capital(by), numeric("Cost"), numeric("Messages"), share],
      [{ key: "total", cells: [...total, null] }, ...rows],
    ),
  ];
}

/** The API does not give the prices, but a decision has a cost whenever anything has a price. */
function nothing() {
  const [latest] = resources.decisions({ limit: "1" }) ?? [];
  return empty(
    latest && latest.cost === undefined
      ? "Nothing had a price when the latest message came."
      : "No usage in this period.",
    " Usage is counted only while an agent or a transcoder has a ",
    h("code", "price"),
    ".",
  );
}

/** @param {Query} query */
export function usagePage(query) {
  const [period, by] = [query.period || "this-month", query.by || "caller"];
  const chosen = span(period);
  const head = heading("Usage", {
    about: chosen?.about,
    tools: [
      menu("Period", "period", PERIODS, period, (period) => choose({ period })),
      menu("By", "by", KEYS, by, (by) => choose({ by })),
    ],
  });
  if (!chosen) return [head, empty("There is no such period. Choose another.")];
  const usage = resources.usage({ ...chosen.times, by });
  if (!usage) return [head, pending()];
  return [head, usage.length > 0 ? usageTable(usage, by, chosen.times) : nothing()];
}
