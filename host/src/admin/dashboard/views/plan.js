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

/** The types that every browser shows, and that can hold no script. */
const PICTURES = ["image/png", "image/jpeg", "image/webp", "image/gif", "image/bmp"];

/**
 * A file that the proxy has masked or converted.
 * @param {Content} part
 */
function preview({ raw, media_type = "", filename }) {
  if (!raw) return null;
  const src = `data:${media_type};base64,${raw}`;
  // Under this type a browser saves the file, and never opens it as a page.
  const href = `data:application/octet-stream;base64,${raw}`;
  return h(
    "div.stack",
    PICTURES.includes(media_type) && h("img.preview", { src, alt: "The picture as it would go" }),
    media_type.startsWith("audio/") &&
      h("audio.preview", { src, controls: true, "aria-label": "The sound as it would go" }),
    h("a", { href, download: filename ?? `file.${media_type.split("/")[1]}` }, "Download it"),
  );
}

/** @param {Content[]} parts */
function contents(parts) {
  const item = (/** @type {Content} */ part) => {
    const { text, data, media_type, filename, size } = part;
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
        ? h("div.stack", h("p", joined(file)), preview(part))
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
