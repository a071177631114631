// The page's address. It holds the view, so that reload, back and a pasted link work, and never the secret.

/** @typedef {Partial<Record<"q" | "level" | "kind" | "namespace" | "member" | "page" | "object", string>>} View */

const FIELDS = ["q", "level", "kind", "namespace", "member", "page", "object"];
const SECRET = "federation-dashboard-secret";

/** The server sends the page under a path only if that path is the secret. */
const printed = location.pathname.split("/")[1];
if (printed) {
  try {
    localStorage.setItem(SECRET, printed);
  } catch {
    // A browser that blocks storage still keeps the state of this tab's history.
  }
  history.replaceState({ secret: printed }, "", `/${location.search}${location.hash}`);
}

/** Storage is shared by the tabs of one port, so an open tab goes on once a new start's address has been opened. */
export function secret() {
  try {
    return localStorage.getItem(SECRET) ?? history.state?.secret;
  } catch {
    return history.state?.secret;
  }
}

/** @type {() => View} */
export function view() {
  const query = new URLSearchParams(location.search);
  return Object.fromEntries(FIELDS.map((field) => [field, query.get(field) ?? ""]));
}

/** @type {(view: View) => string} */
export function addressOf(view) {
  const query = String(new URLSearchParams(FIELDS.filter((field) => view[field]).map((field) => [field, view[field]])));
  return query ? `/?${query.replaceAll("%2F", "/")}` : "/";
}

/**
 * Adds an entry to the history. The keystrokes of one search share an entry.
 * @type {(address: string, options?: {typing?: boolean}) => void}
 */
export function visit(address, { typing = false } = {}) {
  const isSameEntry = (typing && history.state?.typing) || new URL(address, location.href).href === location.href;
  history[isSameEntry ? "replaceState" : "pushState"]({ secret: history.state?.secret, typing }, "", address);
}
