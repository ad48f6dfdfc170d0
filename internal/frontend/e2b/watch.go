package e2b

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"net/http"
	"sync"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// docs/e2b.md states these.
const (
	maxWatchers   = 64
	maxEventBytes = 4 << 20 // that wait for a watcher's client
)

var eventTypes = map[guestproto.Change]string{
	guestproto.Created: "EVENT_TYPE_CREATE", guestproto.Written: "EVENT_TYPE_WRITE", guestproto.Removed: "EVENT_TYPE_REMOVE",
	guestproto.Renamed: "EVENT_TYPE_RENAME", guestproto.Chmodded: "EVENT_TYPE_CHMOD",
}

// watch calls each with nil once it has started, and then with every event.
func watch(ctx context.Context, in *fileRequest, each func(fields) error) error {
	return files(ctx).Watch(ctx, in.place(), in.Recursive, in.IncludeEntry, func(e *guestproto.Event, about *guestproto.Entry) error {
		if e.Change == guestproto.Watching {
			return each(nil)
		}
		event := fields{"name": e.Name, "type": eventTypes[e.Change]}
		if about != nil {
			event["entry"] = entryOf(about, "")
		}
		return each(event)
	})
}

// watcher keeps the events of a watch for a client that polls.
type watcher struct {
	stop context.CancelFunc

	mu     sync.Mutex
	events []json.RawMessage
	bytes  int
	err    error // why it ended
}

type watcherRequest struct{ WatcherID string }

func (s *Server) watchRoutes() {
	streaming(s, filesystemService+"WatchDir", fields{"keepalive": empty{}}, func(ctx context.Context, in *fileRequest, send func(fields) error) error {
		return watch(ctx, in, func(event fields) error {
			if event == nil {
				return send(fields{"start": empty{}})
			}
			return send(fields{"filesystem": event})
		})
	})
	unary(s, filesystemService+"CreateWatcher", s.createWatcher)
	unary(s, filesystemService+"GetWatcherEvents", func(ctx context.Context, in *watcherRequest) (fields, error) {
		w, err := sandboxOf(ctx).watcher(in.WatcherID, false)
		if err != nil {
			return nil, err
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		events := w.events
		if w.events, w.bytes = nil, 0; events == nil {
			return fields{}, w.err
		}
		return fields{"events": events}, nil
	})
	unary(s, filesystemService+"RemoveWatcher", func(ctx context.Context, in *watcherRequest) (empty, error) {
		_, err := sandboxOf(ctx).watcher(in.WatcherID, true)
		return empty{}, err
	})
}

func (b *sandbox) watcher(id string, remove bool) (*watcher, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.run == nil || b.run.watchers[id] == nil {
		return nil, fail(http.StatusNotFound, "watcher %.200q not found. A pause or a restart of the daemon ends it.", id)
	}
	w := b.run.watchers[id]
	if remove {
		w.stop()
		delete(b.run.watchers, id)
	}
	return w, nil
}

func (b *sandbox) addWatcher(id string, w *watcher) error {
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.run == nil:
		return errGone
	case len(b.run.watchers) == maxWatchers:
		return invalid("the sandbox already has %d watchers: stop one", maxWatchers)
	}
	b.run.watchers[id] = w
	return nil
}

func (s *Server) createWatcher(call context.Context, in *fileRequest) (fields, error) {
	b, id, w := sandboxOf(call), rand.Text(), &watcher{}
	ctx, leave, err := s.engine.Enter(context.WithValue(s.life, userKey{}, userOf(call)), b.org)
	if err != nil {
		return nil, err
	}
	ctx, w.stop = context.WithCancel(ctx)
	started := make(chan error, 1)
	tell := func(err error) {
		select {
		case started <- err:
		default:
		}
	}
	s.workers.Go(func() {
		defer leave()
		ctx, part, err := b.join(ctx)
		if err == nil {
			defer part()
			err = watch(ctx, in, func(event fields) error {
				if event == nil {
					tell(nil)
					return nil
				}
				return w.add(event)
			})
		}
		w.mu.Lock()
		defer w.mu.Unlock()
		w.err = err
		tell(err)
	})
	select {
	case err = <-started:
	case <-call.Done():
		err = context.Cause(call)
	}
	if err == nil {
		err = b.addWatcher(id, w)
	}
	if err != nil {
		w.stop()
	}
	return fields{"watcherId": id}, err
}

func (w *watcher) add(event fields) error {
	text, _ := json.Marshal(event) // its fields all can be
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.bytes += len(text); w.bytes > maxEventBytes {
		return invalid("over %d bytes of events were waiting, and the watcher has ended", maxEventBytes)
	}
	w.events = append(w.events, text)
	return nil
}
