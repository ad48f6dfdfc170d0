// A copy of one graph, which asks the daemon only for what is new.
import { codeOf, get, v1 } from "./http";
import type { Branch, Commit, Graph, Tag } from "./schemas";
import { findUndone } from "./undone";

/** A commit has its time before it is durable, so while they come a later one can be seen first. */
const overlapMs = 5000;
/** Only a whole copy shows what was collected or has expired. */
const wholeEveryMs = 60_000;

export class History {
  /** Parents come before children. */
  commits = new Map<string, Commit>();
  branches: Branch[] = [];
  /** By commit. */
  tags = new Map<string, string[]>();
  /** The ids of the commits that a rollback has undone, as seen from the branch that is viewed. */
  undone = new Set<string>();
  private newest = 0;
  private growing = false;
  private copiedAt = -Infinity;

  /** Any ref finds the graph. After that its root does, which outlives the ref. */
  constructor(private ref: string) {}

  /** Reports whether the set of commits has changed, or one has been uploaded. */
  async sync(signal: AbortSignal): Promise<boolean> {
    const before = this.commits.size;
    const local = [...this.commits.values()].filter((c) => c.uploaded === false);
    const tags = await get<{ items: Tag[] }>(v1`/tags`, signal);
    this.tags = new Map();
    for (const tag of tags.items) this.tags.set(tag.commit, [...(this.tags.get(tag.commit) ?? []), tag.name]);
    const complete = performance.now() - this.copiedAt < wholeEveryMs && (await this.addNew(local, signal));
    if (!complete) await this.copy(signal);
    this.growing = complete && this.commits.size !== before;
    return !complete || this.growing || local.some((c) => this.commits.get(c.id)?.uploaded);
  }

  /** Brings undone up to date, for the id of the branch that is viewed. */
  viewFrom(branchId?: string): void {
    this.undone = findUndone(this.commits, this.branches.find((branch) => branch.id === branchId)?.head);
  }

  /** Whether error means that nothing is left of the graph. */
  static gone = (error: unknown) => ["not_found", "branch_released"].includes(codeOf(error));

  private async copy(signal: AbortSignal): Promise<void> {
    const graph = await get<Graph>(v1`/refs/${this.ref}/graph`, signal);
    this.commits = new Map();
    this.newest = 0;
    this.take(graph);
    this.ref = graph.commits[0]?.id ?? this.ref;
    this.copiedAt = performance.now();
  }

  /** Reports false, and adds nothing, if a commit was missed. It asks again for the recent ones of local, which were not uploaded. */
  private async addNew(local: Commit[], signal: AbortSignal): Promise<boolean> {
    const recent = local.map((c) => Date.parse(c.created_at)).filter((time) => this.newest - time < wholeEveryMs);
    const since = new Date(Math.min(this.newest - (this.growing ? overlapMs : 0), ...recent)).toISOString();
    const graph = await get<Graph>(v1`/refs/${this.ref}/graph?since=${since}`, signal);
    const fresh = new Set(graph.commits.map((c) => c.id));
    const known = (id: string | null) => !id || fresh.has(id) || this.commits.has(id);
    const complete = graph.commits.every((c) => known(c.parent)) && graph.branches.every((b) => known(b.head));
    if (complete) this.take(graph);
    return complete;
  }

  private take(graph: Graph): void {
    this.branches = graph.branches;
    for (const commit of graph.commits) {
      this.commits.set(commit.id, commit);
      this.newest = Math.max(this.newest, Date.parse(commit.created_at));
    }
  }
}
