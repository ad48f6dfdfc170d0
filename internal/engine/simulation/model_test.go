package simulation

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// Each piece of work has a token of its own, which it appends to the guest's file /log. The model
// is what callers were told of those tokens. It knows nothing of commits, VMs or the engine.

// lossBound is the promise: a crash loses at most this much work.
const lossBound = 30 * time.Second

// span is a stretch of time.
type span struct{ from, to time.Time }

// line is the model of one branch.
type line struct {
	id, name string
	released bool // somebody has asked for that

	kept   map[string]time.Time // the tokens that were reported as done, and when
	undone map[string]time.Time // those that were reported as having no effect on the branch
	cut    map[string]time.Time // those whose commands were reported as interrupted
	seen   map[string]span      // those that were seen in the machine, and may be in no commit
	files  map[string]time.Time // the files whose writes were reported

	losses []time.Time // when a fault took a VM, and so could take uncommitted work
	hurt   bool        // some fault has hit it, or the branch that it forks
}

func newLine(id, name string) *line {
	return &line{
		id: id, name: name,
		kept: map[string]time.Time{}, undone: map[string]time.Time{}, cut: map[string]time.Time{}, seen: map[string]span{}, files: map[string]time.Time{},
	}
}

// model is the model of all branches. world.mu guards it.
type model struct {
	lines    []*line
	lasting  map[string]bool // the tokens that no rollback may take back once they were seen
	outages  []span          // of a store
	troubled bool            // some fault has hit every branch
}

// owed returns the tokens that a look at the branch must find, if it began at the given time.
func (m *model) owed(l *line, began time.Time) (tokens []string) {
	for token, at := range l.kept {
		if at.Before(began) {
			tokens = append(tokens, token)
		}
	}
	for token, when := range l.seen {
		if when.to.Before(began) && !m.mayBeLost(l, when) {
			tokens = append(tokens, token)
		}
	}
	slices.Sort(tokens)
	return tokens
}

// mayBeLost reports whether a fault came too soon after work was seen for that to be saved.
func (m *model) mayBeLost(l *line, seen span) bool {
	deadline := seen.to.Add(lossBound)
	for _, outage := range m.outages {
		if outage.from.Before(deadline) && outage.to.After(seen.from) {
			deadline = outage.to.Add(lossBound)
		}
	}
	return slices.ContainsFunc(l.losses, func(loss time.Time) bool {
		return loss.After(seen.from.Add(-lossBound)) && loss.Before(deadline)
	})
}

// judge checks the content of /log, as a call found it during a span, and learns from it.
func (m *model) judge(l *line, during span, log string) error {
	found := map[string]bool{}
	for token := range strings.FieldsSeq(log) {
		if found[token] {
			return fmt.Errorf("%s ran twice on %s", token, l.name)
		}
		found[token] = true
		if at, undone := l.undone[token]; undone && at.Before(during.from) {
			return fmt.Errorf("%s is on %s, though it was undone, or had not run when it was interrupted", token, l.name)
		}
	}
	for _, token := range m.owed(l, during.from) {
		if !found[token] {
			return fmt.Errorf("%s is lost from %s", token, l.name)
		}
	}
	for token, at := range l.cut {
		if _, known := l.undone[token]; !known && at.Before(during.from) && !found[token] {
			l.undone[token] = during.to
		}
	}
	for token := range found {
		m.see(l, token, during)
	}
	return nil
}

func (m *model) see(l *line, token string, during span) {
	if earlier, known := l.seen[token]; m.lasting[token] && (!known || m.mayBeLost(l, earlier)) {
		l.seen[token] = during
	}
}

// fork returns the model of a branch that was made from l by a call that began at the given time.
func (m *model) fork(l *line, began time.Time, id string) *line {
	child := newLine(id, fmt.Sprint("b", len(m.lines)))
	child.hurt = l.hurt
	for _, token := range m.owed(l, began) {
		child.kept[token] = began
	}
	child.undone, child.files = maps.Clone(l.undone), maps.Clone(l.files)
	for _, facts := range []map[string]time.Time{child.undone, child.files} {
		maps.DeleteFunc(facts, func(_ string, at time.Time) bool { return !at.Before(began) })
	}
	m.lines = append(m.lines, child)
	return child
}
