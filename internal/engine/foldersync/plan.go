package foldersync

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/folder"
)

// This file decides what a pass does. It compares three versions of each path: the sender's, the
// receiver's, and the one that the record says they last agreed on. It does no I/O.

// planner is the state of one call of makePlan.
type planner struct {
	plan
	receiver  side
	old       notes
	overwrite []string
	// exposures has the ignore files whose change needs the user's word, as findExposures returns them.
	exposures map[string]string
	// wasCut says that the last pass did not reach its end.
	wasCut bool
	// senderIsEmpty says that the sender's folder may be a mount point without its disk.
	senderIsEmpty bool
	// held has the folders whose content this pass cannot compare. Their notes stay as they are.
	held map[string]bool
}

// makePlan compares two trees that have their digests. At and under the paths in overwrite, the sender
// wins whatever the receiver has done.
func makePlan(from, to *tree, receiver side, old notes, overwrite []string, exposures map[string]string) *plan {
	p := &planner{
		plan: plan{notes: make(notes, len(old))}, receiver: receiver, old: old,
		overwrite: overwrite, exposures: exposures, held: map[string]bool{},
	}
	for _, n := range old {
		p.wasCut = p.wasCut || n.intent.exists
	}
	p.senderIsEmpty = from.isEmpty()
	p.compareChildren(from.root, to.root)
	for name, n := range old {
		for above := name; len(p.held) > 0 && above != "." && above != "/"; above = path.Dir(above) {
			if p.held[above] {
				p.notes[name] = n
			}
		}
	}
	return &p.plan
}

// compareChildren plans for what is in two folders, either of which may be nil. It reports whether
// the receiver's folder will be empty.
func (p *planner) compareChildren(from, to *node) (emptied bool) {
	emptied = true
	sent, present := from.entries(), to.entries()
	for len(sent)+len(present) > 0 {
		var s, r *node
		if len(sent) > 0 && (len(present) == 0 || sent[0].entry.Name <= present[0].entry.Name) {
			s, sent = sent[0], sent[1:]
		}
		if len(present) > 0 && (s == nil || s.entry.Name == present[0].entry.Name) {
			r, present = present[0], present[1:]
		}
		if s != nil && s.leftOut {
			s = nil
		}
		gone := p.compare(s, r)
		emptied = emptied && gone
	}
	return emptied
}

// pair is one path in all its versions.
type pair struct {
	path string
	// from and to are the sender's entry and the receiver's. One of them may be nil.
	from, to *node
	// note has no intent.
	note note
}

// compare plans for one path and all below it. It reports whether the receiver will have nothing there.
func (p *planner) compare(from, to *node) (gone bool) {
	switch {
	case from == nil && to == nil:
		return true
	case from == nil && to.leftOut:
		return p.removeIfAbandoned(to)
	}
	c := p.pairOf(from, to)
	if p.holdIfUnknown(c) {
		return to == nil
	}
	p.notes.set(c.path, c.note)

	sent, present, agreed := from.state(), to.state(), c.note.agreed
	switch {
	case sent.content == present.content:
		p.agree(c)
	case to != nil && to.leftOut:
		p.conflict(c.path, "what is %s is ignored", p.receiver.where())
	case p.overwrites(c.path) && (from != nil || agreed.kind != absent):
		return p.carry(c)
	case p.senderIsEmpty && from == nil && agreed.kind != absent:
		p.held[c.path] = true
		p.conflict(c.path, "the whole folder %s is empty, as if it were not mounted", p.receiver.other().where())
	case p.exposures[c.path] != "":
		p.conflict(c.path, "its change would let a sync send %s, which is ignored %s", p.exposures[c.path], p.receiver.where())
	case isUntouched(sent, present, agreed):
		return p.carry(c)
	case sent == agreed || sent.kind == subfolder && agreed.kind == subfolder:
		p.keep(c)
	default:
		p.held[c.path] = sent.kind == subfolder || present.kind == subfolder
		p.conflict(c.path, "%s", p.describe(sent, present, agreed))
	}
	return false
}

// pairOf looks a path up in the record, and settles an intent that a pass has left there.
func (p *planner) pairOf(from, to *node) pair {
	c := pair{from: from, to: to}
	if from != nil {
		c.path = from.path
	} else {
		c.path = to.path
	}
	c.note = p.old[c.path]
	meant := c.note.intent
	if !meant.exists {
		return c
	}
	found := from.state()
	if meant.at == p.receiver {
		found = to.state()
	}
	switch {
	case found.content == meant.to.content:
		c.note = note{agreed: meant.to}
	case found.kind == absent && needsRemoval(c.note.agreed, meant.to):
		// The old entry was removed, and the new one was not made yet.
		c.note = note{}
	default:
		c.note.intent = intent{}
	}
	return c
}

// holdIfUnknown leaves a path alone if a side could not be read, or the sender has what cannot be carried.
func (p *planner) holdIfUnknown(c pair) bool {
	var nodes [2]*node
	nodes[p.receiver.other()], nodes[p.receiver] = c.from, c.to
	for at, n := range nodes {
		if n == nil || n.err == nil {
			continue
		}
		// An entry that vanished during the scan is the next pass's concern.
		if !errors.Is(n.err, fs.ErrNotExist) {
			p.failures = append(p.failures, problem(c.path, "cannot read it %s: %v", side(at).where(), n.err))
		}
		p.held[c.path] = true
		return true
	}
	if c.from.state().kind == special {
		p.held[c.path] = true
		return true
	}
	return false
}

// isUntouched reports whether the sender's version would destroy no change of the receiver's.
func isUntouched(sent, present, agreed version) bool {
	if present.content != agreed.content {
		return false
	}
	if sent.kind != present.kind {
		return present.mode == agreed.mode || present.kind == subfolder
	}
	_, merges := mergeModes(sent, present, agreed)
	return merges
}

func (p *planner) overwrites(name string) bool {
	return slices.ContainsFunc(p.overwrite, func(given string) bool {
		// Like JSON, in which the given path came, this replaces each byte that is not UTF-8.
		shown := string([]rune(name))
		return given == "." || strings.HasPrefix(shown+"/", given+"/")
	})
}

// noteOf returns the note for a path on which both sides have the sender's version.
func (p *planner) noteOf(from, to *node) note {
	n := note{agreed: from.state()}
	n.stamps[p.receiver.other()] = from.lastingStamp()
	n.stamps[p.receiver] = to.lastingStamp()
	return n
}

// needsRemoval reports whether one version cannot be renamed over another.
func needsRemoval(old, next version) bool {
	return old.kind != absent && (next.kind == absent || (old.kind == subfolder) != (next.kind == subfolder))
}

// carry gives the receiver the sender's version, and reports whether it will have nothing at the path.
func (p *planner) carry(c pair) (gone bool) {
	sent, present := c.from.state(), c.to.state()
	if present.kind == subfolder && !p.empty(c) {
		return false
	}
	pending := c.note
	pending.intent = intent{exists: true, at: p.receiver, to: sent}
	p.notes[c.path] = pending

	req := folder.Request{Path: c.path}
	if needsRemoval(present, sent) {
		p.removals = append(p.removals, step{request: changeOf(c.to, folder.OpRemove, 0)})
	} else if c.to != nil {
		req = changeOf(c.to, "", 0)
	}
	after := p.noteOf(c.from, nil)
	switch sent.kind {
	case file:
		req.Op = folder.OpWrite
		req.Mode, _ = mergeModes(sent, present, c.note.agreed)
		if p.overwrites(c.path) {
			req.Mode = sent.mode
		}
		p.writes = append(p.writes, step{request: req, after: after, size: c.from.entry.Size})
	case symlink:
		req.Op = folder.OpSymlink
		req.Target = c.from.entry.Target
		p.creations = append(p.creations, step{request: req, after: after})
	case subfolder:
		p.makeFolder(c, len(p.creations))
		p.compareChildren(c.from, nil)
		p.lockFolder(c)
	default:
		return true
	}
	return false
}

// empty plans the removal of what a sync has put in a receiver's folder, and reports whether that
// is all there is.
func (p *planner) empty(c pair) bool {
	before := p.steps()
	emptied := p.compareChildren(nil, c.to)
	if p.steps() > before && p.unlock(c.to) && !emptied {
		p.modes = append(p.modes, step{request: changeOf(c.to, folder.OpChmod, c.to.version.mode), isChore: true})
	}
	if !emptied && c.from != nil {
		p.conflict(c.path, "it is a folder %s, and has files that a sync does not remove", p.receiver.where())
	}
	return emptied
}

// makeFolder puts the step that makes the sender's folder at an index of the creations.
func (p *planner) makeFolder(c pair, index int) {
	req := folder.Request{Op: folder.OpMkdir, Path: c.path, Mode: c.from.version.mode | ownerAll}
	p.creations = slices.Insert(p.creations, index, step{request: req, after: p.noteOf(c.from, nil)})
}

// abandonedAge is how long a temporary file must be unchanged before no other sync can be writing it.
const abandonedAge = 10 * time.Minute

// removeIfAbandoned removes a temporary file that a killed pass has left, and reports whether it is one.
func (p *planner) removeIfAbandoned(to *node) bool {
	if !folder.IsTemporary(to.entry.Name) || to.version.kind == subfolder || !p.wasCut && to.entry.Age < abandonedAge {
		return false
	}
	p.removals = append(p.removals, step{request: changeOf(to, folder.OpRemove, 0), isChore: true})
	return true
}

// describe says how a conflict came about.
func (p *planner) describe(sent, present, agreed version) string {
	sender, receiver := p.receiver.other().where(), p.receiver.where()
	switch {
	case agreed.kind == absent:
		return "it differs on the two sides, and was never synced"
	case sent.kind == absent:
		return fmt.Sprintf("it was removed %s, and changed %s", sender, receiver)
	case present.kind == absent:
		return fmt.Sprintf("it was changed %s, and removed %s", sender, receiver)
	default:
		return "it changed on both sides"
	}
}

func (p *planner) conflict(name, format string, args ...any) {
	p.conflicts = append(p.conflicts, problem(name, format, args...))
}

func problem(name, format string, args ...any) api.SyncProblem {
	return api.SyncProblem{Path: name, Reason: fmt.Sprintf(format, args...)}
}
