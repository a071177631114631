// Keeps the page in step with the server and with its own address, and answers the user.

import { addressOf, secret, view, visit } from "./address.js";
import { draw, keepingPosition } from "./draw.js";
import { badge, make, setLive } from "./parts.js";
import * as views from "./views.js";

const PERIOD_MS = 1500;
/** An answer older than this confirms nothing, as when the command hangs or the tab has been hidden. */
const FRESH_MS = 6000;
const DEADLINE_MS = 30_000;

const LOCKED = {
  level: "Problem",
  reason: "Locked",
  message: "This browser lacks the dashboard's secret, which is new at each start. Open the address that `federation dashboard` has printed, and this tab goes on by itself.",
};
const STOPPED = {
  level: "Problem",
  reason: "Out of date",
  message: "The command that serves this page does not answer. If it has stopped, run `federation dashboard` again and open its new address.",
};
const WAITING = { level: "Unknown", reason: "Connecting", message: "" };
const AS_REPORTED = " States are shown as they were last reported.";

const filters = /** @type {HTMLFormElement} */ (document.getElementById("filters"));
const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("explanation"));

/** The server's last answer, when it was asked for, and with which filters. */
let fleet;
let askedAt = 0;
let askedFor = "";
/** Why the last request failed, if it did. */
let failure;
/** Counts the requests for the fleet, so that a late answer cannot replace a newer one. */
let asked = 0;
/** The object that the dialog is open for, and what is known of it. */
let explained = { object: "" };

/** @type {(path: string) => Promise<any>} */
async function read(path) {
  if (!secret()) throw new Error(LOCKED.message, { cause: LOCKED });
  const response = await fetch(`/${secret()}/api/${path}`, { signal: AbortSignal.timeout(DEADLINE_MS) });
  if (response.status === 403) throw new Error(LOCKED.message, { cause: LOCKED });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @type {(name: string, values: string[]) => void} */
function offer(name, values) {
  const chosen = view()[name];
  draw(`${name}-filter`, ["", ...new Set([...values, chosen].filter(Boolean))].map((value) => new Option(value || "All", value)));
  if (filters.elements[name].value !== chosen) filters.elements[name].value = chosen;
}

function showPager({ first, rows, total, page }) {
  const last = first + rows.length;
  const turn = (label, to, isPossible) => {
    const address = `${addressOf({ ...view(), page: to > 1 && to })}#objects`;
    return make("a.button", { id: label.toLowerCase(), href: isPossible && address, "aria-disabled": !isPossible && "true" }, label);
  };
  draw("range", total > 0 && `${first + 1}–${last} of ${total.toLocaleString()}, problems first`);
  draw("turns", rows.length < total && [turn("Previous", page - 1, page > 1), turn("Next", page + 1, last < total)]);
}

function show() {
  const link = failure ?? (Date.now() - askedAt < FRESH_MS ? fleet.link : WAITING);
  const doubt = { ...link, message: link.message && `${link.message}${fleet ? AS_REPORTED : ""}` };
  setLive(link.level === "Ok");
  draw("link", badge(link.level, link.reason));
  draw("notices", views.notices(doubt, fleet?.notes));
  draw("explanation-body", explained.object && [views.notices(doubt), views.explanation(explained.answer)]);
  document.getElementById("fleet").hidden = !fleet;
  if (!fleet) return;
  const lead = link.level === "Problem" ? link.reason : fleet.counts.Problem;
  document.title = `${lead ? `(${lead}) ` : ""}${fleet.context} · federation`;
  draw("context", [make("span.tag", {}, `context ${fleet.context}`), fleet.namespace && make("span.tag", {}, `namespace ${fleet.namespace}`)]);
  draw("summary", views.summary(fleet));
  draw("member-list", views.members(fleet));
  draw("rollout-list", views.rollouts(fleet));
  draw("hold-list", views.holds(fleet));
  draw("preference-list", views.preferences(fleet));
  draw("chosen-member", fleet.members.filter((member) => member.name === view().member).map(views.member));
  draw("grid", views.grid(fleet.grid));
  offer("kind", fleet.kinds);
  offer("namespace", fleet.namespaces);
  offer("member", fleet.memberNames);
  showPager(fleet.grid);
}

/** A page that has just been opened returns to where it was read, or goes to what its link is about. */
function restorePosition() {
  const section = location.hash.slice(1) || (location.search && "objects");
  if (history.state?.scroll !== undefined) scrollTo(0, history.state.scroll);
  else document.getElementById(section)?.scrollIntoView();
}

async function refresh() {
  asked += 1;
  const [number, time, query, isFirst] = [asked, Date.now(), addressOf({ ...view(), object: "" }).slice(1), !fleet];
  const overdue = setTimeout(() => keepingPosition(show), FRESH_MS);
  const outcome = await read(`fleet${query}`).then(
    (answer) => ({ answer }),
    (error) => ({ failure: error.cause === LOCKED ? LOCKED : STOPPED }),
  );
  clearTimeout(overdue);
  if (number !== asked) return;
  failure = outcome.failure;
  const isUpdate = query === askedFor;
  if (outcome.answer) [fleet, askedAt, askedFor] = [outcome.answer, time, query];
  // Rows that move because the user has changed a filter must not take the page with them.
  if (isUpdate) keepingPosition(show);
  else show();
  if (isFirst && fleet) restorePosition();
}

/** @type {(object: string) => {type: string, namespace: string, name: string}} */
function parseObject(object) {
  const [type, ...key] = object.split("/");
  return { type, name: key.pop() ?? "", namespace: key.join("/") };
}

async function refreshExplanation() {
  const subject = explained;
  if (!subject.object) return;
  subject.answer = await read(`explain?${new URLSearchParams(parseObject(subject.object))}`).catch((error) => ({ notice: error.message }));
  keepingPosition(show);
}

/** Brings the filters and the dialog in line with the address, and asks for what it names. */
function follow() {
  const { q, level, object } = view();
  if (filters.elements.q.value !== q) filters.elements.q.value = q;
  filters.elements.level.value = level;
  const before = explained.object;
  if (object !== before) explained = { object, answer: { notice: "Reading…" } };
  draw("explanation-title", object.slice(object.indexOf("/") + 1));
  show();
  if (object && object !== before) {
    if (!dialog.open) dialog.showModal();
    refreshExplanation();
  } else if (before && !object) {
    dialog.close();
    document.querySelector(`#grid [data-key="${CSS.escape(before)}"] a`)?.focus({ preventScroll: true });
  }
  refresh();
}

/** @type {(address: string, options?: {typing?: boolean}) => void} */
function go(address, options) {
  visit(address, options);
  follow();
}

/** @type {(work: () => Promise<void>, pause: number) => void} */
function repeat(work, pause) {
  setTimeout(async () => {
    try {
      if (!document.hidden) await work();
    } finally {
      repeat(work, pause);
    }
  }, pause);
}

/** @type {(button: HTMLElement) => Promise<void>} */
async function copy(button) {
  const code = button.previousElementSibling;
  getSelection().selectAllChildren(code);
  button.textContent = await navigator.clipboard.writeText(code.textContent).then(() => "Copied", () => "Selected");
}

filters.addEventListener("input", ({ target }) => {
  go(addressOf({ ...view(), [target.name]: target.value, page: "" }), { typing: target.name === "q" });
});
filters.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("close").addEventListener("click", () => dialog.close());
dialog.addEventListener("click", ({ target, offsetX }) => target === dialog && offsetX < 0 && dialog.close());
dialog.addEventListener("close", () => !dialog.open && view().object && go(addressOf({ ...view(), object: "" })));
document.addEventListener("click", (event) => {
  if (event.target.matches("button.copy")) copy(event.target);
  const link = event.target.closest("a[href]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  go(link.href);
  document.getElementById(link.hash.slice(1))?.scrollIntoView();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !dialog.open && !event.target.matches("input, select")) {
    event.preventDefault();
    filters.elements.q.focus();
  }
});
document.addEventListener("visibilitychange", () => {
  if (document.hidden) return;
  keepingPosition(show);
  refresh();
});
addEventListener("scrollend", () => fleet && history.replaceState({ ...history.state, scroll: scrollY }, ""));
addEventListener("popstate", follow);
addEventListener("resize", show);
follow();
repeat(refresh, PERIOD_MS);
repeat(refreshExplanation, 2 * PERIOD_MS);
