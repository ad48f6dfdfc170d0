package httpapi

import (
	"cmp"
	"context"
	"net/http"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/relay"
)

// maxMessageBytes limits one message from a client. docs/reference/limits.md states it.
const maxMessageBytes = 4096

// watchSocket is one client's WebSocket. Its subscriptions take turns to read from the logs and
// write to the client. A slow client therefore holds one block of output, and delays nobody else.
//
// Most writes go unchecked: when one fails the socket is closed, and the next read ends listen.
type watchSocket struct {
	server *server
	conn   *websocket.Conn
	// ioCtx is for reads and writes on conn, which closes if one is cancelled. It outlives the
	// request's context, so that the client can still be told why the request ended.
	ioCtx context.Context
	// turn holds a token while one subscription reads and writes.
	turn       chan struct{}
	goroutines sync.WaitGroup

	// mu guards subscriptions, whose keys are the ids that the client chose.
	mu            sync.Mutex
	subscriptions map[string]*subscription
}

// subscription is the handle of the goroutine that follows one branch.
type subscription struct {
	cancel context.CancelFunc
	done   chan struct{}
}

// serveWatch upgrades a request to a WebSocket, and serves it until either side ends it.
func (s *server) serveWatch(w http.ResponseWriter, r *http.Request, _ *struct{}) error {
	conn, err := acceptSocket(w, r)
	if conn == nil {
		return err
	}
	conn.SetReadLimit(maxMessageBytes)
	ioCtx, cancelIO := context.WithCancel(context.WithoutCancel(r.Context()))
	socket := &watchSocket{
		server:        s,
		conn:          conn,
		ioCtx:         ioCtx,
		turn:          make(chan struct{}, 1),
		subscriptions: map[string]*subscription{},
	}

	ctx, cancel := context.WithCancel(r.Context())
	stopHeartbeats := sendHeartbeats(ctx, func() error { return socket.send(api.Notice{}) })
	socket.goroutines.Go(func() {
		<-ctx.Done()
		defer cancelIO()
		// If the request itself was ended, as by the revocation of its key, tell the client why.
		if r.Context().Err() != nil {
			giveUp := time.AfterFunc(relay.LastReplyTime, cancelIO)
			defer giveUp.Stop()
			socket.sendError(r.Context(), "", nil)
		}
	})
	socket.listen(ctx)
	cancel()
	stopHeartbeats()
	socket.goroutines.Wait()
	_ = conn.CloseNow()
	return nil
}

func (c *watchSocket) send(notice api.Notice) error { return wsjson.Write(c.ioCtx, c.conn, notice) }

// sendError reports the end of a subscription, or of the whole socket if id is empty.
// If ctx has ended, its cause is sent in place of err.
func (c *watchSocket) sendError(ctx context.Context, id string, err error) {
	_ = c.send(api.Notice{Subscription: id, Error: &c.server.failureOf(ctx, "watch", err).wireError})
}

// listen carries out the client's requests until it leaves or sends a malformed one.
func (c *watchSocket) listen(ctx context.Context) {
	for {
		_, message, err := c.conn.Read(c.ioCtx)
		if err != nil {
			return
		}
		req, err := parseWatchRequest(message)
		if err != nil {
			c.sendError(ctx, "", err)
			return
		}
		if req.Subscribe != nil {
			c.subscribe(ctx, *req.Subscribe)
			continue
		}
		if existed := c.unsubscribe(req.Unsubscribe); existed {
			_ = c.send(api.Notice{Subscription: req.Unsubscribe, End: true})
		}
	}
}

// parseWatchRequest returns a request in which exactly one field is set.
func parseWatchRequest(message []byte) (api.WatchRequest, error) {
	var req api.WatchRequest
	err := decodeStrictly(message, &req)
	subscribes := req.Subscribe != nil && req.Subscribe.Branch != "" && req.Unsubscribe == ""
	unsubscribes := req.Subscribe == nil && req.Unsubscribe != ""
	if err == nil && (subscribes || unsubscribes) {
		return req, nil
	}
	return req, api.Errorf(api.CodeInvalidRequest, "%.200q is not a request", message).
		WithHint(`Send {"subscribe": {"branch": ID}} or {"unsubscribe": ID}.`)
}

// unsubscribe ends a subscription and waits for its goroutine. It reports whether there was one.
func (c *watchSocket) unsubscribe(id string) bool {
	c.mu.Lock()
	sub := c.subscriptions[id]
	c.mu.Unlock()
	if sub == nil {
		return false
	}
	sub.cancel()
	<-sub.done
	return true
}

// subscribe starts a subscription, in place of any that has the same id.
func (c *watchSocket) subscribe(ctx context.Context, req api.Subscription) {
	req.ID = cmp.Or(req.ID, req.Branch)
	c.unsubscribe(req.ID)
	watch, err := org(ctx).Streams.Watch(ctx, req)
	if err != nil {
		c.sendError(ctx, req.ID, err)
		return
	}
	ctx, cancel := context.WithCancel(ctx)
	sub := &subscription{cancel: cancel, done: make(chan struct{})}
	c.mu.Lock()
	c.subscriptions[req.ID] = sub
	c.mu.Unlock()

	c.goroutines.Go(func() {
		defer close(sub.done)
		defer cancel()
		defer watch.Close()
		c.follow(ctx, req.ID, watch)
		c.mu.Lock()
		delete(c.subscriptions, req.ID)
		c.mu.Unlock()
	})
}

// follow sends a subscription's notices until it is over or ctx ends.
func (c *watchSocket) follow(ctx context.Context, id string, watch runner.Watch) {
	for ctx.Err() == nil {
		select {
		case c.turn <- struct{}{}:
		case <-ctx.Done():
			return
		}
		sent, over := c.sendNextBatch(ctx, id, watch)
		<-c.turn
		if over {
			return
		}
		if sent == 0 {
			watch.Wait(ctx)
		}
	}
}

// sendNextBatch sends the notices that are ready. It returns their number, and whether the
// subscription is over. The caller must hold the turn.
func (c *watchSocket) sendNextBatch(ctx context.Context, id string, watch runner.Watch) (sent int, over bool) {
	notices, err := watch.Next(ctx)
	if err != nil {
		if ctx.Err() == nil {
			c.sendError(ctx, id, err)
		}
		return 0, true
	}
	for _, notice := range notices {
		notice.Subscription = id
		notice.Branch = watch.Branch()
		if err := c.send(notice); err != nil {
			return sent, true
		}
		sent++
		if notice.End {
			return sent, true
		}
	}
	return sent, false
}
