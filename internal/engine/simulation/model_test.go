package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Each piece of work has a unique token, which it appends to the guest's file /log. The model records
// what callers were told about those tokens. It knows nothing of commits, VMs or the engine.

// lossBound is the most work that Ramet promises to lose in a crash.
const lossBound = 30 * time.Second

// span is a stretch of time.
type span struct{ from, to time.Time }

// branchModel is what callers know of one branch. The times in its maps say when they learned each fact.
type branchModel struct {
	// id is the engine's id for the branch, and name is the short name in the trace.
	id, name string
	// released is true once a caller has asked for the release, whatever came of that call.
	released bool

	// kept has the tokens whose work was reported as done.
	kept map[string]time.Time
	// undone has the tokens whose work is known to have no effect on the branch.
	undone map[string]time.Time
	// interrupted has the tokens whose commands were reported as interrupted.
	interrupted map[string]time.Time
	// seen has the tokens that were seen in the machine, but may not be in any commit yet.
	seen map[string]span
	// files has the paths of the files whose writes were reported as done.
	files map[string]time.Time

	// losses are the times at which a fault may have destroyed uncommitted work.
	losses []time.Time
	// faulted is true if a fault has hit the branch's VM, or had hit its parent's before the fork.
	faulted bool
}

func newBranchModel(id, name string) *branchModel {
	return &branchModel{
		id:          id,
		name:        name,
		kept:        map[string]time.Time{},
		undone:      map[string]time.Time{},
		interrupted: map[string]time.Time{},
		seen:        map[string]span{},
		files:       map[string]time.Time{},
	}
}

// model is what callers know of all branches. world.mu guards it.
type model struct {
	branches []*branchModel
	// lasting is true for the tokens that no rollback may remove once they have been seen.
	lasting map[string]bool
	// outages are the spans in which the disk, the catalog or the start of VMs failed.
	outages []span
	// allFaulted is true once a fault has hit every branch, as an outage or a crash does.
	allFaulted bool
}

// required returns the tokens that a read of the branch must find, if the read began at the given time.
func (m *model) required(b *branchModel, began time.Time) (tokens []string) {
	for token, at := range b.kept {
		if at.Before(began) {
			tokens = append(tokens, token)
		}
	}
	for token, when := range b.seen {
		if when.to.Before(began) && !m.mayBeLost(b, when) {
			tokens = append(tokens, token)
		}
	}
	slices.Sort(tokens)
	return tokens
}

// mayBeLost reports whether work that was seen during a span may rightly be gone, because a fault
// came before the engine had to have saved it. An outage extends the time that the engine has.
func (m *model) mayBeLost(b *branchModel, seen span) bool {
	deadline := seen.to.Add(lossBound)
	for _, outage := range m.outages {
		if outage.from.Before(deadline) && outage.to.After(seen.from) {
			deadline = outage.to.Add(lossBound)
		}
	}
	return slices.ContainsFunc(b.losses, func(loss time.Time) bool {
		return loss.After(seen.from.Add(-lossBound)) && loss.Before(deadline)
	})
}

// checkLog compares the content of /log, which a call read during a span, with the model. It then
// adds to the model what the content proves.
func (m *model) checkLog(b *branchModel, during span, log string) error {
	found := map[string]bool{}
	for token := range strings.FieldsSeq(log) {
		if found[token] {
			return fmt.Errorf("%s ran twice on %s", token, b.name)
		}
		found[token] = true
		if at, undone := b.undone[token]; undone && at.Before(during.from) {
			return fmt.Errorf("%s is on %s, though it was undone, or had not run when it was interrupted", token, b.name)
		}
	}
	for _, token := range m.required(b, during.from) {
		if !found[token] {
			return fmt.Errorf("%s is lost from %s", token, b.name)
		}
	}
	// An interrupted command that had not written its token must never write it later.
	for token, at := range b.interrupted {
		if _, known := b.undone[token]; !known && at.Before(during.from) && !found[token] {
			b.undone[token] = during.to
		}
	}
	for token := range found {
		m.noteSeen(b, token, during)
	}
	return nil
}

// noteSeen records that a lasting token was seen in the machine. The first sighting counts, unless a
// fault may have destroyed the work since.
func (m *model) noteSeen(b *branchModel, token string, during span) {
	if earlier, known := b.seen[token]; m.lasting[token] && (!known || m.mayBeLost(b, earlier)) {
		b.seen[token] = during
	}
}

// fork adds the model of a branch that was made from b, by a call that began at the given time. The
// child inherits only the facts that were known by then.
func (m *model) fork(b *branchModel, began time.Time, id string) *branchModel {
	child := newBranchModel(id, fmt.Sprint("b", len(m.branches)))
	child.faulted = b.faulted
	for _, token := range m.required(b, began) {
		child.kept[token] = began
	}
	child.undone = maps.Clone(b.undone)
	child.files = maps.Clone(b.files)
	for _, facts := range []map[string]time.Time{child.undone, child.files} {
		maps.DeleteFunc(facts, func(_ string, at time.Time) bool { return !at.Before(began) })
	}
	m.branches = append(m.branches, child)
	return child
}
