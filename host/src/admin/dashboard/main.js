// Draws the page that the URL names, whenever the URL or an answer changes.

/** @import { Child } from "./dom.js" */
/** @import { Query } from "./router.js" */

import { dialog, dismiss, outcomeRegion, syncDialog } from "./actions.js";
import { gravestAlert } from "./alerts.js";
import { empty, heading, notice, stored } from "./components.js";
import { h, mount } from "./dom.js";
import { sentence } from "./format.js";
import { agentPage } from "./pages/agent.js";
import { experimentPage } from "./pages/experiment.js";
import { experimentsPage } from "./pages/experiments.js";
import { messagePage } from "./pages/message.js";
import { messagesPage } from "./pages/messages.js";
import { overviewPage } from "./pages/overview.js";
import { policiesPage } from "./pages/policies.js";
import { policyPage } from "./pages/policy.js";
import { needsToken, signInPage } from "./pages/sign-in.js";
import { statePage } from "./pages/state.js";
import { takeDrops, tryPage } from "./pages/try.js";
import { usagePage } from "./pages/usage.js";
import { arrive, returnToPlace } from "./place.js";
import { connection, isLoading, overview, problems, settle } from "./polling.js";
import { current } from "./router.js";
import { alertAnnouncement, connectionNotice, header } from "./shell.js";
import { onUpdate, update } from "./updates.js";

/**
 * Each with the link in the navigation that it lies under.
 * @type {Map<string, [string, (query: Query, name: string) => Child]>}
 */
const PAGES = new Map([
  ["", ["", overviewPage]],
  ["agents/NAME", ["", agentPage]],
  ["messages", ["messages", messagesPage]],
  ["messages/NAME", ["messages", messagePage]],
  ["experiments", ["experiments", experimentsPage]],
  ["experiments/NAME", ["experiments", experimentPage]],
  ["policies", ["policies", policiesPage]],
  ["policies/NAME", ["policies", policyPage]],
  ["state/NAME", ["policies", statePage]],
  ["usage", ["usage", usagePage]],
  ["try", ["try", tryPage]],
]);

/** The pages that show what this replica knows by itself, and mark what else they show. */
const LOCAL = ["", "agents", "policies", "try"];

/** In pixels, for the ring around what has the focus. */
const FOCUS_ROOM = 8;

const show = mount(document.body);

/** @type {string | null} */
let shown = null;

function unknownPage() {
  return [heading("No such page"), empty("The dashboard has no page at this address.")];
}

/**
 * A page that threw would otherwise stand still, and look current.
 * @param {() => Child} page
 */
function attempt(page) {
  try {
    return page();
  } catch (error) {
    reportError(error);
    return [heading("This page cannot be shown"), notice("bad", String(error))];
  }
}

function draw() {
  const { page, name, query } = current();
  const [active, view] = PAGES.get(name ? `${page}/NAME` : page) ?? ["none", unknownPage];
  const isLocked = needsToken();
  const key = isLocked ? "sign-in" : `${page}/${name}`;
  const isNew = key !== shown;
  if (isNew && shown !== null) dismiss();

  // Until the overview has come, it is not known whether a token is needed.
  const data = overview();
  const content = isLocked ? signInPage() : data && attempt(() => view(query, name));
  const hadFocus = document.activeElement !== document.body;
  show([
    header(isLocked ? null : active),
    connectionNotice(),
    h(
      "main",
      { key, class: connection().error && !isLocked ? "offline" : null },
      h(
        "div.stack.problems",
        view !== overviewPage && gravestAlert(view === policyPage ? name : null),
        h(
          "div.stack",
          { role: "alert", "aria-label": "Problems" },
          problems().map((it) => notice("bad", sentence(it))),
        ),
      ),
      isLocked || LOCAL.includes(page) ? content : stored(content),
    ),
    outcomeRegion(),
    alertAnnouncement(),
    dialog(),
  ]);
  const isWhole = !isLoading();
  settle();
  syncDialog();
  markScrollers();
  if (!content) return;

  const title = /** @type {HTMLElement} */ (document.querySelector("h1"));
  document.title = `${title.textContent} · modalgate`;
  if (isNew) arrive();
  if (isNew && isLocked) document.querySelector("input")?.focus();
  else if ((isNew && shown !== null) || (hadFocus && document.activeElement === document.body)) {
    title.focus({ preventScroll: true });
  }
  if (isWhole && !isLocked) returnToPlace();
  shown = key;
}

/** A keyboard needs a stop at what scrolls, and none at what fits. */
function markScrollers() {
  for (const element of document.querySelectorAll(".scroll")) {
    const { scrollWidth, clientWidth, scrollHeight, clientHeight } = element;
    const scrolls = scrollWidth > clientWidth || scrollHeight > clientHeight;
    element.classList.toggle("scrolls", scrolls);
    if (scrolls) element.setAttribute("tabindex", "0");
    else if (element !== document.activeElement) element.removeAttribute("tabindex");
  }
}

/**
 * A browser takes a link to be in sight while a table's names cover it, or only a sliver of it shows.
 * @param {FocusEvent} event
 */
function uncover({ target }) {
  if (!(target instanceof Element && target.matches("td :focus-visible"))) return;
  const [scroller, name] = [target.closest(".scroll"), target.closest("tr")?.firstElementChild];
  if (!scroller || !name) return;
  const { left, right } = target.getBoundingClientRect();
  const pastEdge = right + FOCUS_ROOM - scroller.getBoundingClientRect().right;
  const clearOfName = left - FOCUS_ROOM - name.getBoundingClientRect().right;
  scroller.scrollLeft += Math.min(clearOfName, Math.max(0, pastEdge));
}

document.body.replaceChildren();
onUpdate(draw);
takeDrops();
addEventListener("hashchange", update);
addEventListener("resize", markScrollers);
addEventListener("focusin", uncover);
document.addEventListener("visibilitychange", update);
update();
