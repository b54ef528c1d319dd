// Views describe the page with h(), and render() makes the DOM match. A string only ever becomes a text
// node or an attribute's value. Nodes are kept from one render to the next, and with them the focus, the
// selection, what was typed and which <details> are open.

const svgTags = new Set(["svg", "path", "line", "rect", "text", "title"]);

/** What each DOM node was last made to match. */
const rendered = new WeakMap();

/**
 * Describes an element. selector is "tag.class.class". Among props, "key" tells siblings apart, "on..."
 * are handlers, "checked" is the live property, and the rest are attributes. A child that is false, null
 * or undefined still holds its place, so that its siblings keep theirs.
 */
export function h(selector, props, ...children) {
  const [tag, ...classes] = selector.split(".");
  const { key, ...rest } = props ?? {};
  rest.class = [...classes, rest.class].filter(Boolean).join(" ") || null;
  return { tag, key, props: rest, children };
}

/** Makes parent's children match the descriptions. */
export function render(parent, ...children) {
  const focused = document.activeElement;
  patchChildren(parent, children);
  if (focused !== document.activeElement && focused?.isConnected) focused.focus({ preventScroll: true }); // it was moved
}

/** Yields each child with an identity: its key, or else its place. */
function* identify(children, prefix = "") {
  for (const [i, child] of children.entries()) {
    if (Array.isArray(child)) yield* identify(child, `${prefix}${i}.`);
    else if (child?.tag) yield { ...child, id: `${prefix}${child.key == null ? i : `=${child.key}`} ${child.tag}` };
    else if (child || child === 0) yield { text: String(child), id: `${prefix}${i}` };
  }
}

function patchChildren(parent, children) {
  const wanted = [...identify(children)];
  const ids = new Set(wanted.map((child) => child.id));
  const kept = new Map();
  for (const node of [...parent.childNodes]) {
    const id = rendered.get(node)?.id;
    if (ids.has(id) && !kept.has(id)) kept.set(id, node);
    else node.remove();
  }
  let next = parent.firstChild;
  for (const child of wanted) {
    const node = kept.get(child.id) ?? create(child);
    patch(node, child);
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function create({ tag }) {
  if (!tag) return document.createTextNode("");
  return svgTags.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

function patch(node, child) {
  const before = rendered.get(node)?.props ?? {};
  rendered.set(node, child);
  if (!child.tag) {
    if (node.data !== child.text) node.data = child.text;
    return;
  }
  for (const name of Object.keys({ ...before, ...child.props })) {
    const value = child.props[name];
    if (name.startsWith("on") || name === "checked") node[name] = value ?? null;
    else if (value === before[name]) continue;
    else if (value == null || value === false) node.removeAttribute(name);
    else node.setAttribute(name, value === true ? "" : value);
  }
  patchChildren(node, child.children);
}
