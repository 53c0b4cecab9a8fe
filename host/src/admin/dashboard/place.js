// Returns a reader to where they were, after Back or a reload. A browser would try that before the
// page's data has come, when there is nothing yet to scroll to.

/** @typedef {{ top: number, link?: string, nth?: number }} Place */

/**
 * Where to go once the page is whole.
 * @type {Place | null}
 */
let awaited = null;

/** @param {string} link */
function linksTo(link) {
  return [
    .../** @type {NodeListOf<HTMLAnchorElement>} */ (document.querySelectorAll("main a")),
  ].filter((it) => it.hash === link);
}

/** @param {Event} event */
function remember({ target }) {
  if (awaited) return;
  const anchor = target instanceof Element ? target.closest("a") : null;
  const followed = anchor && { link: anchor.hash, nth: linksTo(anchor.hash).indexOf(anchor) };
  history.replaceState({ top: scrollY, ...followed }, "");
}

/** When a page is first drawn. */
export function arrive() {
  awaited = history.state;
  scrollTo(0, 0);
}

/** When it has all its data. The link that led away gets the focus, so that Tab goes on from there. */
export function returnToPlace() {
  if (!awaited) return;
  const { top, link, nth = 0 } = awaited;
  awaited = null;
  scrollTo(0, top);
  if (link) linksTo(link)[nth]?.focus();
}

history.scrollRestoration = "manual";
addEventListener("scrollend", remember);
addEventListener("click", remember, { capture: true });
