// The small screenshots in a list's rows. Each costs a whole PNG, so they are
// fetched one at a time, for the rows in sight, while the list is at rest.
import { type Child, h } from "./dom";
import { isTemporary, pause } from "./http";
import { fetchScreenshot } from "./picture";
import type { Commit } from "./schemas";

// A canvas has twice the size that it takes on the page.
const width = 90;
const height = 56;
const restMs = 120;
const retryMs = 3000;
const cacheSize = 500;

/** Returns a canvas for a commit's screenshot, if it has one. It is blank until fillThumbnails finds it. */
export const thumbnail = (commit: Commit): Child =>
  commit.desktop &&
  !commit.expired &&
  h("canvas", { class: "thumbnail", width, height, "data-commit": commit.id, "aria-hidden": "true" });

async function shrink(png: Blob): Promise<ImageData | undefined> {
  const bitmap = await createImageBitmap(png);
  const scale = Math.min(width / bitmap.width, height / bitmap.height);
  const across = bitmap.width * scale;
  const down = bitmap.height * scale;
  const context = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
  if (context) context.imageSmoothingQuality = "high";
  context?.drawImage(bitmap, (width - across) / 2, (height - down) / 2, across, down);
  bitmap.close();
  return context?.getImageData(0, 0, width, height);
}

/** Paints the thumbnails in list, until signal is aborted. */
export function fillThumbnails(list: HTMLElement, signal: AbortSignal): void {
  /** The thumbnails by commit. The value is undefined if the screenshot cannot be fetched. */
  const cache = new Map<string, ImageData | undefined>();
  const painted = new WeakSet<Element>();
  let scrolledAt = 0;
  let fetching = false;

  const idOf = (canvas: HTMLElement) => canvas.dataset.commit ?? "";
  const blank = () => [...list.querySelectorAll("canvas")].filter((canvas) => !painted.has(canvas));

  function inSight(element: Element): boolean {
    const box = element.getBoundingClientRect();
    const frame = list.getBoundingClientRect();
    return box.bottom > frame.top && box.top < frame.bottom;
  }

  function paintKnown(): void {
    for (const canvas of blank()) {
      if (!cache.has(idOf(canvas))) continue;
      const pixels = cache.get(idOf(canvas));
      if (pixels) canvas.getContext("2d", { willReadFrequently: true })?.putImageData(pixels, 0, 0);
      painted.add(canvas);
    }
  }

  async function fetchMissing(): Promise<void> {
    for (;;) {
      while (performance.now() - scrolledAt < restMs) await pause(restMs, signal);
      const next = blank().find(inSight);
      if (!next || document.hidden) return;
      try {
        const png = await fetchScreenshot(idOf(next), signal);
        cache.set(idOf(next), await shrink(png));
      } catch (error) {
        signal.throwIfAborted();
        // After a lasting error the thumbnail stays blank. The commit's panel shows the reason.
        if (isTemporary(error)) await pause(retryMs, signal);
        else cache.set(idOf(next), undefined);
      }
      paintKnown();
      for (const old of [...cache.keys()].slice(0, -cacheSize)) cache.delete(old);
    }
  }

  function fill(): void {
    paintKnown();
    if (fetching || signal.aborted) return;
    fetching = true;
    const done = () => {
      fetching = false;
    };
    fetchMissing().then(done, done);
  }

  const scrolled = () => {
    scrolledAt = performance.now();
    fill();
  };
  list.addEventListener("scroll", scrolled, { passive: true });
  document.addEventListener("visibilitychange", fill, { signal });
  new MutationObserver(fill).observe(list, { childList: true, subtree: true });
  new ResizeObserver(fill).observe(list);
}
