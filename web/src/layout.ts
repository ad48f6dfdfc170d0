// Places a tree of commits in rows, newest first, and in lanes. It knows no pixels.
import type { Commit } from "./schemas";

/** More forks of one commit than this share a stem, so that a hundred do not take a hundred lanes. */
const stemFrom = 4;

export interface Place {
  id: string;
  commit: Commit;
  row: number;
  lane: number;
  colour: number;
  parent?: Place;
  /** The lane in which the edge from the parent runs. */
  via: number;
}

export interface Layout {
  places: Place[];
  lanes: number;
}

/** The commits must have parents before children. */
export function layOut(commits: Iterable<Commit>): Layout {
  const byId = new Map<string, Place>();
  const times = new Map<Place | undefined, number>();
  for (const commit of commits) {
    const place: Place = { id: commit.id, commit, row: 0, lane: 0, via: 0, colour: 0, parent: byId.get(commit.parent ?? "") };
    byId.set(commit.id, place);
    times.set(place, Math.max(Date.parse(commit.created_at), times.get(place.parent) ?? -Infinity)); // a clock can step back
  }
  const oldestFirst = [...byId.values()].sort((a, b) => (times.get(a) ?? 0) - (times.get(b) ?? 0));
  const children = new Map<Place | undefined, Place[]>(oldestFirst.map((place) => [place, []]));
  oldestFirst.forEach((place, i) => {
    place.row = oldestFirst.length - 1 - i;
    children.get(place.parent)?.push(place);
  });

  // One child carries on in its parent's lane: that of the same branch, or else the first.
  const heir = (place: Place) => children.get(place)?.find((child) => child.commit.branch === place.commit.branch) ?? children.get(place)?.[0];
  const lineEnd = (start: Place) => {
    let last = start;
    for (let next = heir(last); next; next = heir(last)) last = next;
    return last.row;
  };
  // For each lane, the row up to which it is taken. Rows fall as time goes on.
  const taken: number[] = [];
  const claim = (from: number, to: number, least: number) => {
    let lane = least;
    while ((taken[lane] ?? Infinity) <= from) lane++;
    taken[lane] = to;
    return lane;
  };
  const colours = new Map<string, number>();
  const stemmed = new Set<Place>();
  for (const place of oldestFirst) {
    place.colour = colours.get(place.commit.branch) ?? colours.size;
    colours.set(place.commit.branch, place.colour);
    if (!place.parent) place.lane = claim(place.row, lineEnd(place), 0);
    if (stemmed.has(place)) place.lane = claim(place.row, lineEnd(place), place.via + 1);

    const next = heir(place);
    if (next) next.lane = next.via = place.lane;
    const forks = children.get(place)?.filter((child) => child !== next) ?? [];
    const stem = forks.length > stemFrom ? claim(place.row - 1, (forks.at(-1)?.row ?? 0) + 1, 0) : undefined;
    for (const fork of forks) {
      fork.lane = fork.via = stem ?? claim(place.row - 1, lineEnd(fork), 0);
      if (stem !== undefined) stemmed.add(fork);
    }
  }
  return { places: oldestFirst.reverse(), lanes: taken.length };
}
