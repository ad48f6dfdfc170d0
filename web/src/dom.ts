// Builds elements. A string always becomes a text node, and is never parsed.

export type Child = Node | string | false | null | undefined;
type Props = Record<string, string | number | boolean | undefined | ((event: Event) => void)>;

function fill<T extends Element>(element: T, props: Props, children: Child[]): T {
  for (const [name, value] of Object.entries(props)) {
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (value !== undefined && value !== false) element.setAttribute(name, value === true ? "" : String(value));
  }
  for (const child of children) if (child) element.append(child);
  return element;
}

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
  const fresh = children.flatMap((child): Node[] => (child ? [typeof child === "string" ? new Text(child) : child] : []));
  const old = [...parent.childNodes];
  fresh.forEach((node, i) => {
    const was = old[i];
    if (!was) parent.append(node);
    else if (was.isEqualNode(node)) return;
    else if (was instanceof Element && was.cloneNode().isEqualNode(node.cloneNode())) update(was, ...node.childNodes);
    else {
      const focused = was === document.activeElement;
      was.replaceWith(node);
      if (focused && node instanceof HTMLElement) node.focus();
    }
  });
  for (const extra of old.slice(fresh.length)) extra.remove();
}

/** A part of the page that fills the space under the bar. */
export interface View {
  element: HTMLElement;
  focus(): void;
}
