// Links from a name to the page about it.

/** @import { Query } from "./router.js" */

import { h } from "./dom.js";
import { href } from "./router.js";

/** @param {string} name an agent's or a group's */
export function routeLink(name) {
  return h("a", { href: href("agents", name) }, name);
}

/** @param {string} name */
export function experimentLink(name) {
  return h("a", { href: href("experiments", name) }, name);
}

/** @param {string} label `NAME` or `NAME@DIGEST` */
export function policyLink(label) {
  const [name, digest] = label.split("@");
  return h("a.policy", { href: href("policies", name) }, name, digest && h("code", `@${digest}`));
}

/**
 * @param {string} text
 * @param {Query} filters
 */
export function messagesLink(text, filters) {
  return h("a", { href: href("messages", null, filters) }, text);
}

/** @param {string} scope */
export function scopeLink(scope) {
  return h("a", { href: href("state", scope) }, scope);
}
