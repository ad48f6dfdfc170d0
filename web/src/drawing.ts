// Draws the dots and edges of some rows of a layout.
import { svg } from "./dom";
import type { Layout, Place } from "./layout";

// Lengths are in pixels.
export const rowHeight = 34;
const margin = 20;
const widestLane = 18;
const widestGutter = 180;
const colourCount = 8;

export const colourOf = (place: Place) => `colour-${place.colour % colourCount}`;

const laneWidth = ({ lanes }: Layout) => Math.min(widestLane, widestGutter / lanes);

/** The width that the drawing takes of each row. */
export const gutter = (layout: Layout) => Math.ceil(2 * margin + Math.max(layout.lanes - 1, 0) * laneWidth(layout));

function dotStyle({ commit }: Place): string {
  if (!["exec", "desktop", "build"].includes(commit.kind)) return "hollow";
  return commit.exit_code ? "failed" : "";
}

/** Draws the rows from `first` up to, but not including, `end`. */
export function draw(layout: Layout, first: number, end: number): SVGElement {
  const x = (lane: number) => margin + lane * laneWidth(layout);
  // An edge to a row far out of sight is cut off a few rows beyond the drawing.
  const y = (row: number) => (Math.min(Math.max(row, first - 3), end + 2) - first + 0.5) * rowHeight;
  const bend = (fromLane: number, fromRow: number, lane: number, row: number) => {
    const middle = (y(fromRow) + y(row)) / 2;
    return `C${x(fromLane)} ${middle} ${x(lane)} ${middle} ${x(lane)} ${y(row)}`;
  };

  // All the edges of a colour make one path, so the number of elements does not grow with the graph.
  const edges = new Map<string, string>();
  for (const place of layout.places) {
    const { parent, row, lane, via } = place;
    if (row > end) break;
    if (!parent || parent.row < first) continue;
    let path = `M${x(parent.lane)} ${y(parent.row)}`;
    if (parent.row === row + 1) {
      path += bend(parent.lane, parent.row, lane, row);
    } else {
      path += bend(parent.lane, parent.row, via, parent.row - 1);
      path += `V${y(row + 1)}`;
      path += bend(via, row + 1, lane, row);
    }
    const colour = via === lane ? colourOf(place) : "stem";
    edges.set(colour, (edges.get(colour) ?? "") + path);
  }

  const dots = layout.places.slice(first, end).map((place) => {
    const look = dotStyle(place);
    return svg("circle", { class: `dot ${colourOf(place)} ${look}`, cx: x(place.lane), cy: y(place.row), r: 4 });
  });
  const paths = [...edges].map(([colour, d]) => svg("path", { class: `edge ${colour}`, d }));
  const picture = svg(
    "svg",
    { width: gutter(layout), height: Math.max(end - first, 0) * rowHeight },
    ...paths,
    ...dots,
  );
  picture.style.top = `${first * rowHeight}px`;
  return picture;
}
