package ramet

import (
	"context"
	"io"
	"strconv"
	"sync"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/ramet-vm/ramet/api"
)

// GetEvents returns a page of a branch's events.
func (c *Client) GetEvents(ctx context.Context, branch Ref, page Page) (api.EventPage, error) {
	return call[api.EventPage](ctx, c, get(route("branches", branch, "events")).withPage(page))
}

// Watcher follows the output and events of many branches on one WebSocket, which it opens again
// whenever it is cut. Only one goroutine may call Next, but any may call the other methods.
type Watcher struct {
	client *Client
	// ctx ends when the watcher is closed.
	ctx    context.Context
	cancel context.CancelFunc

	// mu guards the fields below, and orders the messages to the socket with their changes.
	mu sync.Mutex
	// conn is nil until Next needs a socket, and after a socket has failed.
	conn *websocket.Conn
	// subscriptions are kept by id. Each starts after the last frame and event that Next
	// returned for it, so a new socket resumes there.
	subscriptions map[string]*api.Subscription
	lastID        int
}

// Watch returns a watcher, which must be closed.
func (c *Client) Watch(ctx context.Context) *Watcher {
	ctx, cancel := context.WithCancel(ctx)
	return &Watcher{client: c, ctx: ctx, cancel: cancel, subscriptions: map[string]*api.Subscription{}}
}

// WatchOptions say where a subscription starts. The zero value asks for everything.
type WatchOptions struct {
	AfterSeq, AfterEvent uint64
	EventsOnly           bool
}

// Subscribe adds a branch, and returns the Subscription that its notices will have.
func (w *Watcher) Subscribe(branch Ref, opts WatchOptions) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastID++
	sub := &api.Subscription{
		ID:         strconv.Itoa(w.lastID),
		Branch:     idOf(branch),
		AfterSeq:   opts.AfterSeq,
		AfterEvent: opts.AfterEvent,
		EventsOnly: opts.EventsOnly,
	}
	w.subscriptions[sub.ID] = sub
	w.sendLocked(api.WatchRequest{Subscribe: sub})
	return sub.ID
}

// Unsubscribe ends a subscription. Next returns no further notice of it.
func (w *Watcher) Unsubscribe(subscription string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.subscriptions[subscription] != nil {
		delete(w.subscriptions, subscription)
		w.sendLocked(api.WatchRequest{Unsubscribe: subscription})
	}
}

// sendLocked sends a message if a socket is open. The caller holds mu. A failure needs no
// report, because it closes the socket, and the next socket is sent every subscription.
func (w *Watcher) sendLocked(req api.WatchRequest) {
	if w.conn == nil {
		return
	}
	ctx, cancel := context.WithTimeout(w.ctx, w.client.silence)
	defer cancel()
	_ = wsjson.Write(ctx, w.conn, req)
}

// Next returns the next notice. A notice with End or Error is the last of its subscription.
// Once no subscription is left, Next returns io.EOF.
func (w *Watcher) Next() (notice api.Notice, err error) {
	err = retry(w.ctx, w.client.patience, func() (progressed bool, err error) {
		for {
			conn, err := w.connect()
			if err != nil {
				return progressed, err
			}
			notice, err = w.read(conn)
			if err != nil {
				w.disconnect(conn)
				return progressed, err
			}
			if w.advance(notice) {
				return true, nil
			}
			progressed = true
		}
	})
	return notice, err
}

// connect returns the open socket, or opens a socket and sends it every subscription.
func (w *Watcher) connect() (*websocket.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.subscriptions) == 0 {
		return nil, io.EOF
	}
	if w.conn != nil {
		return w.conn, nil
	}
	conn, err := w.client.dialSocket(w.ctx, route("watch"))
	if err != nil {
		return nil, err
	}
	w.conn = conn
	for _, sub := range w.subscriptions {
		w.sendLocked(api.WatchRequest{Subscribe: sub})
	}
	return conn, nil
}

// read returns the socket's next message, which may be a heartbeat. After an error the socket
// is of no more use.
func (w *Watcher) read(conn *websocket.Conn) (notice api.Notice, err error) {
	ctx, cancel := context.WithTimeout(w.ctx, w.client.silence)
	defer cancel()
	if err := wsjson.Read(ctx, conn, &notice); err != nil {
		return notice, lost(err)
	}
	if notice.Error != nil && notice.Subscription == "" {
		return notice, w.client.refused(notice.Error)
	}
	return notice, nil
}

// disconnect closes a socket that has failed, so that Next opens another.
func (w *Watcher) disconnect(conn *websocket.Conn) {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = conn.CloseNow()
	w.conn = nil
}

// advance moves a notice's subscription past the notice. It reports false for a heartbeat, and
// for a notice of a subscription that has ended.
func (w *Watcher) advance(notice api.Notice) (wanted bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	sub := w.subscriptions[notice.Subscription]
	if sub == nil {
		return false
	}
	// The branch's id replaces a name, which could mean another branch when a new socket opens.
	switch {
	case notice.Frame != nil:
		sub.Branch = notice.Branch
		sub.AfterSeq = notice.Frame.Seq
	case notice.Event != nil:
		sub.Branch = notice.Branch
		sub.AfterEvent = notice.Event.Seq
	case notice.End || notice.Error != nil:
		delete(w.subscriptions, sub.ID)
	}
	return true
}

// Close closes the socket, and ends a call of Next that is waiting.
func (w *Watcher) Close() {
	w.cancel()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conn != nil {
		_ = w.conn.CloseNow()
	}
}
