// One message: its story, where its time went, and its ids.

/** @import { Query } from "../router.js" */

import { empty, heading, pending, section } from "../components.js";
import { h } from "../dom.js";
import * as resources from "../resources.js";
import { resultBadge } from "../views/decisions.js";
import { ids, story } from "../views/story.js";
import { timing } from "../views/timing.js";

/**
 * @param {Query} _
 * @param {string} id
 */
export function messagePage(_, id) {
  // Later messages may have this id as their unit, so the search starts at the request itself.
  const found = resources.decisions({ id, from: id, limit: "1" });
  const decision = found?.find((it) => it.request_id === id);
  const head = heading("Message", {
    parent: ["messages", "Messages"],
    status: decision && resultBadge(decision),
    about: h("code", id),
  });
  if (!decision) {
    const unknown =
      "The log has no message with this request id. It may still be under way, or have expired.";
    return [head, found ? empty(unknown) : pending()];
  }
  const json = JSON.stringify(decision, null, 2);
  return [
    head,
    h(
      "div.columns.lopsided",
      section("What happened", {}, h("div.card", story(decision))),
      h(
        "div.stack.loose",
        section("Where the time went", {}, h("div.card", timing(decision))),
        section("Ids", {}, h("div.card", ids(decision))),
      ),
    ),
    h(
      "details",
      h("summary", "The record as JSON"),
      h("pre.scroll", { role: "group", "aria-label": "Record" }, json),
    ),
  ];
}
