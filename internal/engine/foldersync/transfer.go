package foldersync

import (
	"context"
	"errors"
	"io/fs"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/folder"
)

// transfer carries out a plan's steps. One goroutine sends them, while another takes their answers
// and updates the plan's notes and problems.
type transfer struct {
	plan     *plan
	from, to *lent.Folder
	receiver side
	// report is told of progress, in KiB. Only the sending goroutine calls it.
	report func(done, total int)

	// sent has each step that was sent, or given up, in order.
	sent chan sentStep
	// unanswered counts the changes that were sent, and are not known to have succeeded or failed.
	unanswered atomic.Int64
	// senderChanged says that a file was no longer as the scan had found it.
	senderChanged atomic.Bool
	// bytes belongs to the sending goroutine, and the other counts to the receiving one.
	bytes                    int64
	written, removed, chores int
}

// sentStep is a step whose answers are to come.
type sentStep struct {
	step
	// unread says why a file that was staged could not be read, and so was not written.
	unread error
}

// stepKiB is what a step or a file counts for in the progress, apart from its content.
const stepKiB = 4

func (t *transfer) run(ctx context.Context) error {
	t.sent = make(chan sentStep, t.plan.steps())
	return t.to.Exchange(ctx, t.sendSteps, t.takeAnswers)
}

// mayHaveChanged reports whether the receiver may differ from what it was. It is for after run.
func (t *transfer) mayHaveChanged() bool {
	return t.written+t.removed+t.chores > 0 || t.unanswered.Load() > 0
}

func (t *transfer) sendSteps(ctx context.Context, send lent.SendFunc) error {
	defer close(t.sent)
	p := t.plan
	done, total := 0, stepKiB*p.steps()
	files := make([]string, len(p.writes))
	for i, s := range p.writes {
		files[i] = s.request.Path
		total += int(s.size >> 10)
	}
	sendAll := func(steps ...step) error {
		for _, s := range steps {
			if err := send(s.request); err != nil {
				return err
			}
			t.unanswered.Add(1)
			t.sent <- sentStep{step: s}
			done += stepKiB + int(s.size>>10)
			t.report(done, total)
		}
		return nil
	}

	if err := sendAll(slices.Concat(p.unlocks, p.removals, p.creations)...); err != nil {
		return err
	}
	err := t.from.Read(ctx, files, func(i int, c *lent.Content) error {
		s, err := t.stage(ctx, p.writes[i], c, send, func(offset int64) { t.report(min(done+int(offset>>10), total), total) })
		if _, isOfFile := errors.AsType[*lent.Failure](err); isOfFile {
			t.senderChanged.Store(true)
			t.sent <- sentStep{step: s, unread: err}
			return nil
		}
		if err != nil {
			return err
		}
		return sendAll(s)
	})
	if err != nil {
		return err
	}
	return sendAll(p.modes...)
}

// stage sends a file's content, and returns the step that writes it. The record gets the digest of
// what was really sent, since the file may have changed after the scan.
func (t *transfer) stage(ctx context.Context, s step, c *lent.Content, send lent.SendFunc, reached func(offset int64)) (step, error) {
	if err := send(folder.Request{Op: folder.OpStage, Path: s.request.Path}); err != nil {
		return s, err
	}
	sum, err := hashContent(ctx, c, func(piece folder.Piece) error {
		for part := range piece.WithoutZeros() {
			if err := send(folder.Request{Op: folder.OpPiece, Piece: part}); err != nil {
				return err
			}
			t.bytes += int64(len(part.Data))
		}
		reached(piece.Offset)
		return nil
	})
	if err != nil {
		return s, err
	}
	s.request.Size = c.Size()
	actual := digestOf(sum)
	if s.pinned != nil && actual != *s.pinned {
		return s, &lent.Failure{Cause: "it changed during the sync"}
	}
	if actual != s.after.agreed.digest {
		t.senderChanged.Store(true)
		s.after.agreed.digest = actual
		s.after.stamps = [2]stamp{}
	}
	return s, nil
}

func (t *transfer) takeAnswers(_ context.Context, next lent.NextFunc) error {
	for s := range t.sent {
		var staged folder.Answer
		var err error
		if s.request.Op == folder.OpWrite {
			if staged, err = next(); err != nil {
				return err
			}
		}
		if s.unread != nil {
			t.giveUp(s.step)
			if !errors.Is(s.unread, fs.ErrNotExist) {
				t.fail(s.step, "cannot read it %s: %v", t.receiver.other().where(), s.unread)
			}
			continue
		}
		answer, err := next()
		if err != nil {
			return err
		}
		t.unanswered.Add(-1)
		if staged.Failure != "" {
			answer = staged
		}
		t.settle(s.step, answer)
	}
	return nil
}

// settle takes the answer to a step.
func (t *transfer) settle(s step, answer folder.Answer) {
	failure := lent.FailureOf(answer)
	switch {
	case s.isChore && failure == nil:
		t.chores++
	case s.isChore:
		// If the chore mattered, a step that needed it fails too.
	case answer.Reason == folder.Changed:
		t.giveUp(s)
		t.plan.conflicts = append(t.plan.conflicts, problem(s.request.Path, "it changed %s during the sync", t.receiver.where()))
	case failure != nil:
		t.giveUp(s)
		t.fail(s, "cannot change it %s: %v", t.receiver.where(), failure)
	case s.request.Op == folder.OpRemove:
		t.removed++
		// If a new entry is to take the place of the old, its intent stays.
		meant := t.plan.notes[s.request.Path].intent
		if meant.to.kind == absent {
			meant = intent{}
		}
		t.plan.notes.set(s.request.Path, note{intent: meant})
	default:
		t.written++
		if s.request.Op == folder.OpWrite {
			s.after.stamps[t.receiver] = stampOf(answer.Stamp)
		}
		t.plan.notes.set(s.request.Path, s.after)
	}
}

// giveUp notes that a step has not happened.
func (t *transfer) giveUp(s step) {
	n := t.plan.notes[s.request.Path]
	n.intent = intent{}
	t.plan.notes.set(s.request.Path, n)
}

func (t *transfer) fail(s step, format string, args ...any) {
	t.plan.failures = append(t.plan.failures, problem(s.request.Path, format, args...))
}

// result returns what was done, after run.
func (t *transfer) result() api.SyncResult {
	return api.SyncResult{
		Written:   t.written,
		Removed:   t.removed,
		Bytes:     t.bytes,
		Conflicts: byPath(t.plan.conflicts),
		Failures:  byPath(t.plan.failures),
		Kept:      append([]string{}, t.plan.kept...),
	}
}

// byPath returns the first problem of each path, sorted, and never nil.
func byPath(problems []api.SyncProblem) []api.SyncProblem {
	sorted := append([]api.SyncProblem{}, problems...)
	slices.SortStableFunc(sorted, func(a, b api.SyncProblem) int { return strings.Compare(a.Path, b.Path) })
	return slices.CompactFunc(sorted, func(a, b api.SyncProblem) bool { return a.Path == b.Path })
}
