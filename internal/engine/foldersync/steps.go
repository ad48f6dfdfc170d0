package foldersync

import (
	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/folder"
)

// This file has what planning hands to a transfer.

// step is one change of the receiving side.
type step struct {
	request folder.Request
	// after is the path's note once the step has succeeded.
	after note
	// isChore marks a step that carries no change, and that the record and the result leave out.
	isChore bool
	// size is that of a file to write, as it was listed.
	size int64
	// pinned is the only content with which a file may be written, unless it is nil.
	pinned *digest
}

// plan is what a pass is to do. Its lists of steps are carried out in the order of their fields.
type plan struct {
	// unlocks let the receiver's user write in folders.
	unlocks []step
	// removals has each folder after what is in it, and creations has it before.
	removals, creations []step
	writes              []step
	// modes has each folder after what is in it.
	modes []step

	// notes is the record as it is to be stored before the first step.
	notes               notes
	conflicts, failures []api.SyncProblem
	kept                []string
}

func (p *plan) steps() int {
	return len(p.unlocks) + len(p.removals) + len(p.creations) + len(p.writes) + len(p.modes)
}

// changeOf returns a request whose condition is that an entry is still as the scan found it.
func changeOf(to *node, op folder.Op, mode uint32) folder.Request {
	req := folder.Request{Op: op, Path: to.path, Mode: mode, Stamp: to.entry.Stamp}
	if !to.stampHolds {
		req.Digest = to.sum
	}
	return req
}
