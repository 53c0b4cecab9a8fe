// Fields and buttons, each with its label.

/** @import { Child, Props } from "./dom.js" */

import { h } from "./dom.js";

/**
 * @param {string} label
 * @param {string} tag
 * @param {Props & { name: string }} props
 * @param {{ hint?: Child, children?: Child }} more
 */
export function field(label, tag, props, { hint, children } = {}) {
  const id = `field-${props.name}`;
  const text = tag === "select" ? {} : { autocomplete: "off", spellcheck: "false" };
  return h(
    "div.field",
    { key: id },
    h("label", { for: id }, label),
    h(tag, { id, "aria-describedby": hint ? `${id}-hint` : null, ...text, ...props }, children),
    hint && h("div.note", { id: `${id}-hint` }, hint),
  );
}

/**
 * A value that is not among the options, as from an old link, becomes one, so that the menu never
 * shows another choice than the one in force.
 * @param {string} label
 * @param {string} name
 * @param {[value: string, text: string][]} options
 * @param {string | null | undefined} chosen
 * @param {(value: string) => void} onChoice
 */
export function menu(label, name, options, chosen, onChoice) {
  const isKnown = !chosen || options.some(([value]) => value === chosen);
  const children = [...options, ...(isKnown ? [] : [[chosen, chosen]])].map(([value, text]) =>
    h("option", { key: value, value, selected: value === (chosen ?? "") }, text),
  );
  const onchange = (/** @type {Event} */ event) => onChoice(typed(event));
  return field(label, "select", { name, onchange }, { children });
}

/**
 * @param {string[]} values
 * @returns {[string, string][]}
 */
export function options(values) {
  return values.map((value) => [value, value]);
}

/**
 * The value of the field that an event came from.
 * @param {Event} event
 */
export function typed(event) {
  return /** @type {HTMLInputElement} */ (event.target).value;
}

/**
 * A button that is off can still be focused, so that it keeps a keyboard's place and can say why.
 * @param {string} text
 * @param {() => void} onPress
 * @param {{ kind?: string, isOff?: boolean, props?: Props }} more
 */
export function button(text, onPress, { kind, isOff, props } = {}) {
  const onclick = () => {
    if (!isOff) onPress();
  };
  const all = { type: "button", class: kind, "aria-disabled": isOff || null, onclick, ...props };
  return h("button", all, text);
}

/**
 * @param {string} name a form's tag and classes
 * @param {Props} props
 * @param {(form: HTMLFormElement) => void} onSubmit
 * @param {Child[]} content
 */
export function form(name, props, onSubmit, ...content) {
  const onsubmit = (/** @type {SubmitEvent} */ event) => {
    event.preventDefault();
    onSubmit(/** @type {HTMLFormElement} */ (event.target));
  };
  return h(name, { ...props, onsubmit }, content);
}
