// A document as a tree whose branches open and close.

import { make } from "./dom.js";
import { clipped, whole } from "./format.js";

/** @typedef {import("./format.js").Clipped} Clipped */
/** @typedef {{ depth: number, name: Clipped | null }} Place */
/** @typedef {{ kind: "object" | "array", content: number } | { kind: "string" | "literal", content: Clipped }} Content */
/** @typedef {Place & Content} TreeNode */

/** Deeper branches start closed. */
const OPEN_LEVELS = 2;

/** @param {TreeNode} node */
function line(node) {
  const name = node.name ? [make("span", "name", clipped(node.name) || '""'), ": "] : [];
  if (typeof node.content !== "number") {
    const text = clipped(node.content);
    return [...name, make("span", node.kind, node.kind === "string" ? `"${text}"` : text)];
  }
  const [brackets, noun] = node.kind === "object" ? ["{}", "member"] : ["[]", "element"];
  const size = `${whole(node.content)} ${noun}${node.content === 1 ? "" : "s"}`;
  return [...name, `${brackets} `, make("span", "note", size)];
}

/** @param {TreeNode[]} nodes Each comes before its children. The last branches may lack some. */
export function showTree(nodes) {
  const tree = make("div", "tree mono scroll");
  /** @type {{ children: HTMLElement, size: number }[]} */
  const branches = [];
  /** @type {HTMLElement[]} */
  const path = [tree];
  for (const node of nodes) {
    const parent = path[node.depth] ?? tree;
    if (typeof node.content !== "number" || node.content === 0) {
      parent.append(make("div", "leaf", ...line(node)));
      continue;
    }
    const children = make("div", "children");
    const branch = make("details", "", make("summary", "", ...line(node)), children);
    branch.open = node.depth < OPEN_LEVELS;
    parent.append(branch);
    path[node.depth + 1] = children;
    branches.push({ children, size: node.content });
  }
  const partial = branches.filter(({ children, size }) => children.childElementCount < size);
  for (const { children, size } of partial) {
    children.append(make("div", "leaf note", `${whole(size - children.childElementCount)} more not shown`));
  }
  const notice = `Only the first ${whole(nodes.length)} values of this document are shown.`;
  return partial.length ? [tree, make("p", "footer note", notice)] : [tree];
}
