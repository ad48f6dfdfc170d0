package e2b

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// This file serves the watching of folders. A client either keeps a stream open, or creates a
// watcher and polls it.

// docs/reference/e2b.md states these limits.
const (
	// maxWatchers is how many watchers one sandbox may have.
	maxWatchers = 64
	// maxEventBytes is how many bytes of events a watcher holds between two polls.
	maxEventBytes = 4 << 20
)

var eventTypes = map[guestproto.Change]string{
	guestproto.Created:  "EVENT_TYPE_CREATE",
	guestproto.Written:  "EVENT_TYPE_WRITE",
	guestproto.Removed:  "EVENT_TYPE_REMOVE",
	guestproto.Renamed:  "EVENT_TYPE_RENAME",
	guestproto.Chmodded: "EVENT_TYPE_CHMOD",
}

func (s *Server) watchRoutes() {
	streaming(s, filesystemService+"WatchDir", object{"keepalive": empty{}}, streamFolderEvents)
	unary(s, filesystemService+"CreateWatcher", s.createWatcher)
	unary(s, filesystemService+"GetWatcherEvents", pollWatcher)
	unary(s, filesystemService+"RemoveWatcher", removeWatcher)
}

// watchFolder calls onStart once the guest is watching, and then onEvent for every change.
// It returns when ctx ends, or when the watch or a callback fails.
func watchFolder(ctx context.Context, in *fileRequest, onStart func() error, onEvent func(object) error) error {
	each := func(change *guestproto.Event, file *guestproto.Entry) error {
		if change.Change == guestproto.Watching {
			return onStart()
		}
		event := object{"name": change.Name, "type": eventTypes[change.Change]}
		if file != nil {
			event["entry"] = entryOf(file, "")
		}
		return onEvent(event)
	}
	return files(ctx).Watch(ctx, in.pathOrCwd(), in.Recursive, in.IncludeEntry, each)
}

func streamFolderEvents(ctx context.Context, in *fileRequest, send sendFunc) error {
	onStart := func() error { return send(object{"start": empty{}}) }
	onEvent := func(event object) error { return send(object{"filesystem": event}) }
	return watchFolder(ctx, in, onStart, onEvent)
}

// watcher collects the events of one watch for a client that polls. It ends with the sandbox's run,
// or with the API key whose token created it.
type watcher struct {
	stop context.CancelFunc

	// mu guards the fields below.
	mu         sync.Mutex
	events     []json.RawMessage
	eventBytes int
	// err says why the watch ended. It is nil while the watch goes on.
	err error
}

type watcherRequest struct{ WatcherID string }

// createWatcher starts a watch that outlives the call, and replies once the guest is watching.
func (s *Server) createWatcher(callCtx context.Context, in *fileRequest) (object, error) {
	sb := sandboxOf(callCtx)
	key := engine.CallerOf(callCtx).KeyDigest
	ctx, leaveOrg, err := s.gate.EnterWithDigest(context.WithValue(s.life, userKey{}, userOf(callCtx)), key)
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	w := &watcher{stop: stop}

	// started receives nil when the watch has started, or the error with which it ended before that.
	started := make(chan error, 1)
	report := func(err error) {
		select {
		case started <- err:
		default:
		}
	}
	s.workers.Go(func() {
		defer leaveOrg()
		report(w.collect(ctx, sb, in, func() { report(nil) }))
	})
	select {
	case err = <-started:
	case <-callCtx.Done():
		err = context.Cause(callCtx)
	}
	if err != nil {
		stop()
		return nil, err
	}
	id := rand.Text()
	if err := sb.addWatcher(id, w); err != nil {
		stop()
		return nil, err
	}
	return object{"watcherId": id}, nil
}

// collect runs the watch until it ends. It returns the reason, which it also keeps for the next poll.
func (w *watcher) collect(ctx context.Context, sb *sandbox, in *fileRequest, onStart func()) error {
	ctx, leaveRun, err := sb.joinRun(ctx)
	if err != nil {
		return err
	}
	defer leaveRun()
	err = watchFolder(ctx, in, func() error {
		onStart()
		return nil
	}, w.addEvent)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.err = err
	return err
}

func (w *watcher) addEvent(event object) error {
	text, err := json.Marshal(event)
	if err != nil {
		return err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.eventBytes += len(text)
	if w.eventBytes > maxEventBytes {
		return invalid("over %d bytes of events were waiting, and the watcher has ended", maxEventBytes)
	}
	w.events = append(w.events, text)
	return nil
}

// pollWatcher returns the events since the last poll. It reports the end of the watch only after
// all events have been returned.
func pollWatcher(ctx context.Context, in *watcherRequest) (object, error) {
	w, err := sandboxOf(ctx).findWatcher(in.WatcherID)
	if err != nil {
		return nil, err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	events := w.events
	w.events = nil
	w.eventBytes = 0
	if events == nil {
		return object{}, w.err
	}
	return object{"events": events}, nil
}

func removeWatcher(ctx context.Context, in *watcherRequest) (empty, error) {
	sb := sandboxOf(ctx)
	sb.mu.Lock()
	defer sb.mu.Unlock()
	w, err := sb.findWatcherLocked(in.WatcherID)
	if err != nil {
		return empty{}, err
	}
	w.stop()
	delete(sb.run.watchers, in.WatcherID)
	return empty{}, nil
}

func (sb *sandbox) findWatcher(id string) (*watcher, error) {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	return sb.findWatcherLocked(id)
}

// findWatcherLocked needs sb.mu to be held.
func (sb *sandbox) findWatcherLocked(id string) (*watcher, error) {
	if sb.run == nil || sb.run.watchers[id] == nil {
		return nil, fail(http.StatusNotFound, "watcher %.200q not found. A pause or a restart of the daemon ends it.", id)
	}
	return sb.run.watchers[id], nil
}

func (sb *sandbox) addWatcher(id string, w *watcher) error {
	sb.mu.Lock()
	defer sb.mu.Unlock()
	if sb.run == nil {
		return errNotRunning
	}
	if len(sb.run.watchers) == maxWatchers {
		return invalid("the sandbox already has %d watchers: stop one", maxWatchers)
	}
	sb.run.watchers[id] = w
	return nil
}
