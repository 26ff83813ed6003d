// Building elements. A string always becomes text, never markup.

import { percent } from "./format.js";
import { place, remember } from "./place.js";

/** @typedef {Node | string} Content */
/** @typedef {[heading: string, classes?: string]} Column */

/**
 * @template {Element} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
export function find(id, type) {
  const element = document.getElementById(id);
  if (!(element instanceof type)) throw new Error(`the page lacks #${id}`);
  return element;
}

/** @param {string} id */
export const box = (id) => find(id, HTMLElement);

/**
 * @template {keyof HTMLElementTagNameMap} K
 * @param {K} tag
 * @param {string} classes
 * @param {...Content} content
 */
export function make(tag, classes, ...content) {
  const element = document.createElement(tag);
  if (classes) element.className = classes;
  element.append(...content.filter((part) => part !== ""));
  return element;
}

/**
 * @template {keyof SVGElementTagNameMap} K
 * @param {K} tag
 * @param {Record<string, string | number>} attributes
 * @param {...Content} content
 */
export function draw(tag, attributes, ...content) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, String(value));
  element.append(...content);
  return element;
}

/** @param {Node | null} node */
const keyOf = (node) => (node instanceof HTMLElement ? node.dataset.key : undefined);

/**
 * @param {Node} old
 * @param {Node} node
 */
function update(old, node) {
  if (old.isEqualNode(node)) return;
  if (!(old instanceof Element && node instanceof Element)) {
    old.nodeValue = node.nodeValue;
    return;
  }
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    const value = node.getAttribute(name);
    // Which branches are open is up to the reader.
    if (name === "open" || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    // The content security policy allows no style attribute to be set.
    else if (name === "style" && old instanceof HTMLElement) old.style.cssText = value;
    else old.setAttribute(name, value);
  }
  refresh(old, ...node.childNodes);
}

/**
 * Gives an element new content by changing only what differs, so that the reader's selection, focus and scrolling stay.
 * A node with a `data-key` updates the old one with that key, and any other the one in its place. Handlers are not copied.
 * @param {Element} element
 * @param {...Node} content
 */
export function refresh(element, ...content) {
  const [wanted, keyed] = [new Set(content.map(keyOf)), /** @type {Map<string, Node>} */ (new Map())];
  for (const old of [...element.children]) {
    const key = keyOf(old);
    if (key !== undefined && wanted.has(key)) keyed.set(key, old);
    else if (key !== undefined) old.remove();
  }
  let next = element.firstChild;
  for (const node of content) {
    const key = keyOf(node);
    const inPlace = next?.nodeName === node.nodeName && keyOf(next) === undefined ? next : null;
    const old = key === undefined ? inPlace : keyed.get(key);
    if (key !== undefined) keyed.delete(key);
    if (old) update(old, node);
    if (old && old === next) next = next.nextSibling;
    else element.insertBefore(old ?? node, next);
  }
  while (element.childNodes.length > content.length) element.lastChild?.remove();
}

/** @param {string} text */
export const empty = (text) => make("p", "empty", text);

/** @param {number} share From 0 to 1. */
export function bar(share) {
  const filled = make("span", "");
  filled.style.width = percent(Math.min(share, 1));
  return make("span", "share", make("span", "bar", filled), make("span", "", percent(share)));
}

/** @type {Record<string, number | undefined>} */
const STATE_TONES = { online: 2, ok: 2, syncing: 3, loading: 3, "failing over": 3 };

/** @param {string} state That of a server or a link. Any but those above is bad. */
export const stateBadge = (state) => make("span", `badge tone-${STATE_TONES[state] ?? 0}`, state);

/**
 * @param {Column[]} columns
 * @param {Content[][]} rows
 */
export function table(columns, rows) {
  const headings = columns.map(([heading, classes]) => make("th", classes === "right" ? classes : "", heading));
  const body = rows.map((row) =>
    make("tr", "", ...row.map((cell, index) => make("td", columns[index]?.[1] ?? "", cell))),
  );
  return make("table", "", make("thead", "", make("tr", "", ...headings)), make("tbody", "", ...body));
}

/**
 * A table whose rows become paragraphs where it is narrow. Each cell then has its heading in front, unless it is `plain`
 * or the `lead`, which has a line of its own.
 * @param {Column[]} columns
 * @param {Content[][]} rows
 * @param {string[]} [keys] What each row stands for, if rows come and go.
 */
export function list(columns, rows, keys) {
  const made = table(columns, rows);
  made.className = "list";
  for (const [index, row] of [...(made.tBodies[0]?.rows ?? [])].entries()) {
    if (keys) row.dataset.key = keys[index];
    for (const cell of row.cells) cell.dataset.heading = columns[cell.cellIndex]?.[0];
  }
  return made;
}

/**
 * The items of a `dl`.
 * @param {[string, Content][]} pairs
 */
export function facts(pairs) {
  return pairs.map(([name, value]) => make("div", "", make("dt", "", name), make("dd", "", value)));
}

/**
 * Fills a group with buttons that set a parameter of the address. What it returns reads that, and presses its button.
 * @param {HTMLElement} group
 * @param {string} parameter
 * @param {string} usual
 * @param {[label: string, value: string][]} options
 */
export function offer(group, parameter, usual, options) {
  const buttons = options.map(([label, value]) => {
    const button = make("button", "", label);
    button.value = value;
    button.onclick = () => remember({ [parameter]: value === usual ? null : value });
    return button;
  });
  group.append(...buttons);
  return () => {
    const chosen = buttons.find(({ value }) => value === place().query.get(parameter))?.value ?? usual;
    for (const button of buttons) button.ariaPressed = String(button.value === chosen);
    return chosen;
  };
}
