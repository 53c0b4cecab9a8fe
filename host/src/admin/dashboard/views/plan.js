// What a dry run found: who would get the message, in what form, and why.

/** @import { Content, DryRun } from "../types.js" */

import { facts, joined, notice, section } from "../components.js";
import { h } from "../dom.js";
import { bytes, sentence } from "../format.js";
import { story } from "./story.js";

/** @param {DryRun} run */
export function planSummary({ decision: { error }, agent, answer, retry }) {
  if (error) return notice("bad", `No agent would get this message. ${sentence(error.message)}`);
  if (answer) return notice("accent", "A policy would answer in the agent's place.");
  const again = retry ? " If that failed, the policy would be asked again." : "";
  return notice("good", `${agent} would get this message.${again}`);
}

/** @param {Content[]} parts */
function contents(parts) {
  const item = (/** @type {Content} */ { text, data, media_type, filename, size }) => {
    const words = text ?? (data === undefined ? null : JSON.stringify(data, null, 2));
    const kind = words === null ? "file" : text === undefined ? "data" : "text";
    const file = [
      filename && h("bdi", filename),
      media_type,
      typeof size === "number" && bytes(size),
    ];
    return h(
      "li",
      h("span.chip", kind),
      words === null
        ? h("p", joined(file))
        : h("pre.scroll", { role: "group", "aria-label": kind }, words),
    );
  };
  return h("ol.contents.card", parts.map(item));
}

/** @param {DryRun} run */
export function plan({ decision, parts, answer, headers }) {
  const set = Object.entries(headers);
  return [
    section("The plan", {}, h("div.card", story(decision, { isDryRun: true }))),
    parts && section("What the agent would get", {}, contents(parts)),
    answer && section("What the caller would get", {}, contents(answer)),
    set.length > 0 &&
      section(
        "Headers",
        {},
        h("div.card", facts(set.map(([name, value]) => [name, h("code", value)]))),
      ),
  ];
}
