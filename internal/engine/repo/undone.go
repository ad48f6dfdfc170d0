package repo

import (
	"slices"

	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// A commit is undone only in the lines of history that go on to its rollback: a fork of a
// failed command has that command's effects. The stored RolledBack tells what became of
// a command on the branch that ran it, so these functions overwrite it for a listing.

// markUndoneInLine sets RolledBack in the commits that a later one of the line undoes, and
// clears it in the others. The line is oldest first.
func markUndoneInLine(line []catalog.Commit) {
	var undone int64
	for i, c := range slices.Backward(line) {
		line[i].RolledBack = undone > 0
		undone = max(undone-1, c.Undoes)
	}
}

// markUndoneInGraph marks the commits up to tip as markUndoneInLine does, and each other
// commit if any rollback in the graph undoes it. Parents come before children.
func markUndoneInGraph(graph []catalog.Commit, tip string) {
	// For each commit, these count the undone commits from it backwards.
	inAnyLine, inTipLine := map[string]int64{}, map[string]int64{tip: 0}
	for i, c := range slices.Backward(graph) {
		undone := inAnyLine[c.ID]
		inAnyLine[c.Parent] = max(inAnyLine[c.Parent], undone-1, c.Undoes)
		if own, isInTipLine := inTipLine[c.ID]; isInTipLine {
			undone = own
			inTipLine[c.Parent] = max(own-1, c.Undoes)
		}
		graph[i].RolledBack = undone > 0
	}
}
