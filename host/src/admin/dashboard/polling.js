// Keeps current whatever the page last asked for. An answer is kept under the URL that it answers,
// so a slow one never takes the place of a newer choice.

/** @import { ApiError } from "./api.js" */
/** @import { Overview } from "./types.js" */

import { request } from "./api.js";
import { current } from "./router.js";
import { update } from "./updates.js";

const PAUSE_MS = 2000;

/** A slow answer earns five times as long a rest, to spare a large store, but no more than this. */
const LONGEST_PAUSE_MS = 10_000;

/** The overview costs the proxy little, so its silence soon means that something is wrong. */
const OVERVIEW_SECONDS = 5;

/** Browsers open six connections to a host. The overview and an action must always find one. */
const MOST_AT_ONCE = 4;

class Poll {
  /** @type {unknown} */
  data;
  /** @type {ApiError | null} */
  error = null;
  /** @type {AbortController | null} */
  running = null;
  /** Whether `data` is still that of an earlier choice. */
  isOutdated = false;
  /** When the latest request that was answered began, and when the present run of failures did. */
  answeredAt = 0;
  failedAt = 0;
  dueAt = 0;

  /** @param {string} url */
  constructor(url) {
    this.url = url;
  }

  async run() {
    const running = new AbortController();
    const [began, seconds] = [Date.now(), this === heartbeat ? OVERVIEW_SECONDS : undefined];
    this.running = running;
    const outcome = await request(this.url, { signal: running.signal, seconds }).then(
      (data) => ({ data, error: null }),
      (/** @type {ApiError} */ error) => ({ data: this.data, error }),
    );
    if (running.signal.aborted) return;

    const { data, error } = outcome;
    if (this === heartbeat && this.error && !error) recover();
    if (!error) this.answeredAt = began;
    else if (!this.error) this.failedAt = Date.now();
    // Old figures beat none in an outage, but not those of another choice, or of a thing that is gone.
    const isVoid = error && (this.isOutdated || (error.status !== null && error.status < 500));
    const rest = error ? 0 : Math.min((Date.now() - began) * 5, LONGEST_PAUSE_MS);
    this.data = isVoid ? undefined : data;
    this.error = error;
    this.isOutdated = false;
    this.running = null;
    this.dueAt = performance.now() + Math.max(PAUSE_MS, this === heartbeat ? 0 : rest);
    update();
  }

  /** Drops any request that is under way, so that the next one begins at once. */
  restart() {
    this.running?.abort();
    this.running = null;
    this.dueAt = 0;
  }
}

let heartbeat = new Poll("overview");
/** @type {Map<string, Poll>} */
const polls = new Map();
/** @type {Set<string>} */
const wanted = new Set();
let timer = 0;

function recover() {
  for (const poll of polls.values()) {
    poll.restart();
    poll.error = null;
  }
}

/**
 * The latest answer for a URL under api/v1, or undefined until there is one. It is asked for again
 * for as long as each drawing of the page calls this.
 * @param {string} url
 * @param {string} slot URLs that share one show the last answer until theirs comes
 */
export function load(url, slot = url) {
  wanted.add(slot);
  const earlier = polls.get(slot);
  if (earlier?.url === url) return earlier.data;
  earlier?.restart();
  const poll = new Poll(url);
  poll.data = earlier?.data;
  poll.isOutdated = poll.data !== undefined;
  polls.set(slot, poll);
  return poll.data;
}

/** @param {string} slot */
export function isOutdated(slot) {
  return polls.get(slot)?.isOutdated ?? false;
}

export function overview() {
  return /** @type {Overview | undefined} */ (heartbeat.data);
}

export function connection() {
  return { error: heartbeat.error, updatedAt: heartbeat.answeredAt };
}

export function isPaused() {
  return Boolean(current().query.paused);
}

export function isLoading() {
  return [...wanted].some((slot) => polls.get(slot)?.answeredAt === 0 && !polls.get(slot)?.error);
}

/** When the oldest of the figures that can no longer be updated were read, or else null. */
export function staleSince() {
  const stale = [...polls.values()].filter((it) => it.error && it.data !== undefined);
  return stale.length > 0 ? Math.min(...stale.map((it) => it.answeredAt)) : null;
}

/** Why the page lacks something, with each cause once. An outage is the connection's to tell. */
export function problems() {
  if (heartbeat.error) return [];
  const errors = [...wanted].flatMap((slot) => {
    const { error, failedAt } = /** @type {Poll} */ (polls.get(slot));
    const mayBeOutage = error?.status === null && heartbeat.answeredAt < failedAt && !isPaused();
    return error && !mayBeOutage ? [error] : [];
  });
  // Each route has its own words for a store that is down, and an alert may have said it already.
  const isTold = overview()?.alerts.some((it) => it.kind === "store" && it.severity === "error");
  const ofStore = isTold ? undefined : errors.find((it) => it.status === 503);
  const shown = errors.filter((it) => it.status !== 503 || it === ofStore);
  return [...new Set(shown.map((it) => it.message))];
}

/** After an action, which makes every answer that is under way a stale one. */
export function refresh() {
  for (const poll of [heartbeat, ...polls.values()]) poll.restart();
  update();
}

/** After a change of token, since the new one may not read what the old one did. */
export function forget() {
  refresh();
  polls.clear();
  heartbeat = new Poll("overview");
}

/** After each drawing: drops what the page no longer shows, and asks for what is new. */
export function settle() {
  for (const [slot, poll] of polls) {
    if (wanted.delete(slot)) continue;
    poll.restart();
    polls.delete(slot);
  }
  startDue();
}

function startDue() {
  const isLive = !isPaused() && !document.hidden;
  const isWaiting = (/** @type {Poll} */ it) => !it.running && (isLive || it.dueAt === 0);
  const busy = [...polls.values()].filter((it) => it.running).length;
  const queue = [...polls.values()].filter(isWaiting).sort((a, b) => a.dueAt - b.dueAt);
  const next = [...[heartbeat].filter(isWaiting), ...queue.slice(0, MOST_AT_ONCE - busy)];
  const now = performance.now();
  for (const poll of next) if (poll.dueAt <= now) poll.run();

  clearTimeout(timer);
  const later = next.filter((it) => !it.running).map((it) => it.dueAt - now);
  if (later.length > 0) timer = setTimeout(startDue, Math.min(...later));
}
