// A copy of one graph, which asks the daemon only for what is new.
import { codeOf, get, v1 } from "./http";
import type { Branch, Commit, Graph, Tag } from "./schemas";
import { findUndone } from "./undone";

/**
 * A commit gets its time before it is durable, so a later commit can be seen before an earlier one.
 * While commits keep coming, each request therefore reaches back this far.
 */
const overlapMs = 5000;
/** The whole graph is fetched this often, because only that shows what was collected or has expired. */
const wholeEveryMs = 60_000;

export class History {
  /** The commits by id. Parents come before children. */
  commits = new Map<string, Commit>();
  branches: Branch[] = [];
  /** The names of each commit's tags, by the commit's id. */
  tags = new Map<string, string[]>();
  /** The ids of the commits that a rollback has undone, as seen from the branch that is viewed. */
  undone = new Set<string>();
  /** The time of the newest commit, in milliseconds. */
  private newest = 0;
  /** Whether the last sync added commits. */
  private growing = false;
  private fetchedWholeAt = -Infinity;

  /** The first request finds the graph by `ref`. Later ones use the graph's root, which outlives any other ref. */
  constructor(private ref: string) {}

  /** Brings the copy up to date. It returns true if the commits may have changed, or a commit was uploaded. */
  async sync(signal: AbortSignal): Promise<boolean> {
    const before = this.commits.size;
    const notUploaded = [...this.commits.values()].filter((commit) => commit.uploaded === false);
    const tags = await get<{ items: Tag[] }>(v1`/tags`, signal);
    this.tags = new Map();
    for (const tag of tags.items) this.tags.set(tag.commit, [...(this.tags.get(tag.commit) ?? []), tag.name]);
    const wholeIsDue = performance.now() - this.fetchedWholeAt >= wholeEveryMs;
    const complete = wholeIsDue ? false : await this.addNew(notUploaded, signal);
    if (!complete) await this.fetchWhole(signal);
    this.growing = complete && this.commits.size !== before;
    return !complete || this.growing || notUploaded.some((commit) => this.commits.get(commit.id)?.uploaded);
  }

  /** Brings undone up to date, for the id of the branch that is viewed. */
  viewFrom(branchId?: string): void {
    this.undone = findUndone(this.commits, this.branches.find((branch) => branch.id === branchId)?.head);
  }

  /**
   * Returns the id of the branch whose settings a fork or a restore of a commit takes. That is the branch
   * that is viewed, unless the commit is on the line of a living branch of another sandbox.
   */
  via(commit: Commit, viewedId = commit.branch): string {
    const viewed = this.branches.find((branch) => branch.id === viewedId);
    const maker = this.branches.find((branch) => branch.id === commit.branch);
    if (!viewed || !maker || maker.sandbox === viewed.sandbox) return viewedId;
    let ancestor = this.commits.get(viewed.head);
    while (ancestor && ancestor.depth > commit.depth) ancestor = this.commits.get(ancestor.parent ?? "");
    return ancestor?.id === commit.id ? viewed.id : maker.id;
  }

  /** Whether error means that nothing is left of the graph. */
  static gone = (error: unknown) => ["not_found", "branch_released"].includes(codeOf(error));

  private async fetchWhole(signal: AbortSignal): Promise<void> {
    const graph = await get<Graph>(v1`/refs/${this.ref}/graph`, signal);
    this.commits = new Map();
    this.newest = 0;
    this.merge(graph);
    this.ref = graph.commits[0]?.id ?? this.ref;
    this.fetchedWholeAt = performance.now();
  }

  /**
   * Fetches the new commits, and fetches again the recent ones of those that were not uploaded.
   * If the reply shows that a commit was missed, it adds nothing and returns false.
   */
  private async addNew(notUploaded: Commit[], signal: AbortSignal): Promise<boolean> {
    const recent = notUploaded
      .map((commit) => Date.parse(commit.created_at))
      .filter((time) => this.newest - time < wholeEveryMs);
    const since = new Date(Math.min(this.newest - (this.growing ? overlapMs : 0), ...recent)).toISOString();
    const graph = await get<Graph>(v1`/refs/${this.ref}/graph?since=${since}`, signal);
    const fresh = new Set(graph.commits.map((commit) => commit.id));
    const known = (id: string | null) => !id || fresh.has(id) || this.commits.has(id);
    const complete =
      graph.commits.every((commit) => known(commit.parent)) && graph.branches.every((branch) => known(branch.head));
    if (complete) this.merge(graph);
    return complete;
  }

  private merge(graph: Graph): void {
    this.branches = graph.branches;
    for (const commit of graph.commits) {
      this.commits.set(commit.id, commit);
      this.newest = Math.max(this.newest, Date.parse(commit.created_at));
    }
  }
}
