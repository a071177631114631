// The pieces that views are made of. Whatever comes from a cluster goes in as a text node, and never as markup.

/** @typedef {"Ok" | "Unknown" | "Waiting" | "Problem"} Level */
/** @typedef {Node | string | number | false | null | undefined} Child */

/** Each level has a shape of its own, so that none depends on its colour. `Reported` is an `Ok` that may be out of date. */
const SIGNS = { Ok: "✓", Reported: "○", Unknown: "?", Waiting: "◔", Problem: "✕" };
const SPOKEN = { Reported: "Last reported as well" };

let isLive = false;

/**
 * Says whether the data is known to describe the present. Nothing is green while it is not.
 * @type {(live: boolean) => void}
 */
export function setLive(live) {
  isLive = live;
}

/** @type {(level: Level) => Level | "Reported"} */
export function tone(level) {
  return level === "Ok" && !isLive ? "Reported" : level;
}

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
  element.append(...children.flat(2).filter((child) => child || child === 0));
  return element;
}

/** @type {(level: Level, text: string) => HTMLElement} */
export function badge(level, text) {
  const shown = tone(level);
  const sign = make("span", { role: "img", "aria-label": SPOKEN[shown] ?? shown }, SIGNS[shown]);
  return make(`span.badge.${shown}`, {}, sign, text);
}

/**
 * A message, with what it has in backticks set as code.
 * @type {(message?: string | null) => Child[]}
 */
export function prose(message) {
  return (message ?? "").split(/`([^`]+)`/).map((part, at) => (at % 2 ? make("code", {}, part) : part));
}

/** @type {(text?: string | false | null) => Child} */
export function soft(text) {
  return text && make("p.soft", {}, prose(text));
}

/** @type {(key: string, level: Level, title: Child, mark: Child, ...body: (Child | Child[])[]) => HTMLElement} */
export function card(key, level, title, mark, ...body) {
  return make(`article.card.${tone(level)}`, { "data-key": key }, make("div.top", {}, make("h3", {}, title), mark), ...body);
}

/** @type {(summary: string, ...body: (Child | Child[])[]) => HTMLElement} */
export function fold(summary, ...body) {
  return make("details", {}, make("summary", {}, summary), make("div.stack", {}, ...body));
}

/** @type {(offer: {purpose: string, command: string}) => HTMLElement} */
export function command({ purpose, command }) {
  const copy = make("button.copy", { type: "button", "aria-label": `Copy the command: ${purpose}` }, "Copy");
  return make("div", { "data-key": purpose }, soft(purpose), make("div.command", {}, make("code", {}, command), copy));
}

/**
 * Terms and their values, less those that have none.
 * @type {(pairs: [string, Child][]) => HTMLElement}
 */
export function facts(pairs) {
  const pair = ([term, value]) => [make("dt", {}, term), make("dd", {}, typeof value === "string" ? prose(value) : value)];
  return make("dl", {}, pairs.filter(([, value]) => value).flatMap(pair));
}

/** @type {(object: {namespace?: string | null, name: string}) => string} */
export function keyOf({ namespace, name }) {
  return namespace ? `${namespace}/${name}` : name;
}

/** @type {(count: number, one: string, many?: string) => string} */
export function counted(count, one, many = `${one}s`) {
  return `${count.toLocaleString()} ${count === 1 ? one : many}`;
}
