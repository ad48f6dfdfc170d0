// The list of commits, beside their drawing.
import { type Child, h, update } from "./dom";
import { colourOf, draw, gutter, rowHeight } from "./drawing";
import { ago, count, nameOf, oneLine, outcome, shortId, subject } from "./format";
import type { History } from "./history";
import { icon } from "./icons";
import type { Keys } from "./keys";
import { type Layout, layOut, type Place } from "./layout";
import { cell, List } from "./list";
import type { Branch } from "./schemas";
import { fillThumbnails, thumbnail } from "./thumbnails";
import { diskOnly, notUploaded, pairs, searchBox } from "./widgets";

/** A row shows at most this many branches and this many tags, and counts the rest. */
const mostBadges = 2;
const longestSubject = 300;

interface Listener {
  selected: () => void;
  opened: () => void;
  choseBranch: (id: string) => void;
}

export class GraphPane {
  readonly element: HTMLElement;
  readonly list: List<Place>;
  private layout: Layout = { places: [], lanes: 0 };
  /** The branches whose head a commit is, by the commit's id. */
  private heads = new Map<string, Branch[]>();
  /** The class name of each branch's colour, by the branch's id. */
  private colours = new Map<string, string>();
  private viewed?: string;
  private query = "";
  private readonly tally = h("span", { class: "tally" });
  private readonly search;

  constructor(
    private readonly history: History,
    private readonly listener: Listener,
    signal: AbortSignal,
  ) {
    this.list = new List<Place>({
      label: "Commits",
      rowHeight,
      cells: (place) => this.cells(place),
      selected: listener.selected,
      open: listener.opened,
      overlay: (first, end) => draw(this.layout, first, end),
    });
    fillThumbnails(this.list.element, signal);
    const typed = (text: string) => {
      this.query = text;
      this.show(false, this.viewed);
      this.find(0, 1);
    };
    this.search = searchBox("Find a commit", typed, () => this.list.element.focus());
    this.element = h(
      "section",
      { class: "graph card" },
      h("header", {}, h("h2", {}, "History"), this.tally, this.search.element),
      this.list.element,
    );
  }

  get keys(): Keys {
    return {
      ...this.list.keys,
      "/": () => this.search.input.focus(),
      n: () => this.find(1, 1),
      N: () => this.find(-1, -1),
      p: () => this.list.select(this.list.current?.parent?.id ?? ""),
    };
  }

  /** Draws the history. `changed` says that its commits have changed, and `viewed` is the branch that stands out. */
  show(changed: boolean, viewed?: string): void {
    const { commits, branches } = this.history;
    if (changed) {
      this.layout = layOut(commits.values());
      this.colours = new Map(this.layout.places.map((place) => [place.commit.branch, colourOf(place)]));
      this.element.style.setProperty("--gutter", `${gutter(this.layout)}px`);
    }
    this.viewed = viewed;
    this.history.viewFrom(viewed);
    this.heads = new Map(branches.map((branch) => [branch.head, []]));
    for (const branch of branches) {
      // The branch that is viewed comes first, so that its badge is never among the hidden.
      const atHead = this.heads.get(branch.head);
      if (branch.id === viewed) atHead?.unshift(branch);
      else atHead?.push(branch);
    }
    this.list.set(this.layout.places);
    if (this.query) {
      const found = this.layout.places.filter((place) => this.matches(place));
      update(this.tally, count(found.length, "match", "matches"));
    } else {
      update(this.tally, `${count(commits.size, "commit")} · ${count(branches.length, "branch", "branches")}`);
    }
  }

  private matches({ id, commit }: Place): boolean {
    const texts = [subject(commit), ...(this.history.tags.get(id) ?? []), ...pairs(commit.metadata)];
    return id.startsWith(this.query) || texts.some((text) => text.toLowerCase().includes(this.query));
  }

  /** Selects the first match. It starts `offset` rows from the selection, and goes in the direction of `step`. */
  private find(offset: number, step: number): void {
    const { places } = this.layout;
    const from = (this.list.current?.row ?? 0) + offset;
    for (let i = 0; this.query && i < places.length; i++) {
      const place = places.at((from + i * step) % places.length);
      if (place && this.matches(place)) {
        this.list.select(place.id);
        return;
      }
    }
  }

  private badge(branch: Branch): Child {
    const emphasis = branch.id === this.viewed ? "viewed" : "";
    const props = {
      class: `badge head ${branch.state} ${this.colours.get(branch.id) ?? ""} ${emphasis}`,
      title: `${branch.id}, ${branch.state}`,
      onclick: () => this.listener.choseBranch(branch.id),
    };
    return h("span", props, nameOf(branch));
  }

  private cells(place: Place): Child[] {
    const { id, commit } = place;
    const heads = this.heads.get(id) ?? [];
    const tags = this.history.tags.get(id) ?? [];
    const hidden = [...heads.slice(mostBadges).map(nameOf), ...tags.slice(mostBadges)];
    const undone = this.history.undone.has(id);
    const font = commit.command || commit.desktop ? "mono" : "event";
    const look = `${font} ${undone ? "undone" : ""} ${commit.expired ? "expired" : ""}`;
    const picture = thumbnail(commit);
    return [
      cell(
        `subject ${this.query && !this.matches(place) ? "dim" : ""}`,
        ...heads.slice(0, mostBadges).map((branch) => this.badge(branch)),
        ...tags.slice(0, mostBadges).map((name) => h("span", { class: "badge tag" }, icon("tag"), oneLine(name))),
        hidden.length > 0 && h("span", { class: "badge", title: hidden.join(", ") }, `+${hidden.length}`),
        commit.kind !== "exec" && h("span", { class: "kind" }, oneLine(commit.kind)),
        h("span", { class: `text ${look}` }, oneLine(subject(commit).slice(0, longestSubject))),
        !!commit.exit_code && h("span", { class: "badge bad" }, outcome(commit)),
        undone && h("span", { class: "badge warn" }, "rolled back"),
        diskOnly(commit),
        notUploaded(commit),
      ),
      picture && cell("shot", picture),
      cell("id mono", shortId(id)),
      cell("when", ago(commit.created_at)),
    ];
  }
}
