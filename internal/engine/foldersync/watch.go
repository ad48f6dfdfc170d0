package foldersync

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// This file makes a pass whenever the sender changes. Between passes it does not visit the branch, so
// a watch neither wakes a machine nor keeps an idle one awake.

const (
	// pollInterval is the least time between two looks at a client's folder, or at a sleeping branch.
	pollInterval = 500 * time.Millisecond
	// pollRest multiplies the time that a look has taken, to give the wait before the next. A large
	// folder so takes only a small share of its client's CPU.
	pollRest = 5
	// quietTime lets a burst of changes in a machine end before the pass begins.
	quietTime = 200 * time.Millisecond
)

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// watch makes passes until one fails for good, or ctx ends.
func (c *call) watch(ctx context.Context) error {
	follow := c.watchClient
	if c.receiver == client {
		follow = c.watchMachine
	}
	for {
		result, sent, err := c.pass(ctx)
		if err == nil {
			c.report(api.SyncProgress{Pass: &result})
			return follow(ctx, sent)
		}
		if !wasInterrupted(err) {
			return err
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// passAgain makes a pass and reports it. It returns a nil tree and no error if the pass should be
// tried again later, because it was interrupted, or the sender's folder is gone for now.
func (c *call) passAgain(ctx context.Context) (*tree, error) {
	result, sent, err := c.pass(ctx)
	c.unfinished = c.unfinished || err != nil
	switch {
	case err == nil:
		c.report(api.SyncProgress{Pass: &result})
		return sent, nil
	case wasInterrupted(err) || api.CodeOf(err) == api.CodeNotFound:
		return nil, nil
	default:
		return nil, err
	}
}

// wasInterrupted reports whether a pass failed because its VM slept or ended, or its rules were being saved.
func wasInterrupted(err error) bool {
	code := fault.Explain(err).Code
	return (code == api.CodeInterrupted || code == api.CodeVMFailed) && !errors.Is(err, lent.ErrGone)
}

// watchClient polls the client's folder. last is its tree as of the last pass.
func (c *call) watchClient(ctx context.Context, last *tree) error {
	var seen string
	for rest := pollInterval; ; {
		if err := sleep(ctx, rest); err != nil {
			return err
		}
		if _, err := c.livingBranch(ctx); err != nil {
			return err
		}
		began := time.Now()
		summary, err := c.folder.Summary(ctx, last.folders)
		if err != nil {
			return err
		}
		rest = max(pollInterval, pollRest*time.Since(began))
		if summary == seen && last.stampsHold() {
			continue
		}
		now, err := c.passIfChanged(ctx, last)
		if err != nil {
			return err
		}
		seen = ""
		if now == nil {
			continue
		}
		// The summary came before the scan, so it vouches for the scan if it covered the same folders.
		if slices.Equal(now.folders, last.folders) {
			seen = summary
		}
		last = now
	}
}

// passIfChanged is passAgain, but leaves the machine alone unless the client's content has changed.
func (c *call) passIfChanged(ctx context.Context, last *tree) (*tree, error) {
	now, err := scanSender(ctx, c.folder, c.req.OuterIgnores)
	if err != nil || now.root.err != nil {
		return nil, err
	}
	if err := now.addDigests(ctx, c.folder, client, last.digestOf, func(int, int) {}); err != nil {
		return nil, err
	}
	isSame := func(a, b *node) bool { return a.version == b.version && (a.err == nil) == (b.err == nil) }
	if !c.unfinished && maps.EqualFunc(now.nodes, last.nodes, isSame) {
		return now, nil
	}
	return c.passAgain(ctx)
}

// digestOf returns what the tree knows of a file of a later scan, for addDigests.
func (t *tree) digestOf(later *node) (digest, bool) {
	n := t.nodes[later.path]
	return n.state().digest, n.lastingStamp() == stampOf(later.entry.Stamp)
}

// stampsHold reports whether no file of the tree can change without changing its stamp.
func (t *tree) stampsHold() bool {
	for _, n := range t.nodes {
		if n.version.kind == file && n.err == nil && !n.stampHolds {
			return false
		}
	}
	return true
}

// livingBranch describes the branch, and fails if it is released.
func (c *call) livingBranch(ctx context.Context) (api.Branch, error) {
	b, err := c.syncs.branches.Get(ctx, c.branch)
	if err == nil && b.State == api.StateReleased {
		return b, fault.Released(c.branch)
	}
	return b, err
}

// awaitRunning waits until the branch runs, without waking it.
func (c *call) awaitRunning(ctx context.Context) error {
	for {
		b, err := c.livingBranch(ctx)
		if err != nil || b.State == api.StateRunning {
			return err
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// watchMachine follows the machine's folder. last is its tree as of the last pass.
func (c *call) watchMachine(ctx context.Context, last *tree) error {
	var latest atomic.Pointer[tree]
	latest.Store(last)
	for {
		if err := c.awaitRunning(ctx); err != nil {
			return err
		}
		if err := c.followGuest(ctx, &latest); err != nil {
			return err
		}
		if err := sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

// followGuest has the guest watch the folders of the latest tree, and makes a pass at the start and
// after each change. It returns nil when a new watch is needed, as for another VM or a new folder.
func (c *call) followGuest(ctx context.Context, latest *atomic.Pointer[tree]) error {
	_, m, err := c.syncs.runner.Peek(ctx, c.branch)
	if err != nil || m == nil {
		return err
	}
	w := &guestWatch{latest: latest, folders: latest.Load().folders, changed: make(chan struct{}, 1)}
	watching, end := context.WithCancelCause(ctx)
	var watcher sync.WaitGroup
	defer watcher.Wait()
	defer end(nil)
	job := guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpWatchFolders, Path: c.req.Path},
		User:    c.image.User,
		WorkDir: c.image.WorkDir,
		Send:    w.sendFolders,
		Receive: w.receiveEvents,
	}
	watcher.Go(func() { end(m.Link().Do(watching, job)) })

	for {
		select {
		case <-w.changed:
		case <-watching.Done():
		}
		if err := sleep(watching, quietTime); err != nil {
			return lastingWatchError(err)
		}
		if err := c.awaitRunning(ctx); err != nil {
			return err
		}
		select {
		case <-w.changed:
		default:
		}
		sent, err := c.passAgain(ctx)
		if sent == nil {
			return err
		}
		latest.Store(sent)
		if !slices.Equal(sent.folders, w.folders) {
			return nil
		}
	}
}

// lastingWatchError returns nil for the end of a guest's watch, unless a new watch would fail too.
func lastingWatchError(err error) error {
	if strings.Contains(err.Error(), guestproto.TooManyWatches) {
		return fileError("%v", err).WithHint("Raise it in the machine with sysctl, or ignore some folders.")
	}
	return nil
}

// guestWatch is one job of OpWatchFolders.
type guestWatch struct {
	// latest has the rules by which an event is ignored.
	latest  *atomic.Pointer[tree]
	folders []string
	// changed holds a token if there was a change since one was last taken.
	changed chan struct{}
}

func (w *guestWatch) sendFolders(j *guestproto.Job) error {
	// The first is the root, which the guest always watches.
	for _, name := range w.folders[1:] {
		if err := j.Send(&guestproto.Entry{Path: name}); err != nil {
			return err
		}
	}
	return nil
}

// receiveEvents returns nil if a watched folder is replaced, since the guest does not watch the new one.
func (w *guestWatch) receiveEvents(j *guestproto.Job) error {
	for {
		event, err := guestproto.Next[*guestproto.Event](j)
		if err != nil {
			return err
		}
		t := w.latest.Load()
		if event.Change == guestproto.Created && t.nodes[event.Name].state().kind == subfolder {
			return nil
		}
		// Only what has just been created can be a folder that the tree does not have.
		mayBeFolder := event.Change == guestproto.Created || t.nodes[event.Name] != nil
		if event.Change != guestproto.Watching && t.ignores(event.Name, false) && (!mayBeFolder || t.ignores(event.Name, true)) {
			continue
		}
		select {
		case w.changed <- struct{}{}:
		default:
		}
	}
}
