// A commit's screenshot. Pictures go on a canvas, since an <img> cannot send the
// token and the page's policy allows no blob: URL.
import { show } from "./dialog";
import { type Child, h, svg } from "./dom";
import { download, v1 } from "./http";
import type { Commit, DesktopStep } from "./schemas";
import { notice } from "./widgets";

export const fetchScreenshot = (commit: string, signal: AbortSignal) =>
  download(v1`/refs/${commit}/screenshot`, signal);

/** Gives canvas the size and the pixels of png. */
export async function paint(canvas: HTMLCanvasElement, png: Blob): Promise<void> {
  const bitmap = await createImageBitmap(png);
  canvas.width = bitmap.width;
  canvas.height = bitmap.height;
  canvas.getContext("2d")?.drawImage(bitmap, 0, 0);
  bitmap.close();
}

/** Shows where the pointer acted, which a screenshot does not. */
function marks({ at, to, width, height }: DesktopStep): Child {
  const end = to ?? at;
  if (!end) return undefined;
  const shapes = () => [
    at && to && svg("line", { x1: at.x, y1: at.y, x2: to.x, y2: to.y }),
    svg("circle", { cx: end.x, cy: end.y, r: width / 64 }),
  ];
  return svg(
    "svg",
    { viewBox: `0 0 ${width} ${height}`, "aria-hidden": "true" },
    svg("g", { class: "halo" }, ...shapes()),
    ...shapes(),
  );
}

export async function loadScreenshot(commit: Commit, step: DesktopStep, signal: AbortSignal): Promise<Child> {
  if (commit.expired) return notice("No screenshot", "It expired with the commit's machine.");
  const png = await fetchScreenshot(commit.id, signal);
  const picture = async () => {
    const canvas = h("canvas", { role: "img", "aria-label": "The screen after the action" });
    await paint(canvas, png);
    return h("span", { class: "picture" }, canvas, marks(step));
  };
  const onclick = () => void picture().then((large) => show(`Screenshot, ${step.width} × ${step.height}`, large));
  return h(
    "button",
    { class: "screenshot", title: "Enlarge", "aria-label": "Enlarge the screenshot", onclick },
    await picture(),
  );
}
