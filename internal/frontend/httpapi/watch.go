package httpapi

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// maxMessage is stated in docs/limits.md.
const maxMessage = 4096

// socket is one client's WebSocket. Its subscriptions read the logs at the
// client's pace, so a slow one holds one block of output, and delays nobody.
type socket struct {
	*server
	conn *websocket.Conn
	open context.Context // a write that is cancelled would close the socket
	turn chan struct{}   // holds a token while a subscription reads and writes

	followers sync.WaitGroup
	mu        sync.Mutex
	byID      map[string]*subscription
}

type subscription struct {
	cancel context.CancelFunc
	done   chan struct{}
}

func (s *server) watch(w http.ResponseWriter, r *http.Request, _ *struct{}) error {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return api.Errorf(api.CodeInvalidRequest, "this route is a WebSocket").WithHint("Connect with a WebSocket client.")
	}
	conn, err := websocket.Accept(w, r, nil)
	if err != nil {
		return nil // it has answered
	}
	conn.SetReadLimit(maxMessage)
	open, closed := context.WithCancel(context.WithoutCancel(r.Context()))
	ctx, end := context.WithCancel(r.Context())
	c := &socket{server: s, conn: conn, open: open, turn: make(chan struct{}, 1), byID: map[string]*subscription{}}
	stopBeating := beat(ctx, func() error { return c.send(api.Notice{}) })
	c.followers.Go(func() {
		<-ctx.Done()
		defer closed()
		defer time.AfterFunc(time.Second, closed).Stop()
		if r.Context().Err() != nil {
			c.fail(r.Context(), "", nil)
		}
	})
	c.listen(ctx)
	end()
	stopBeating()
	c.followers.Wait()
	_ = conn.CloseNow()
	return nil
}

func (c *socket) send(n api.Notice) error { return wsjson.Write(c.open, c.conn, n) }

func (c *socket) fail(ctx context.Context, id string, err error) {
	_ = c.send(api.Notice{Subscription: id, Error: &c.refuse(ctx, "watch", err).wireError}) // the next read fails too
}

// listen carries out the client's requests, until it leaves or makes a bad one.
func (c *socket) listen(ctx context.Context) {
	for {
		_, text, err := c.conn.Read(c.open)
		if err != nil {
			return
		}
		var req api.WatchRequest
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.DisallowUnknownFields()
		switch err := decoder.Decode(&req); {
		case err == nil && req.Subscribe != nil && req.Subscribe.Branch != "" && req.Unsubscribe == "":
			req.Subscribe.ID = cmp.Or(req.Subscribe.ID, req.Subscribe.Branch)
			c.drop(req.Subscribe.ID)
			c.subscribe(ctx, *req.Subscribe)
		case err == nil && req.Subscribe == nil && req.Unsubscribe != "":
			if c.drop(req.Unsubscribe) {
				_ = c.send(api.Notice{Subscription: req.Unsubscribe, End: true}) // as above
			}
		default:
			c.fail(ctx, "", api.Errorf(api.CodeInvalidRequest, "%.200q is not a request", text).WithHint(`Send {"subscribe": {"branch": ID}} or {"unsubscribe": ID}.`))
			return
		}
	}
}

// drop ends a subscription, and reports whether there was one.
func (c *socket) drop(id string) bool {
	c.mu.Lock()
	sub := c.byID[id]
	c.mu.Unlock()
	if sub != nil {
		sub.cancel()
		<-sub.done
	}
	return sub != nil
}

func (c *socket) subscribe(ctx context.Context, from api.Subscription) {
	w, err := org(ctx).Watch(ctx, from)
	if err != nil {
		c.fail(ctx, from.ID, err)
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	sub := &subscription{cancel, make(chan struct{})}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byID[from.ID] = sub
	c.followers.Go(func() {
		defer close(sub.done)
		defer cancel()
		defer w.Close()
		c.follow(ctx, from.ID, w)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.byID, from.ID)
	})
}

func (c *socket) follow(ctx context.Context, id string, w engine.Watch) {
	for over := false; !over && ctx.Err() == nil; {
		select {
		case c.turn <- struct{}{}:
		case <-ctx.Done():
			return
		}
		notices, err := w.Next(ctx)
		if over = err != nil; over && ctx.Err() == nil {
			c.fail(ctx, id, err)
		}
		for i := 0; i < len(notices) && !over; i++ {
			notices[i].Subscription, notices[i].Branch = id, w.Branch()
			over = c.send(notices[i]) != nil || notices[i].End
		}
		if <-c.turn; len(notices) == 0 && !over {
			w.Wait(ctx)
		}
	}
}
