// Builds elements. A string always becomes a text node, and is never parsed.

/** A child that is false, null, undefined or empty is left out, so that a condition can stand in a list. */
export type Child = Node | string | false | null | undefined;
/** Attributes by name. A function is a listener, under a name such as onclick. */
type Props = Record<string, string | number | boolean | undefined | ((event: Event) => void)>;

function fill<T extends Element>(element: T, props: Props, children: Child[]): T {
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

/** Builds an HTML element. */
export function h<K extends keyof HTMLElementTagNameMap>(tag: K, props: Props = {}, ...children: Child[]) {
  return fill(document.createElement(tag), props, children);
}

export function svg<K extends keyof SVGElementTagNameMap>(tag: K, props: Props = {}, ...children: Child[]) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/**
 * Gives parent these children, but keeps those that look the same, so that a
 * click, a selection or the focus lives through a refresh. A kept element keeps
 * its handlers: whatever they depend on must show in its or an ancestor's attributes.
 */
export function update(parent: Element, ...children: Child[]): void {
  const fresh = children.flatMap((child): Node[] =>
    child ? [typeof child === "string" ? new Text(child) : child] : [],
  );
  const old = [...parent.childNodes];
  fresh.forEach((node, i) => {
    const previous = old[i];
    if (previous) updateNode(previous, node);
    else parent.append(node);
  });
  for (const extra of old.slice(fresh.length)) extra.remove();
}

/** Makes a node look like a fresh one. It replaces the node only if the two differ in more than their children. */
function updateNode(previous: ChildNode, fresh: Node): void {
  if (previous.isEqualNode(fresh)) return;
  if (previous instanceof Element && previous.cloneNode().isEqualNode(fresh.cloneNode())) {
    update(previous, ...fresh.childNodes);
    return;
  }
  const focused = previous === document.activeElement;
  previous.replaceWith(fresh);
  if (focused && fresh instanceof HTMLElement) fresh.focus();
}

/** A part of the page that fills the space under the bar. */
export interface View {
  element: HTMLElement;
  focus(): void;
}
