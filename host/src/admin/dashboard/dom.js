// Describes the page as a tree, and changes the document only where it differs from the last tree.
// So focus, selection, open menus and scroll outlast an update. Strings only ever become text.

/** @typedef {View | string | null | undefined | false | Children} Child */
/** @typedef {Child[]} Children */

/**
 * Attributes, and listeners such as `onclick`. A `key` names an element among its siblings. With
 * `keep`, one that leaves its list stays at the end of it while it holds the focus or the selection.
 * @typedef {Record<string, unknown>} Props
 */

/** @typedef {{ view: View | string, node: Element | Text, children: Map<string, Mounted> }} Mounted */

const SVG = "http://www.w3.org/2000/svg";

/** What a person changes in a control, for which an attribute is only the default. */
const PROPERTIES = new Set(["value", "selected"]);

export class View {
  /**
   * @param {string} tag
   * @param {Props} props
   * @param {Child[]} children
   */
  constructor(tag, props, children) {
    this.tag = tag;
    this.props = props;
    this.children = children;
  }
}

/**
 * @param {string} name a tag, then any classes: `span.badge.good`
 * @param {Props | Child} [first]
 * @param {Child[]} rest
 */
export function h(name, first, ...rest) {
  const [tag, ...classes] = name.split(".");
  const hasProps = first?.constructor === Object;
  const props = { class: classes.join(" ") || null, .../** @type {Props} */ (hasProps && first) };
  return new View(tag, props, hasProps ? rest : [/** @type {Child} */ (first), ...rest]);
}

/**
 * Gives a function that makes `root` show the children that it is given.
 * @param {Element} root
 */
export function mount(root) {
  /** @type {Map<string, Mounted>} */
  let mounted = new Map();
  return (/** @type {Child} */ children) => {
    mounted = patchChildren(root, mounted, [children]);
  };
}

/**
 * Names each child by its key or its place. Empty places count, so that a child which comes or
 * goes does not pass its name to a neighbour.
 * @param {Child[]} children
 * @param {Map<string, View | string>} named
 */
function identify(children, prefix = "", named = new Map()) {
  children.forEach((child, index) => {
    if (Array.isArray(child)) identify(child, `${prefix}${index}/`, named);
    else if (child instanceof View) {
      const name = `${prefix}${child.tag}:${child.props.key ?? index}`;
      named.set(named.has(name) ? `${name}#${index}` : name, child);
    } else if (child) named.set(`${prefix}${index}`, child);
  });
  return named;
}

/**
 * @param {Element} parent
 * @param {Map<string, Mounted>} before
 * @param {Child[]} children
 */
function patchChildren(parent, before, children) {
  const wanted = identify(children);
  for (const [name, { view, node }] of before) {
    if (wanted.has(name)) continue;
    if (view instanceof View && view.props.keep && isInUse(node)) wanted.set(name, view);
    else node.remove();
  }

  /** @type {Map<string, Mounted>} */
  const after = new Map();
  let next = parent.firstChild;
  for (const [name, view] of wanted) {
    const child = patch(before.get(name) ?? create(parent, view), view);
    after.set(name, child);
    // Moving a node drops its focus and selection, so the others move around one that is in use.
    if (child.node === next || (child.node.parentNode && isInUse(child.node))) {
      next = child.node.nextSibling;
    } else parent.insertBefore(child.node, next);
  }
  return after;
}

/** @param {Node} node */
function isInUse(node) {
  const selection = getSelection();
  const isSelected = selection && !selection.isCollapsed && selection.containsNode(node, true);
  return isSelected || node.contains(document.activeElement);
}

/**
 * @param {Element} parent
 * @param {View | string} view
 * @returns {Mounted}
 */
function create(parent, view) {
  const children = new Map();
  if (!(view instanceof View)) return { view, node: new Text(view), children };
  const isSvg = view.tag === "svg" || parent.namespaceURI === SVG;
  const node = isSvg ? document.createElementNS(SVG, view.tag) : document.createElement(view.tag);
  return { view: new View(view.tag, {}, []), node, children };
}

/**
 * @param {Mounted} mounted
 * @param {View | string} view
 * @returns {Mounted}
 */
function patch({ view: old, node, children }, view) {
  if (node instanceof Element && old instanceof View && view instanceof View) {
    for (const name of Object.keys({ ...old.props, ...view.props })) {
      if (old.props[name] !== view.props[name]) set(node, name, view.props[name]);
    }
    return { view, node, children: patchChildren(node, children, view.children) };
  }
  if (old !== view) node.textContent = String(view);
  return { view, node, children };
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {unknown} value
 */
function set(element, name, value) {
  if (name === "key" || name === "keep") return;
  if (name.startsWith("on")) Reflect.set(element, name, value);
  else if (PROPERTIES.has(name)) {
    // Writing back what was just typed would move the caret.
    const isSame = Reflect.get(element, name) === value && element.localName !== "option";
    if (!isSame) Reflect.set(element, name, value ?? "");
  } else if (value === null || value === undefined) element.removeAttribute(name);
  else if (typeof value === "boolean" && !name.startsWith("aria-")) {
    element.toggleAttribute(name, value);
  } else element.setAttribute(name, String(value));
}
