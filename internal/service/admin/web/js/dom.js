// @ts-check
// Builds elements and patches them into the page. Strings only ever become text nodes.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "rect", "text"]);

/** @param {string} id of an element in index.html */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** @type {(tag: string, attributes?: Attributes | null, ...children: Child[]) => Element} A null or false attribute or child is left out. */
export function h(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (isPresent(value)) element.setAttribute(name, String(value));
  }
  element.append(...flatten(children));
  return element;
}

/** @param {Child | true} value */
const isPresent = (value) => value !== null && value !== undefined && value !== false;

/** @type {(child: Child) => (Node | string)[]} */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (child instanceof Node) return [child];
  return isPresent(child) ? [String(child)] : [];
}

/**
 * Gives parent these children, touching only what differs, so that focus and selection outlive each refresh.
 * @type {(parent: Element, ...children: Child[]) => void}
 */
export function patch(parent, ...children) {
  patchChildren(parent, h("div", null, children));
}

/** @param {Node} node */
const rowOf = (node) => (node instanceof Element ? node.getAttribute("data-row") : null);

const STILL_MS = 15_000; // after which a pointer that rests on a list no longer holds it
let pointerMovedAt = -Infinity;
addEventListener("pointermove", () => (pointerMovedAt = performance.now()));

/**
 * Keeps the rows under the pointer in their places, so that a click hits what it was aimed at. New rows go to the end,
 * and one that has gone stays, greyed out.
 * @type {(list: Element, wanted: Element) => void}
 */
function holdStill(list, wanted) {
  if (!list.matches(":is(tbody, ul):hover:has(> [data-row])") || performance.now() - pointerMovedAt > STILL_MS) return;
  const next = Map.groupBy(wanted.children, rowOf);
  /** @param {Element} row */
  const gone = (row) => Object.assign(/** @type {Element} */ (row.cloneNode(true)), { className: "gone" });
  wanted.prepend(...[...list.children].map((row) => next.get(rowOf(row))?.shift() ?? gone(row)));
}

/**
 * A child with a data-row keeps its element wherever it moves in a list. Others are matched by their order.
 * @type {(parent: Element, wanted: Element) => void}
 */
function patchChildren(parent, wanted) {
  holdStill(parent, wanted);
  const present = Map.groupBy(parent.childNodes, rowOf);
  const children = [...wanted.childNodes].map((next) => patched(present.get(rowOf(next))?.shift(), next));
  const kept = new Set(children);
  for (const node of [...parent.childNodes]) if (!kept.has(node)) node.remove();

  let place = parent.firstChild;
  for (const child of children) {
    // An element loses the focus when it is moved, so the others move around that one.
    if (child === place || (child.parentNode === parent && child.contains(document.activeElement))) place = child.nextSibling;
    else parent.insertBefore(child, place);
  }
}

/** @type {(present: ChildNode | undefined, next: ChildNode) => ChildNode} */
function patched(present, next) {
  if (present?.nodeName !== next.nodeName) return next;
  if (present instanceof Element && next instanceof Element) patchElement(present, next);
  else if (present.nodeValue !== next.nodeValue) present.nodeValue = next.nodeValue;
  return present;
}

/** @type {(present: Element, next: Element) => void} */
function patchElement(present, next) {
  for (const name of present.getAttributeNames()) {
    if (!next.hasAttribute(name)) present.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  if ("plot" in present && "plot" in next) present.plot = next.plot; // a chart draws its own children
  else patchChildren(present, next);
}
