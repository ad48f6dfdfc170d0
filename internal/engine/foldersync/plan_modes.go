package foldersync

import "github.com/ramet-vm/ramet/internal/folder"

// This file is the part of planning that concerns modes. A path's mode is compared apart from its
// content, and a read-only folder is opened for as long as a pass writes in it.

// mergeModes returns the mode that the receiver is to have. It reports false if both sides changed it,
// or if a path that was never synced is private only on the receiver.
func mergeModes(sent, present, agreed version) (mode uint32, merges bool) {
	switch {
	case agreed.kind != sent.kind && present.kind == sent.kind && isPrivate(present.mode) && !isPrivate(sent.mode):
		return present.mode, false
	case agreed.kind != sent.kind, present.kind != sent.kind, present.mode == agreed.mode, present.mode == sent.mode:
		return sent.mode, true
	default:
		return present.mode, sent.mode == agreed.mode
	}
}

// isPrivate reports whether a mode gives nothing to anyone but the owner.
func isPrivate(mode uint32) bool { return mode&^ownerAll == 0 }

// agree plans for a path whose content is the same on both sides.
func (p *planner) agree(c pair) {
	sent, present := c.from.version, c.to.version
	same := p.noteOf(c.from, c.to)
	mode, merges := mergeModes(sent, present, c.note.agreed)
	if p.overwrites(c.path) {
		mode, merges = sent.mode, true
	}
	before := p.steps()
	p.compareChildren(c.from, c.to)
	unlocked := p.steps() > before && p.unlock(c.to)

	// Until both sides have one mode, the record must still show which of them has changed it.
	differing := same
	differing.agreed.mode = present.mode
	if c.note.agreed.kind == sent.kind {
		differing.agreed.mode = c.note.agreed.mode
	}
	switch {
	case sent.mode == present.mode:
		p.notes[c.path] = same
	case !merges && c.note.agreed.kind != sent.kind:
		// The path gets no note, or the next pass would take the sender's mode for a change.
		p.conflict(c.path, "only its owner can use it %s, and it was never synced", p.receiver.where())
	case !merges:
		p.notes[c.path] = differing
		p.conflict(c.path, "its mode changed on both sides")
	case mode == present.mode:
		p.notes[c.path] = differing
		p.kept = append(p.kept, c.path)
	default:
		p.notes[c.path] = differing
		p.modes = append(p.modes, step{request: changeOf(c.to, folder.OpChmod, mode), after: p.noteOf(c.from, nil)})
		return
	}
	if unlocked {
		p.modes = append(p.modes, step{request: changeOf(c.to, folder.OpChmod, mode), isChore: true})
	}
}

// ownerAll has the bits that a folder's owner needs to change what is in it.
const ownerAll = 0o700

// unlock makes a receiver's folder writable, and reports whether it had to.
func (p *planner) unlock(to *node) bool {
	if to.version.mode&ownerAll == ownerAll {
		return false
	}
	p.unlocks = append(p.unlocks, step{request: changeOf(to, folder.OpChmod, to.version.mode|ownerAll), isChore: true})
	return true
}

// lockFolder takes the bits away that makeFolder added.
func (p *planner) lockFolder(c pair) {
	if mode := c.from.version.mode; mode&ownerAll != ownerAll {
		req := folder.Request{Op: folder.OpChmod, Path: c.path, Mode: mode, Stamp: folder.FolderStamp}
		p.modes = append(p.modes, step{request: req, isChore: true})
	}
}
