// Places a tree of commits in rows, newest first, and in lanes. It knows no pixels.
import type { Commit } from "./schemas";

/** If a commit has more forks than this, their edges share one lane, the stem. A hundred forks then need few lanes. */
const mostSeparateForks = 4;

/** Where one commit is drawn. */
export interface Place {
  id: string;
  commit: Commit;
  /** Row 0 is the newest commit's. */
  row: number;
  lane: number;
  /** Each branch has a number of its own. */
  colour: number;
  parent?: Place;
  /** The lane in which the edge from the parent runs. */
  via: number;
}

export interface Layout {
  /** The places, in the order of their rows. */
  places: Place[];
  lanes: number;
}

/** Lays out commits, which must be given with parents before children. */
export function layOut(commits: Iterable<Commit>): Layout {
  const oldestFirst = placesByTime(commits);
  const colours = new Map<string, number>();
  oldestFirst.forEach((place, i) => {
    place.row = oldestFirst.length - 1 - i;
    place.colour = colours.get(place.commit.branch) ?? colours.size;
    colours.set(place.commit.branch, place.colour);
  });
  const lanes = assignLanes(oldestFirst);
  return { places: oldestFirst.reverse(), lanes };
}

/** Makes a place for each commit, and returns the places oldest first. */
function placesByTime(commits: Iterable<Commit>): Place[] {
  const byId = new Map<string, Place>();
  const times = new Map<Place | undefined, number>();
  for (const commit of commits) {
    const parent = byId.get(commit.parent ?? "");
    const place: Place = { id: commit.id, commit, parent, row: 0, lane: 0, via: 0, colour: 0 };
    byId.set(commit.id, place);
    // A clock can step back, but a commit must never sort before its parent.
    times.set(place, Math.max(Date.parse(commit.created_at), times.get(parent) ?? -Infinity));
  }
  return [...byId.values()].sort((a, b) => (times.get(a) ?? 0) - (times.get(b) ?? 0));
}

/** Sets `lane` and `via` of places that have their rows, and returns the number of lanes. */
function assignLanes(oldestFirst: Place[]): number {
  const children = new Map<Place | undefined, Place[]>(oldestFirst.map((place) => [place, []]));
  for (const place of oldestFirst) children.get(place.parent)?.push(place);

  /** Returns the child that carries on in its parent's lane: the child of the same branch, or else the first. */
  function mainChild(place: Place): Place | undefined {
    const all = children.get(place) ?? [];
    return all.find((child) => child.commit.branch === place.commit.branch) ?? all[0];
  }

  /** Returns the row at which the line of main children from a place ends. */
  function lastRow(start: Place): number {
    let last = start;
    for (let next = mainChild(last); next; next = mainChild(last)) last = next;
    return last.row;
  }

  // Each lane is taken up to and including the row that this holds for it. Rows count down as time goes on.
  const takenUpTo: number[] = [];

  /** Takes the first lane, from `leastLane` on, that is free at `fromRow`, and keeps it up to `toRow`. */
  function claimLane(fromRow: number, toRow: number, leastLane = 0): number {
    let lane = leastLane;
    while ((takenUpTo[lane] ?? Infinity) <= fromRow) lane++;
    takenUpTo[lane] = toRow;
    return lane;
  }

  // A fork on a stem gets a lane of its own only at its own row.
  const onStem = new Set<Place>();
  for (const place of oldestFirst) {
    if (!place.parent) place.lane = claimLane(place.row, lastRow(place));
    if (onStem.has(place)) place.lane = claimLane(place.row, lastRow(place), place.via + 1);

    const main = mainChild(place);
    if (main) {
      main.lane = place.lane;
      main.via = place.lane;
    }
    const forks = children.get(place)?.filter((child) => child !== main) ?? [];
    const lastForkRow = forks.at(-1)?.row ?? 0;
    const stem = forks.length > mostSeparateForks ? claimLane(place.row - 1, lastForkRow + 1) : undefined;
    for (const fork of forks) {
      fork.via = stem ?? claimLane(place.row - 1, lastRow(fork));
      fork.lane = fork.via;
      if (stem !== undefined) onStem.add(fork);
    }
  }
  return takenUpTo.length;
}
