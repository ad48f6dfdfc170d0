package foldersync

import (
	"context"
	"errors"
	"io/fs"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/folder"
)

// pass carries the changes of one lent folder to another, once. It knows no branch.
type pass struct {
	// folders has the two folders by their sides.
	folders [2]*lent.Folder
	// outer has, for each side, the ignore files from outside its folder.
	outer     [2][]api.IgnoreFile
	record    recordSource
	receiver  side
	overwrite []string
	meter     *meter
	// volumes returns the machine's volumeNotes. It is called once the machine's folder has been scanned,
	// and fails if they have changed since the pass began.
	volumes func(context.Context) (notes, error)
	// beforeChange is called once, before the machine gets a change that must not be lost. files says
	// that the change is to its files, and not only to the record.
	beforeChange func(ctx context.Context, files bool) error

	// sent is the sender's tree, once it has been scanned.
	sent *tree
	// changed says that the receiver may have changed, even if run has failed.
	changed bool
	// senderChanged says that the receiver may not have got what is in sent.
	senderChanged bool
}

// windUpTime bounds what a pass still asks of the machine after it was cut.
const windUpTime = 30 * time.Second

func (p *pass) run(ctx context.Context) (api.SyncResult, error) {
	sender := p.receiver.other()
	t := &transfer{from: p.folders[sender], to: p.folders[p.receiver], receiver: p.receiver, report: p.meter.step("sending changes")}
	r, rootIsMissing, err := p.prepare(ctx, t)
	if err != nil {
		return api.SyncResult{}, err
	}
	changesFiles := rootIsMissing || t.plan.steps() > 0
	if changesFiles || !agreeAlike(t.plan.notes, r.stored) {
		if err := p.beforeChange(ctx, changesFiles && p.receiver == machine); err != nil {
			return api.SyncResult{}, err
		}
	}
	if err := r.save(ctx, t.plan.notes); err != nil || !changesFiles {
		return t.result(), err
	}
	if rootIsMissing {
		if err := t.to.Do(ctx, folder.Request{Op: folder.OpMkdir}); err != nil {
			return api.SyncResult{}, rootError("make", p.receiver, err)
		}
	}

	err = t.run(ctx)
	p.changed = rootIsMissing || t.mayHaveChanged()
	p.senderChanged = t.senderChanged.Load()
	windUp, cancel := context.WithTimeout(context.WithoutCancel(ctx), windUpTime)
	defer cancel()
	if err == nil || p.receiver == machine {
		// This drops a file that was staged and not written, and waits for the steps that are under
		// way, so that a commit has neither. It always fails, since the root is no file.
		_ = t.to.Do(windUp, folder.Request{Op: folder.OpStage})
	}
	saveErr := r.save(windUp, t.plan.notes)
	if err != nil {
		return t.result(), err
	}
	return t.result(), saveErr
}

// prepare looks at both sides and at the record, and gives the transfer its plan.
func (p *pass) prepare(ctx context.Context, t *transfer) (r *record, rootIsMissing bool, err error) {
	sender := p.receiver.other()
	p.meter.step("listing files")(0, 1)
	var sent *tree
	both, bothCtx := errgroup.WithContext(ctx)
	both.Go(func() (err error) {
		sent, err = scanSender(bothCtx, t.from, p.outer[sender])
		return err
	})
	both.Go(func() (err error) {
		r, err = p.record.load(bothCtx)
		return err
	})
	if err := both.Wait(); err != nil {
		return nil, false, err
	}
	if sent.root.err != nil {
		return nil, false, rootError("read", sender, sent.root.err)
	}

	p.meter.step("listing files")(0, 1)
	present, err := scanReceiver(ctx, t.to, p.outer[p.receiver], sent, r.stored)
	if err != nil {
		return nil, false, err
	}
	rootIsMissing = errors.Is(present.root.err, fs.ErrNotExist)
	if present.root.err != nil && !rootIsMissing {
		return nil, false, rootError("read", p.receiver, present.root.err)
	}
	if err := sent.addDigests(ctx, t.from, sender, r.stored.digestsAt(sender), p.meter.step("comparing files")); err != nil {
		return nil, false, err
	}
	if err := present.addDigests(ctx, t.to, p.receiver, r.stored.digestsAt(p.receiver), p.meter.step("comparing files")); err != nil {
		return nil, false, err
	}
	volumes, err := p.volumes(ctx)
	if err != nil {
		return nil, false, err
	}
	p.sent = sent

	old := r.stored.withoutReplaced(volumes)
	if present.isEmpty() {
		// Whoever empties a folder and syncs into it wants to start again.
		old = nil
	}
	if t.plan, err = p.decide(ctx, sent, present, old); err != nil {
		return nil, false, err
	}
	maps.Copy(t.plan.notes, volumes)
	return r, rootIsMissing, nil
}

// decide makes the plan, in which a machine lifts none of the client's ignore rules.
func (p *pass) decide(ctx context.Context, sent, present *tree, old notes) (*plan, error) {
	planned := makePlan(sent, present, p.receiver, old, p.overwrite, nil)
	if p.receiver == machine {
		return planned, nil
	}
	exposures, err := p.findExposures(ctx, planned, sent, present)
	if err != nil {
		return nil, err
	}
	if len(exposures) > 0 {
		planned = makePlan(sent, present, p.receiver, old, p.overwrite, exposures)
	}
	pinRules(planned, sent)
	return planned, nil
}

// digestsAt returns what the record knows of one side's files, for tree.addDigests.
func (n notes) digestsAt(at side) func(*node) (digest, bool) {
	return func(f *node) (digest, bool) {
		known := n[f.path]
		return known.agreed.digest, known.stamps[at] == stampOf(f.entry.Stamp)
	}
}

// agreeAlike reports whether two records differ at most in their stamps, whose loss costs only time.
func agreeAlike(a, b notes) bool {
	return maps.EqualFunc(a, b, func(x, y note) bool { return x.agreed == y.agreed && x.intent == y.intent })
}

// rootError words a failure to read or make one of the two folders. An error of the connection passes
// unchanged.
func rootError(verb string, at side, err error) error {
	switch {
	case api.CodeOf(err) != "" || errors.Is(err, context.Canceled):
		return err
	case errors.Is(err, errRulesChanged):
		return api.Errorf(api.CodeInterrupted, "cannot read the folder %s: %v", at.where(), err).WithHint("Run the sync again.")
	case errors.Is(err, fs.ErrNotExist):
		return api.Errorf(api.CodeNotFound, "there is no such folder %s", at.where()).
			WithHint("Check the path. In a machine, a relative path starts where commands do.")
	default:
		return fileError("cannot %s the folder %s: %v", verb, at.where(), err).
			WithHint("Both sides of a sync are folders. `ramet cp` copies a single file.")
	}
}

func fileError(format string, args ...any) *api.Error {
	return api.Errorf(api.CodeFileFailed, format, args...)
}

// meter reports the progress of one pass, but not of a quick one, and not too often. One goroutine
// may use it at a time.
type meter struct {
	send func(api.Task)
	// next is the earliest time of the next report.
	next time.Time
}

func newMeter(send func(api.Task)) *meter {
	const quickPass = 500 * time.Millisecond
	return &meter{send: send, next: time.Now().Add(quickPass)}
}

// step returns the function that reports how far one step has come.
func (m *meter) step(name string) func(done, total int) {
	const interval = 200 * time.Millisecond
	return func(done, total int) {
		if now := time.Now(); now.After(m.next) {
			m.next = now.Add(interval)
			m.send(api.Task{Step: name, Done: done, Total: total})
		}
	}
}
