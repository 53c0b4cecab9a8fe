// The message that is being tried. It may be private, so it stays in memory and out of the URL.

/** @import { Query } from "./router.js" */
/** @import { DryRun } from "./types.js" */

import { request } from "./api.js";
import { sentence } from "./format.js";
import { update } from "./updates.js";

/** Enough for a model to load and transcode. */
const SECONDS = 300;

function blank() {
  return {
    text: "",
    data: "",
    metadata: "",
    headers: "",
    /** @type {File[]} */
    files: [],
    /** @type {AbortController | null} */
    running: null,
    /** @type {{ result?: DryRun, failure?: string, inputs: unknown[] } | null} */
    last: null,
  };
}

export const draft = blank();

export function clearDraft() {
  draft.running?.abort();
  Object.assign(draft, blank());
  update();
}

/** @param {Partial<typeof draft>} changes */
export function edit(changes) {
  Object.assign(draft, changes);
  update();
}

/** @param {Query} choices */
function inputs({ route, arm, policy, settings, priority, caller }) {
  const { text, data, metadata, headers, files } = draft;
  return [route, arm, policy, settings, priority, caller, text, data, metadata, headers, files];
}

/**
 * Whether the last result is of another message, or of other choices.
 * @param {Query} choices
 */
export function hasChanged(choices) {
  return inputs(choices).some((it, index) => it !== draft.last?.inputs[index]);
}

/**
 * @param {string} name of the field
 * @param {string | null | undefined} text
 */
function json(name, text) {
  try {
    return text?.trim() ? JSON.parse(text) : undefined;
  } catch {
    throw new Error(`${name} must be JSON, such as {"key": "value"}.`);
  }
}

/** @param {string} text */
function parseHeaders(text) {
  const pairs = text
    .split("\n")
    .filter((line) => line.trim())
    .map((line) => {
      const [, name, value] = /^\s*([^:\s]+)\s*:(.*)$/.exec(line) ?? [];
      if (!name) throw new Error("Each header must be a line of the form NAME: VALUE.");
      return [name, value.trim()];
    });
  return Object.fromEntries(pairs);
}

/** @param {File} file */
function filePart(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onerror = () => reject(new Error(`${file.name} cannot be read. Add it again.`));
    reader.onload = () => {
      const raw = /;base64,(.*)$/.exec(String(reader.result))?.[1] ?? "";
      // A browser gives no error for a file that is too large for a string, only no data.
      if (!raw && file.size > 0) reject(new Error(`${file.name} is too large to send.`));
      else
        resolve({ raw, mediaType: file.type || "application/octet-stream", filename: file.name });
    };
    reader.readAsDataURL(file);
  });
}

/** @param {Query} choices */
async function body({ arm, policy, settings, priority, caller }) {
  const { text, files } = draft;
  const [data, metadata] = [json("The data part", draft.data), json("Metadata", draft.metadata)];
  const headers = {
    ...parseHeaders(draft.headers),
    ...(priority && { "Modalgate-Priority": priority }),
  };
  const parts = [
    ...(text ? [{ text }] : []),
    ...(await Promise.all(files.map(filePart))),
    ...(data === undefined ? [] : [{ data }]),
  ];
  if (parts.length === 0) throw new Error("Type some text, or add a file.");
  return {
    message: { parts, metadata },
    policy,
    settings: json("Settings", settings),
    arm,
    caller,
    headers,
  };
}

/**
 * A newer try takes the place of one that is under way.
 * @param {Query} choices
 */
export async function tryDraft(choices) {
  draft.running?.abort();
  const [running, tried] = [new AbortController(), inputs(choices)];
  edit({ running });
  const url = `agents/${encodeURIComponent(choices.route ?? "")}/dry-run`;
  const outcome = await body(choices)
    .then((body) =>
      request(url, { method: "POST", body, seconds: SECONDS, signal: running.signal }),
    )
    .then(
      (result) => ({ result }),
      (error) => ({ failure: sentence(error.message) }),
    );
  if (!running.signal.aborted) edit({ running: null, last: { ...outcome, inputs: tried } });
}
