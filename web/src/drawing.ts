// Draws the dots and edges of some rows of a layout.
import { svg } from "./dom";
import type { Layout, Place } from "./layout";

export const rowHeight = 34;
const edge = 20;
const widestLane = 18;
const widestGutter = 180;
const colourCount = 8;

export const colourOf = (place: Place) => `colour-${place.colour % colourCount}`;

const laneWidth = ({ lanes }: Layout) => Math.min(widestLane, widestGutter / lanes);

/** The width that the drawing takes of each row. */
export const gutter = (layout: Layout) => Math.ceil(2 * edge + Math.max(layout.lanes - 1, 0) * laneWidth(layout));

export function draw(layout: Layout, first: number, end: number): SVGElement {
  const x = (lane: number) => edge + lane * laneWidth(layout);
  const y = (row: number) => (Math.min(Math.max(row, first - 3), end + 2) - first + 0.5) * rowHeight;
  const bend = (fromLane: number, fromRow: number, lane: number, row: number) => {
    const middle = (y(fromRow) + y(row)) / 2;
    return `C${x(fromLane)} ${middle} ${x(lane)} ${middle} ${x(lane)} ${y(row)}`;
  };

  // One path for each colour, however many edges pass by.
  const edges = new Map<string, string>();
  for (const place of layout.places) {
    const { parent, row, lane, via } = place;
    if (row > end) break;
    if (!parent || parent.row < first) continue;
    let path = `M${x(parent.lane)} ${y(parent.row)}`;
    if (parent.row === row + 1) path += bend(parent.lane, parent.row, lane, row);
    else path += `${bend(parent.lane, parent.row, via, parent.row - 1)}V${y(row + 1)}${bend(via, row + 1, lane, row)}`;
    const colour = via === lane ? colourOf(place) : "stem";
    edges.set(colour, (edges.get(colour) ?? "") + path);
  }

  const dots = layout.places.slice(first, end).map((place) => {
    const { kind, exit_code } = place.commit;
    const look = kind !== "exec" && kind !== "desktop" ? "hollow" : exit_code ? "failed" : "";
    return svg("circle", { class: `dot ${colourOf(place)} ${look}`, cx: x(place.lane), cy: y(place.row), r: 4 });
  });
  const paths = [...edges].map(([colour, d]) => svg("path", { class: `edge ${colour}`, d }));
  const picture = svg("svg", { width: gutter(layout), height: Math.max(end - first, 0) * rowHeight }, ...paths, ...dots);
  picture.style.top = `${first * rowHeight}px`;
  return picture;
}
