// Searches the decision log, and pages through it.

/** @import { Query } from "../router.js" */

import { empty, heading, pending } from "../components.js";
import { button, field, form, menu, options, typed } from "../controls.js";
import { h } from "../dom.js";
import { count } from "../format.js";
import { messagesLink } from "../links.js";
import { isOutdated } from "../polling.js";
import * as resources from "../resources.js";
import { choose, hrefWith } from "../router.js";
import { withOffset } from "../times.js";
import { decisionTable } from "../views/decisions.js";

const PAGE = 50;
const SLOT = "search";
const USUAL = ["id", "agent", "member", "error", "since", "until"];
const FURTHER = ["caller", "policy", "guard", "fallback", "experiment", "arm", "phase"];
const FILTERS = [...USUAL, ...FURTHER];

/** In pixels. A narrower screen has no room for all the filters above the first message. */
const WIDE = 860;

/** The log only reads backwards, so the URL keeps where this many newer pages began. */
const MOST_NEWER = 20;

/** @type {[string, string][]} */
const RESULTS = [
  ["", "Any"],
  ["true", "With an error"],
  ["false", "With no error"],
];

/** @type {[string, string][]} */
const DECIDERS = [
  ["", "Any"],
  ["true", "A fallback"],
  ["false", "No fallback"],
];

/** @param {(name: string) => string | null | undefined} valueFor */
function filtersFrom(valueFor) {
  return Object.fromEntries(FILTERS.map((name) => [name, valueFor(name)?.trim()]));
}

let hasOpened = innerWidth >= WIDE;

/** @param {Query} filters */
function search(filters) {
  choose({ ...filters, from: null, newer: null });
}

/**
 * A field for a time or an age, with the browser's own calendar beside it.
 * @param {string} label
 * @param {string} name
 * @param {Query} query
 */
function timeField(label, name, query) {
  const input = (/** @type {string} */ id) =>
    /** @type {HTMLInputElement} */ (document.getElementById(id));
  const onchange = (/** @type {Event} */ event) => {
    input(`field-${name}`).value = typed(event).replace("T", " ");
  };
  const picker = { id: `${name}-picker`, type: "datetime-local", tabindex: -1, onchange };
  const more = { props: { "aria-label": `Pick the time for ${label}` } };
  return h(
    "div.time",
    field(label, "input", { name, placeholder: "15m, 09:30 or a date", value: query[name] }),
    h("input.unseen", { ...picker, "aria-hidden": true }),
    button("Pick", () => input(picker.id).showPicker(), more),
  );
}

/**
 * @param {Query} query
 * @param {string[]} reasons of the errors on this page
 */
function searchForm(query, reasons) {
  const { agents = [], groups = [] } = resources.routes() ?? {};
  const element = () => /** @type {HTMLFormElement} */ (document.querySelector("form.search"));
  const submit = () => {
    const data = new FormData(element());
    const filters = filtersFrom((name) => data.get(name)?.toString());
    const [since, until] = [
      withOffset(filters.since ?? "", false),
      withOffset(filters.until ?? "", true),
    ];
    search({ ...filters, since, until });
  };
  const clear = () => {
    element().reset();
    search(filtersFrom(() => null));
  };
  /** @type {(label: string, name: string, placeholder: string) => import("../dom.js").Child} */
  const text = (label, name, placeholder) =>
    field(label, "input", { name, placeholder, value: query[name], autocapitalize: "off" });
  // A filter in force must not be out of sight, nor close when it is emptied.
  hasOpened ||= FURTHER.some((name) => query[name]);
  const routes = options([...agents, ...groups].map((it) => it.name));
  return form(
    "form.search.card",
    { role: "search" },
    submit,
    text("Id or unit", "id", "Request, task, context…"),
    menu("Route", "agent", [["", "Any"], ...routes], query.agent, submit),
    menu(
      "Agent tried",
      "member",
      [["", "Any"], ...options(agents.map((it) => it.name))],
      query.member,
      submit,
    ),
    menu("Result", "error", [...RESULTS, ...options(reasons)], query.error, submit),
    timeField("Since", "since", query),
    timeField("Until", "until", query),
    h(
      "details",
      { open: hasOpened },
      h("summary", "More filters"),
      h(
        "div.filters",
        text("Caller", "caller", "token:NAME"),
        text("Policy", "policy", "NAME or NAME@DIGEST"),
        text("Guard that acted", "guard", "NAME or NAME@DIGEST"),
        menu("Decided by", "fallback", DECIDERS, query.fallback, submit),
        text("Experiment", "experiment", ""),
        text("Arm", "arm", ""),
        text("Phase", "phase", ""),
      ),
    ),
    h("div.tools", h("button.primary", "Search"), button("Clear", clear)),
  );
}

/**
 * @param {Query} query
 * @param {string} next the request with which the next older page begins
 */
function older({ from, newer }, next) {
  const starts = [...(newer?.split(",") ?? []), ...(from ? [from] : [])];
  return { from: next, newer: starts.slice(-MOST_NEWER).join() };
}

/**
 * For whoever has read to the end of a page, and will read the next from its top.
 * @param {Query} query
 * @param {string} next
 */
function onward(query, next) {
  const toTop = () => {
    const paging = /** @type {HTMLElement} */ (document.querySelector("nav.heading"));
    paging.scrollIntoView();
    paging.querySelectorAll("a")[2].focus();
  };
  return h(
    "div.tools",
    h("a.button", { href: hrefWith(older(query, next)), onclick: toTop }, "Older messages"),
  );
}

/**
 * The log files a message under the route that it was sent to, so a member's own list lacks these.
 * @param {Query} filters
 */
function throughGroups({ agent, ...filters }) {
  const isMember = resources.routes()?.groups.some((it) => it.agents.includes(agent ?? ""));
  const link = messagesLink("Include them", { ...filters, member: agent });
  return (
    isMember && h("p.about", `Messages that reached ${agent} through a group are left out. `, link)
  );
}

/**
 * @param {Query} query
 * @param {number} shown
 * @param {string | undefined} next the request with which the next older page begins
 */
function pager(query, shown, next) {
  const { from, newer } = query;
  const starts = newer?.split(",") ?? [];
  /** @type {(text: string, to: Query | "" | null | undefined) => import("../dom.js").Child} */
  const link = (text, to) =>
    // One that leads nowhere stays a link, since it would lose the focus with its address.
    h("a.button", { href: hrefWith(to || {}), "aria-disabled": to ? null : true }, text);
  return h(
    "nav.heading",
    { "aria-label": "Paging" },
    h(
      "p.about",
      { role: "status" },
      `${count(shown, "message")}${from || shown < 2 ? "" : ", newest first"}`,
    ),
    h(
      "div.tools",
      { hidden: !from && !next && shown < PAGE },
      link("Newest", from && { from: null, newer: null }),
      link("Newer", from && { from: starts.at(-1), newer: starts.slice(0, -1).join() }),
      link("Older", next && older(query, next)),
    ),
  );
}

/** @param {Query} query */
export function messagesPage(query) {
  const filters = filtersFrom((name) => query[name]);
  const asked = { ...filters, from: query.from, limit: String(PAGE + 1) };
  const found = resources.decisions(asked, SLOT);
  const page = found?.slice(0, PAGE) ?? [];
  const reasons = [...new Set(page.flatMap((it) => it.error?.reason ?? []))].sort();
  const isFiltered = Object.values(filters).some(Boolean) || query.from;
  const isBusy = isOutdated(SLOT);
  const next = isBusy ? undefined : found?.[PAGE]?.request_id;
  return [
    heading("Messages"),
    searchForm(query, reasons),
    h(
      "div.stack",
      { "aria-busy": isBusy },
      throughGroups(filters),
      found && pager(query, page.length, next),
      !found && pending(),
      found?.length === 0 &&
        empty(isFiltered ? "No message passes these filters." : "No messages yet."),
      page.length > 0 && decisionTable(page, isBusy ? "" : JSON.stringify(asked)),
      next && onward(query, next),
    ),
  ];
}
