// A list with one selected row, of which only the rows in sight exist.
import { type Child, h, update } from "./dom";
import type { Keys } from "./keys";

/** About this many rows exist beyond each edge. The range moves in steps of as many rows, and not at each frame. */
const margin = 8;

interface Options<T> {
  label: string;
  rowHeight: number;
  cells: (item: T, index: number) => Child[];
  selected?: (item: T) => void;
  /** It is called on Enter and, with openOnClick, on a click. */
  open: (item: T) => void;
  openOnClick?: boolean;
  /** Draws over the rows from first up to end. */
  overlay?: (first: number, end: number) => Element;
}

export const cell = (name: string, ...content: Child[]) => h("div", { role: "gridcell", class: name }, ...content);

export class List<T extends { id: string }> {
  readonly element: HTMLElement;
  items: T[] = [];
  /** The index of the selected item, or -1 in an empty list. */
  private index = -1;
  private readonly body = h("div", { role: "rowgroup" });
  private readonly overlay = h("div", { class: "overlay", "aria-hidden": "true" });
  /** The rows that exist, by their items' ids. */
  private rows = new Map<string, HTMLElement>();
  /** The range of rows that was drawn last. */
  private range = "";

  constructor(private readonly options: Options<T>) {
    this.element = h(
      "div",
      { class: "list", role: "grid", tabindex: 0, "aria-label": options.label },
      this.body,
      this.overlay,
    );
    this.element.style.setProperty("--row", `${options.rowHeight}px`);
    this.element.addEventListener("scroll", () => this.draw(false), { passive: true });
    this.element.addEventListener("keydown", (event) => this.onKey(event));
    new ResizeObserver(() => this.draw(false)).observe(this.element);
  }

  get current(): T | undefined {
    return this.items[this.index];
  }

  /** The list's keys that work wherever the focus is. */
  get keys(): Keys {
    return { j: () => this.move(1), k: () => this.move(-1) };
  }

  /** Replaces the items. It keeps the selection and, unless the list is at its top, what is in sight. */
  set(items: T[]): void {
    const { rowHeight } = this.options;
    const top = this.element.scrollTop;
    const topRow = Math.floor(top / rowHeight);
    const find = (item?: T) => (item ? items.findIndex((other) => other.id === item.id) : -1);
    const anchor = top > 0 ? find(this.items[topRow]) : -1;
    const kept = find(this.current);
    this.items = items;
    this.index = kept >= 0 ? kept : Math.min(Math.max(this.index, 0), items.length - 1);
    this.body.style.height = `${items.length * rowHeight}px`;
    this.element.ariaRowCount = String(items.length);
    if (anchor >= 0 && anchor !== topRow) this.element.scrollTop = top + (anchor - topRow) * rowHeight;
    this.draw(true);
  }

  /** Selects the item with an id, and returns false if there is none. */
  select(id: string): boolean {
    const index = this.items.findIndex((item) => item.id === id);
    if (index >= 0) this.move(index - this.index);
    return index >= 0;
  }

  private move(by: number): void {
    const { element, options } = this;
    this.index = Math.min(Math.max(this.index + by, 0), this.items.length - 1);
    // The row is in sight at any scroll position from `lowest` to `top`. After a far jump it is centred.
    const top = this.index * options.rowHeight;
    const lowest = top + options.rowHeight - element.clientHeight;
    const nearest = Math.min(Math.max(element.scrollTop, lowest), top);
    const far = Math.abs(nearest - element.scrollTop) > element.clientHeight;
    element.scrollTop = far ? (top + lowest) / 2 : nearest;
    this.draw(false);
    this.markSelected();
    if (this.current) options.selected?.(this.current);
  }

  private onKey(event: KeyboardEvent): void {
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const page = Math.max(Math.floor(this.element.clientHeight / this.options.rowHeight) - 1, 1);
    const by = { ArrowDown: 1, ArrowUp: -1, PageDown: page, PageUp: -page, End: Infinity, Home: -Infinity }[event.key];
    if (by) this.move(by);
    else if (event.key === "Enter" && event.target === this.element && this.current) this.options.open(this.current);
    else return;
    event.preventDefault();
  }

  /** Makes the rows in sight exist. With `changed`, it also refills the rows that existed. */
  private draw(changed: boolean): void {
    const { rowHeight, cells, overlay } = this.options;
    const first = Math.max((Math.floor(this.element.scrollTop / rowHeight / margin) - 1) * margin, 0);
    const end = Math.min(first + Math.ceil(this.element.clientHeight / rowHeight) + 3 * margin, this.items.length);
    if (!changed && this.range === `${first} ${end}`) return;
    this.range = `${first} ${end}`;

    const shown = this.items.slice(first, end);
    const old = this.rows;
    this.rows = new Map(shown.map(({ id }) => [id, old.get(id) ?? this.newRow(id)]));
    for (const [id, row] of old) if (!this.rows.has(id)) row.remove();
    let next = this.body.firstChild;
    shown.forEach((item, i) => {
      const row = this.rows.get(item.id) as HTMLElement;
      if (changed || !old.has(item.id)) {
        update(row, ...cells(item, first + i));
        row.style.top = `${(first + i) * rowHeight}px`;
        row.ariaRowIndex = String(first + i + 1);
      }
      if (row === next) next = row.nextSibling;
      else this.body.insertBefore(row, next);
    });
    if (overlay) update(this.overlay, overlay(first, end));
    this.markSelected();
  }

  private newRow(id: string): HTMLElement {
    const onclick = () => {
      const exists = this.select(id);
      if (exists && this.options.openOnClick && this.current) this.options.open(this.current);
    };
    return h("div", { role: "row", class: "row", id: `row-${id}`, onclick });
  }

  private markSelected(): void {
    const active = this.rows.get(this.current?.id ?? "");
    for (const row of this.rows.values()) {
      const selected = String(row === active);
      if (row.ariaSelected !== selected) row.ariaSelected = selected;
    }
    if (active) this.element.setAttribute("aria-activedescendant", active.id);
    else this.element.removeAttribute("aria-activedescendant");
  }
}
