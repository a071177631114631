// Changes the page in place, so that an update takes away no focus, selection, open fold or reading position.

/** @type {(node: Node) => string} */
const identity = (node) => `${node.nodeName} ${node.dataset?.key ?? ""}`;

/** @type {(old: Node, wanted: Node) => void} */
function update(old, wanted) {
  if (!(old instanceof Element)) {
    if (old.nodeValue !== wanted.nodeValue) old.nodeValue = wanted.nodeValue;
    return;
  }
  // Whether a fold is open is the user's choice.
  for (const name of old.getAttributeNames()) {
    if (name !== "open" && !wanted.hasAttribute(name)) old.removeAttribute(name);
  }
  for (const { name, value } of wanted.attributes) {
    if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  updateChildren(old, [...wanted.childNodes]);
}

/** @type {(parent: Element, wanted: Node[]) => void} */
function updateChildren(parent, wanted) {
  const unused = Map.groupBy(parent.childNodes, identity);
  const children = wanted.map((node) => {
    const old = unused.get(identity(node))?.shift();
    if (old) update(old, node);
    return old ?? node;
  });
  for (const node of [...unused.values()].flat()) node.remove();
  for (const [at, node] of children.entries()) {
    if (parent.childNodes[at] !== node) parent.insertBefore(node, parent.childNodes[at] ?? null);
  }
}

/**
 * Makes an element's children equal to `content`. A child with a `data-key` stays the same element wherever it moves.
 * @type {(id: string, content: import("./parts.js").Child | import("./parts.js").Child[]) => void}
 */
export function draw(id, content) {
  const focused = document.activeElement;
  const nodes = [content].flat(2).filter(Boolean).map((child) => (child instanceof Node ? child : new Text(String(child))));
  updateChildren(document.getElementById(id), nodes);
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true });
}

/**
 * Runs `change`, and keeps what is on the screen where it is. The browser's own scroll anchoring follows one element,
 * and so would follow a row that is sorted to another place. This follows the majority.
 * @type {(change: () => void) => void}
 */
export function keepingPosition(change) {
  const marks = [...document.querySelectorAll("main h2, main form, main [data-key], .pager")];
  const boxes = marks.map((mark) => ({ mark, box: mark.getBoundingClientRect() }));
  const visible = scrollY > 0 ? boxes.filter(({ box }) => box.height && box.bottom > 0 && box.top < innerHeight) : [];
  change();
  const moves = visible.filter(({ mark }) => mark.isConnected).map(({ mark, box }) => mark.getBoundingClientRect().top - box.top);
  const median = moves.sort((one, other) => one - other)[moves.length >> 1];
  if (median) scrollBy(0, median);
}
