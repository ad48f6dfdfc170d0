// The page's icons, each one stroked path on a grid of 16 by 16.
import { svg } from "./dom";

const ring = (x: number, y: number, r: number) =>
  `M${x - r} ${y}a${r} ${r} 0 1 0 ${2 * r} 0a${r} ${r} 0 1 0 ${-2 * r} 0`;

const paths = {
  fork: `${ring(4, 3.5, 1.75)}${ring(12, 3.5, 1.75)}${ring(8, 12.5, 1.75)}M4 5.3C4 9 8 7 8 10.7C8 7 12 9 12 5.3`,
  restore: "M2.5 3v3.2h3.2M2.8 6.2A5.5 5.5 0 1 1 2.7 9.5M8 5.2V8l2 1.3",
  sleep: "M13.5 9.5A5.8 5.8 0 0 1 6.5 2.5a5.8 5.8 0 1 0 7 7z",
  wake: "M4.5 2.8v10.4L13 8z",
  release: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9M6.7 7v4M9.3 7v4",
  terminal: "M3 4l4 4-4 4M8.5 12.5H13",
  screen: "M1.5 2.8h13v8.4h-13zM8 11.2v2.5M5 13.7h6",
  commit: `${ring(8, 8, 2.75)}M1.5 8h3.7M10.8 8h3.7`,
  close: "M4 4l8 8M12 4l-8 8",
  search: `${ring(7, 7, 4.5)}M10.5 10.5l3.2 3.2`,
  theme: `${ring(8, 8, 5.75)}M8 2.3v11.4M8 5l2-2M8 8l4-4M8 11l5.3-5.2M8 13.6l5.6-5.4`,
  keys: "M1.5 4h13v8.5h-13zM4.3 6.7h.1M6.8 6.7h.1M9.2 6.7h.1M11.7 6.7h.1M5 9.8h6",
  leave: "M6.5 2.5H3v11h3.5M6.5 8h7M11 5l3 3-3 3",
  tag: "M2.5 2.5h5l6 6-5 5-6-6zM5.4 5.4h.1",
};

export type Icon = keyof typeof paths;

export const icon = (name: Icon) =>
  svg("svg", { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: paths[name] }));
