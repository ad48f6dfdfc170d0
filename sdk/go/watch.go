package ramet

import (
	"context"
	"io"
	"net/http"
	"strconv"
	"sync"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/ramet-vm/ramet/api"
)

// GetEvents returns a page of a branch's events.
func (c *Client) GetEvents(ctx context.Context, branch Ref, page Page) (api.EventPage, error) {
	return call[api.EventPage](ctx, c, request{method: http.MethodGet, path: route("branches", branch, "events"), query: page.query()})
}

// Watcher follows the output and events of many branches on one WebSocket, which
// it opens again wherever it is cut. One goroutine calls Next, and any the rest.
type Watcher struct {
	client *Client
	life   context.Context
	end    context.CancelFunc

	mu     sync.Mutex
	conn   *websocket.Conn              // nil until Next needs one
	places map[string]*api.Subscription // by id, each as far as Next has come
	lastID int
}

// Watch returns a watcher, which must be closed.
func (c *Client) Watch(ctx context.Context) *Watcher {
	w := &Watcher{client: c, places: map[string]*api.Subscription{}}
	w.life, w.end = context.WithCancel(ctx)
	return w
}

// WatchOptions say where a subscription starts. The zero ones ask for everything.
type WatchOptions struct {
	AfterSeq, AfterEvent uint64
	EventsOnly           bool
}

// Subscribe adds a branch, and returns the Subscription that its notices will have.
func (w *Watcher) Subscribe(branch Ref, opts WatchOptions) string {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.lastID++
	sub := &api.Subscription{ID: strconv.Itoa(w.lastID), Branch: idOf(branch), AfterSeq: opts.AfterSeq, AfterEvent: opts.AfterEvent, EventsOnly: opts.EventsOnly}
	w.places[sub.ID] = sub
	w.tell(api.WatchRequest{Subscribe: sub})
	return sub.ID
}

// Unsubscribe ends a subscription, of which Next returns nothing more.
func (w *Watcher) Unsubscribe(subscription string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.places[subscription] != nil {
		delete(w.places, subscription)
		w.tell(api.WatchRequest{Unsubscribe: subscription})
	}
}

// tell is called under mu. A failure closes the socket, and the next one is told everything.
func (w *Watcher) tell(req api.WatchRequest) {
	if w.conn != nil {
		ctx, cancel := context.WithTimeout(w.life, w.client.silence)
		defer cancel()
		_ = wsjson.Write(ctx, w.conn, req)
	}
}

// Next returns the next notice. One with End or Error is its subscription's last.
// Once none is left, Next returns io.EOF.
func (w *Watcher) Next() (notice api.Notice, err error) {
	err = retry(w.life, w.client.patience, func() (progressed bool, err error) {
		for wanted := false; !wanted && err == nil; progressed = progressed || err == nil {
			var conn *websocket.Conn
			if conn, err = w.connect(); err == nil {
				notice, wanted, err = w.read(conn)
			}
		}
		return progressed, err
	})
	return notice, err
}

func (w *Watcher) connect() (*websocket.Conn, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.places) == 0 {
		return nil, io.EOF
	}
	if w.conn != nil {
		return w.conn, nil
	}
	c := w.client
	ctx, cancel := context.WithTimeout(w.life, c.silence)
	defer cancel()
	conn, resp, err := websocket.Dial(ctx, c.base+route("watch"), &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: c.header}) //nolint:bodyclose // Dial does
	if err != nil && resp != nil {
		return nil, c.failure(resp)
	} else if err != nil {
		return nil, c.unreachable(err)
	}
	c.reached.Store(true)
	conn.SetReadLimit(-1)
	w.conn = conn
	for _, sub := range w.places {
		w.tell(api.WatchRequest{Subscribe: sub})
	}
	return conn, nil
}

func (w *Watcher) read(conn *websocket.Conn) (n api.Notice, wanted bool, err error) {
	ctx, cancel := context.WithTimeout(w.life, w.client.silence)
	defer cancel()
	if err = wsjson.Read(ctx, conn, &n); err != nil {
		err = lost(err)
	} else if n.Error != nil && n.Subscription == "" {
		err = w.client.refused(n.Error)
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	sub := w.places[n.Subscription]
	switch {
	case err != nil:
		_, w.conn = conn.CloseNow(), nil
	case sub == nil:
	case n.Frame != nil:
		sub.Branch, sub.AfterSeq = n.Branch, n.Frame.Seq
	case n.Event != nil:
		sub.Branch, sub.AfterEvent = n.Branch, n.Event.Seq
	case n.End || n.Error != nil:
		delete(w.places, sub.ID)
	}
	return n, sub != nil, err
}

// Close ends the socket, and a call of Next.
func (w *Watcher) Close() {
	w.end()
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.conn != nil {
		_ = w.conn.CloseNow() // it is of no more use either way
	}
}
