// Builds elements and patches them into the page. Strings only ever become text nodes.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "rect", "text"]);

/** Makes an element. A null or false attribute or child is left out. */
export function h(tag, attributes, ...children) {
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (isPresent(value)) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter(isPresent));
  return element;
}

function isPresent(value) {
  return value !== null && value !== undefined && value !== false;
}

/** Gives parent these children, touching only what differs, so that focus and selection outlive each refresh. */
export function patch(parent, ...children) {
  patchChildren(parent, h("div", null, children));
}

// A child with a data-row keeps its element wherever it moves in a list. Others are matched by their order.
function patchChildren(parent, wanted) {
  const rowOf = (node) => node.dataset?.row;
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

function patched(present, next) {
  if (present?.nodeName !== next.nodeName) return next;
  if (present.nodeType === Node.ELEMENT_NODE) patchElement(present, next);
  else if (present.data !== next.data) present.data = next.data;
  return present;
}

function patchElement(present, next) {
  for (const name of present.getAttributeNames()) {
    if (!next.hasAttribute(name)) present.removeAttribute(name);
  }
  for (const { name, value } of next.attributes) {
    if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  }
  if ("plot" in present) present.plot = next.plot; // a chart draws its own children
  else patchChildren(present, next);
}
