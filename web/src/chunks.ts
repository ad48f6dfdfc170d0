// Puts a long run of things in the page a part at a time, so that none of it holds the page up.
import { type Child, h } from "./dom";

/**
 * Appends parts to parent as its end is scrolled near. `next` returns nothing
 * after the last part. Between parts the browser gets to draw.
 */
export function appendLazily(parent: HTMLElement, next: () => Child | undefined): void {
  const end = h("div", { class: "more" });
  const watcher = new IntersectionObserver((entries) => {
    if (entries.at(-1)?.isIntersecting) add();
  });
  function add(): void {
    const part = next();
    watcher.unobserve(end);
    if (!part) {
      end.remove();
      return;
    }
    end.before(part);
    // Observing the end afresh makes the watcher report again if the end is still in sight.
    watcher.observe(end);
  }
  parent.append(end);
  add();
}
