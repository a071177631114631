// The pieces that views are made of. Whatever comes from a cluster goes in as a text node, and never as markup.

/** @typedef {"Ok" | "Waiting" | "Problem"} Level */
/** @typedef {Node | string | number | false | null | undefined} Child */

/** Each level has a shape of its own, so that none depends on its colour. */
const SIGNS = { Ok: "✓", Waiting: "◔", Problem: "✕" };

/**
 * @param {string} tag with any classes, as in `p.soft`
 * @param {Record<string, string | number | false | undefined>} attributes
 * @param {...(Child | Child[])} children
 * @returns {HTMLElement}
 */
export function make(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [attribute, value] of Object.entries(attributes)) {
    if (value || value === 0) element.setAttribute(attribute, String(value));
  }
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

/** @type {(level: Level, text: string, title?: string) => HTMLElement} */
export function badge(level, text, title) {
  return make(`span.badge.${level}`, { title }, make("span", { role: "img", "aria-label": level }, SIGNS[level]), text);
}

/** @type {(text: Child) => Child} */
export function soft(text) {
  return text && make("p.soft", {}, text);
}

/** @type {(level: Level, title: string, mark: Child, ...body: (Child | Child[])[]) => HTMLElement} */
export function card(level, title, mark, ...body) {
  return make(`article.card.${level}`, {}, make("div.top", {}, make("h3", {}, title), mark), ...body);
}

/**
 * Terms and their values, less those that have none.
 * @type {(pairs: [string, Child][]) => HTMLElement}
 */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value);
  return make("dl", {}, given.flatMap(([term, value]) => [make("dt", {}, term), make("dd", {}, value)]));
}

/** @type {(object: {namespace?: string | null, name: string}) => string} */
export function keyOf({ namespace, name }) {
  return namespace ? `${namespace}/${name}` : name;
}

/** @type {WeakMap<Element, string>} */
const shown = new WeakMap();

/**
 * Draws a part anew only if its data has changed, and gives the focus back to what had it.
 * @type {<Data>(id: string, data: Data, view: (data: Data) => Child | Child[]) => void}
 */
export function draw(id, data, view) {
  const [place, text] = [document.getElementById(id), JSON.stringify(data)];
  if (shown.get(place) === text) return;
  shown.set(place, text);
  const focused = place.contains(document.activeElement) && document.activeElement.dataset.key;
  const opened = [...place.querySelectorAll("details[open] > summary")].map((summary) => summary.dataset.key);
  place.replaceChildren(...[view(data)].flat().filter(Boolean));
  for (const element of place.querySelectorAll("[data-key]")) {
    if (opened.includes(element.dataset.key)) element.parentElement.open = true;
    if (element.dataset.key === focused) element.focus();
  }
}
