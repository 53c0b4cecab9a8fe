// Tries a message on a route, with no agent called and no live state changed.

/** @import { Query } from "../router.js" */
/** @import { Policy } from "../types.js" */

import { isReadOnly, readOnlyNote, readOnlyProps } from "../actions.js";
import { empty, heading, notice, pending } from "../components.js";
import { button, field, form, menu, options, typed } from "../controls.js";
import { h } from "../dom.js";
import { clearDraft, draft, edit, hasChanged, tryDraft } from "../draft.js";
import { bytes } from "../format.js";
import * as resources from "../resources.js";
import { amend, choose, current } from "../router.js";
import { plan, planSummary } from "../views/plan.js";
import { isStaged, versionsOf } from "../views/policies.js";

/**
 * Each policy that serves, and each other version in its history.
 * @param {Policy[]} policies
 * @returns {[string, string][]}
 */
function versions(policies) {
  const labels = policies.flatMap((policy) => {
    const { name, digest } = policy;
    const others = versionsOf(policy).filter((it) => it !== digest);
    /** @type {[string, string][]} */
    const earlier = others.map((it) => [
      `${name}@${it}`,
      `${name}@${it} (${isStaged(policy, it) ? "staged" : "earlier"})`,
    ]);
    return [...options(digest ? [name] : []), ...earlier];
  });
  // A version that is pinned is listed twice.
  return labels.filter(([label], index) => labels.findIndex(([it]) => it === label) === index);
}

/** @param {FileList | null | undefined} files */
function add(files) {
  edit({ files: [...draft.files, ...(files ?? [])] });
}

/** The whole window takes a drop, since one that missed would make the browser open the file. */
export function takeDrops() {
  const take = (/** @type {DragEvent} */ event) => {
    if (current().page !== "try" || !event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    if (event.type === "drop") add(event.dataTransfer.files);
  };
  addEventListener("dragover", take);
  addEventListener("drop", take);
}

function fileField() {
  const onchange = (/** @type {Event} */ event) => {
    const input = /** @type {HTMLInputElement} */ (event.target);
    add(input.files);
    // Or the same file could not be chosen again after it was removed.
    input.value = "";
  };
  /** @type {(file: File, index: number) => import("../dom.js").Child} */
  const item = (file, index) => {
    const remove = () => {
      edit({ files: draft.files.filter((_, at) => at !== index) });
      document.getElementById("files")?.focus();
    };
    const more = { kind: "quiet", props: { "aria-label": `Remove ${file.name}` } };
    return h(
      "li",
      h("bdi", file.name),
      h("span.note", bytes(file.size)),
      button("Remove", remove, more),
    );
  };
  return h(
    "div",
    h(
      "label.drop",
      h("input.unseen", { id: "files", type: "file", multiple: true, onchange }),
      "Drop files here, or choose some",
    ),
    h("ul.files", { "aria-label": "Files", "aria-live": "polite" }, draft.files.map(item)),
  );
}

/**
 * @param {string} label
 * @param {"text" | "data" | "metadata" | "headers"} name
 * @param {import("../dom.js").Props} props
 */
function draftField(label, name, props) {
  const oninput = (/** @type {Event} */ event) => edit({ [name]: typed(event) });
  return field(label, "textarea", { name, value: draft[name], rows: 2, oninput, ...props });
}

/**
 * @param {Query} choices
 * @param {string[]} routes
 * @param {string[] | null} arms null if the route has no experiment
 */
function messageForm(choices, routes, arms) {
  const submit = async () => {
    if (isReadOnly()) return;
    await tryDraft(choices);
    // On a phone the result is below the form, and out of sight.
    document.getElementById("result")?.scrollIntoView({ block: "nearest" });
  };
  /** @type {(label: string, name: string, placeholder: string) => import("../dom.js").Child} */
  const choice = (label, name, placeholder) => {
    const oninput = (/** @type {Event} */ event) => amend({ [name]: typed(event) });
    return field(label, "input", { name, placeholder, value: choices[name], oninput });
  };
  /** @type {(label: string, name: string, none: string, all: [string, string][]) => import("../dom.js").Child} */
  const optional = (label, name, none, all) =>
    menu(label, name, [["", none], ...all], choices[name], (value) =>
      choose({ route: choices.route, [name]: value }),
    );
  const onkeydown = (/** @type {KeyboardEvent} */ event) => {
    if (event.key !== "Enter" || !(event.ctrlKey || event.metaKey)) return;
    event.preventDefault();
    submit();
  };
  const clear = () => {
    clearDraft();
    amend({ priority: null, settings: null, caller: null });
  };
  const own = choices.arm ? "The arm's own" : "The route's own";
  return form(
    "form.card.stack",
    { "aria-label": "Message", onkeydown },
    submit,
    h(
      "div.pair",
      menu("Route", "route", options(routes), choices.route, (route) =>
        choose({ route, arm: null }),
      ),
      optional("Policy", "policy", own, versions(resources.policies() ?? [])),
      // The menu is there before its arms come, so that no field moves under a pointer.
      (arms || choices.arm) && optional("Arm", "arm", "None", options(arms ?? [])),
      choice("Priority", "priority", "high, or 0.9"),
    ),
    draftField("Text", "text", { rows: 5 }),
    fileField(),
    h(
      "details",
      { open: isSetFurther(choices) },
      h("summary", "Settings, caller, data, metadata and headers"),
      h(
        "div.stack",
        choice("Settings", "settings", 'JSON, such as {"threshold": 0.7}'),
        choice("Caller", "caller", "token:NAME"),
        draftField("Data part", "data", { placeholder: "JSON" }),
        draftField("Metadata", "metadata", { placeholder: "A JSON object" }),
        draftField("Headers", "headers", { placeholder: "NAME: VALUE, one on each line" }),
      ),
    ),
    h(
      "div.tools",
      h("button.primary", { "aria-disabled": isReadOnly() || null, ...readOnlyProps() }, "Try it"),
      button("Clear", clear),
    ),
    readOnlyNote("try a message"),
  );
}

let hasOpened = false;

/**
 * A field that is filled must not be out of sight, nor close under the caret when it is emptied.
 * @param {Query} choices
 */
function isSetFurther({ settings, caller }) {
  hasOpened ||= Boolean(settings || caller || draft.data || draft.metadata || draft.headers);
  return hasOpened;
}

/** @param {Query} choices */
function outcome(choices) {
  const { running, last } = draft;
  const isOld = Boolean(last?.result) && hasChanged(choices);
  const said = running
    ? notice("neutral", "Trying…")
    : isOld
      ? notice("neutral", "This plan is from before your last change. Try it again.")
      : last && (last.result ? planSummary(last.result) : notice("bad", last.failure));
  return h(
    "div.stack.loose",
    h("div", { id: "result", role: "status", "aria-label": "Result" }, said),
    !last && !running && empty("The plan and its reason will appear here."),
    last?.result &&
      h(isOld || running ? "div.stack.loose.old" : "div.stack.loose", plan(last.result)),
  );
}

/** @param {Query} query */
export function tryPage(query) {
  const about =
    "Guards, the policy and transcoders run. No agent is called, and no live state changes.";
  const head = heading("Try a message", { about });
  const answer = resources.routes();
  if (!answer) return [head, pending()];

  const routes = [...answer.agents, ...answer.groups];
  // A link from a policy names no route, and means one where that policy decides.
  const named = `${query.policy?.split("@")[0]}@`;
  const route = query.route ?? (routes.find((it) => it.policy.startsWith(named)) ?? routes[0]).name;
  const experiment = routes.find((it) => it.name === route)?.experiment;
  const arms = (experiment && resources.report(experiment)?.phases[0].arms) || [];
  const choices = { ...query, route };
  const names = (/** @type {{ name: string }[]} */ all) => all.map((it) => it.name);

  return [
    head,
    h(
      "div.columns.try",
      messageForm(choices, names(routes), experiment ? names(arms) : null),
      outcome(choices),
    ),
  ];
}
