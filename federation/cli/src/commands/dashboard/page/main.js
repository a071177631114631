// Keeps the page in step with the server, and answers the user.

import { badge, draw, keyOf, make } from "./parts.js";
import * as views from "./views.js";

const PERIOD_MS = 1500;
const DEADLINE_MS = 30_000;

const filters = /** @type {HTMLFormElement} */ (document.getElementById("filters"));
const dialog = /** @type {HTMLDialogElement} */ (document.getElementById("explanation"));
let page = 0;
/** The query of the object that is being explained. */
let explained = "";
/** Counts the requests for the fleet, so that a late answer cannot replace a newer one. */
let asked = 0;

/** @type {(path: string) => Promise<any>} */
async function read(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(DEADLINE_MS) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/** @type {(name: string, values: string[]) => void} */
function offer(name, values) {
  const select = filters.elements[name];
  const wanted = ["", ...new Set([...values, select.value].filter(Boolean))];
  if (String(wanted) === String([...select.options].map((option) => option.value)) && select.options.length) return;
  select.replaceChildren(...wanted.map((value) => new Option(value || "All", value, false, value === select.value)));
}

/** @type {(trouble: string | null, notes: string[]) => void} */
function showLink(trouble, notes) {
  draw("link", Boolean(trouble), (isStale) => (isStale ? badge("Problem", "Out of date") : badge("Ok", "Live")));
  draw("notices", [trouble, ...notes], (all) => all.map((text, at) => text && make(`p.card.${at ? "Waiting" : "Problem"}`, {}, text)));
}

function show(fleet) {
  const { grid, members, counts, rollouts, holds } = fleet;
  document.title = `${counts.Problem ? `(${counts.Problem}) ` : ""}${fleet.context} · federation`;
  draw("context", fleet.context, (name) => `context ${name}`);
  showLink(fleet.trouble, fleet.notes);
  draw("summary", { members, counts, rollouts, holds }, views.summary);
  draw("member-list", members, views.members);
  draw("rollout-list", rollouts, views.rollouts);
  draw("hold-list", holds, views.holds);
  draw("grid", grid, views.grid);
  offer("kind", fleet.kinds);
  offer("namespace", fleet.namespaces);
  offer("member", members.map((member) => member.name));
  const last = grid.first + grid.rows.length;
  draw("range", `${Math.min(grid.first + 1, last)}–${last} of ${grid.total.toLocaleString()}, problems first`, String);
  document.getElementById("previous").ariaDisabled = String(grid.page === 0);
  document.getElementById("next").ariaDisabled = String(last >= grid.total);
  page = grid.page;
}

async function refresh() {
  asked += 1;
  const [number, query] = [asked, new URLSearchParams([...new FormData(filters), ["page", String(page)]])];
  try {
    const fleet = await read(`api/fleet?${query}`);
    if (number === asked) show(fleet);
  } catch {
    showLink("The command that serves this page has stopped. Run federation dashboard again, and open its new address.", []);
  }
}

async function refreshExplanation() {
  const query = explained;
  const object = await read(`api/explain?${query}`).catch((error) => ({ notice: error.message }));
  if (query === explained) draw("explanation-body", object, views.explanation);
}

/** @type {(work: () => Promise<void> | false, pause: number) => Promise<void>} */
async function repeat(work, pause) {
  if (!document.hidden) await work();
  setTimeout(repeat, pause, work, pause);
}

/** @type {(to: number) => void} */
function turnTo(to) {
  page = Math.max(to, 0);
  refresh();
}

filters.addEventListener("input", () => turnTo(0));
filters.addEventListener("submit", (event) => event.preventDefault());
document.getElementById("previous").addEventListener("click", () => turnTo(page - 1));
document.getElementById("next").addEventListener("click", () => turnTo(page + 1));
document.getElementById("close").addEventListener("click", () => dialog.close());
document.getElementById("grid").addEventListener("click", (event) => {
  const key = event.target.closest("[data-key]")?.dataset.key;
  if (!key) return;
  explained = key;
  draw("explanation-title", keyOf(Object.fromEntries(new URLSearchParams(key))), String);
  draw("explanation-body", { notice: "Reading…" }, views.explanation);
  dialog.showModal();
  refreshExplanation();
});
// The row may have been drawn anew meanwhile, and the browser would give the focus to nothing.
dialog.addEventListener("close", () => {
  [...document.querySelectorAll("#grid [data-key]")].find((button) => button.dataset.key === explained)?.focus();
});
document.addEventListener("keydown", (event) => {
  if (event.key === "/" && !dialog.open && !event.target.matches("input, select")) {
    event.preventDefault();
    filters.elements.q.focus();
  }
});
repeat(refresh, PERIOD_MS);
repeat(() => dialog.open && refreshExplanation(), 2 * PERIOD_MS);
