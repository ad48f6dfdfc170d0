// Says which commits a rollback has undone. That depends on the line of history: a fork of a failed command keeps
// its effects.
import type { Commit } from "./schemas";

/**
 * Gives the ids of the undone commits. A commit in the history of `tip` is undone if a rollback in that
 * history says so. Any other commit is undone if any rollback does.
 * The daemon marks a whole graph by the same
 * rule, but the page fetches each commit once, before its rollback and for no particular branch.
 */
export function findUndone(commits: Map<string, Commit>, tip?: string): Set<string> {
  const parentOf = (commit: Commit) => commits.get(commit.parent ?? "");
  const undone = new Set<string>();
  for (const rollback of commits.values()) {
    let commit = parentOf(rollback);
    for (let left = rollback.undoes ?? 0; commit && left > 0; left--) {
      undone.add(commit.id);
      commit = parentOf(commit);
    }
  }
  // In the history of the tip, a commit that no rollback of that history reaches is not undone after all.
  let left = 0;
  for (let commit = commits.get(tip ?? ""); commit && undone.size > 0; commit = parentOf(commit)) {
    if (left === 0) undone.delete(commit.id);
    left = Math.max(left - 1, commit.undoes ?? 0);
  }
  return undone;
}
