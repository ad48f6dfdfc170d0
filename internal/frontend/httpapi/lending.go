package httpapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"
	"github.com/danielgtaylor/huma/v2"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/lent"
	"github.com/ramet-vm/ramet/internal/folder"
	"github.com/ramet-vm/ramet/internal/folder/folderwire"
	"github.com/ramet-vm/ramet/internal/relay"
)

// This file adds the operations during which a client lends the daemon a folder.
// docs/reference/lending.md is their protocol.

// lendingCall is what the handler of such an operation gets from the socket.
type lendingCall[Request, Progress any] struct {
	Request Request
	Folder  *lent.Folder
	// Report sends a message of progress. It is safe for concurrent use, and in the folder's callbacks.
	Report func(Progress)
}

// lending adds an operation on a WebSocket, whose client lends a folder. Its method must be GET, but
// it needs a full key unless its policy says readOnlyKeysToo. The host is chosen before the request
// arrives, so a placement can use only the path and the query. The handler's context ends when the
// client leaves.
func lending[In, Request, Progress, Result any](
	sec section, op operation, handle func(context.Context, *In, lendingCall[Request, Progress]) (Result, error),
) {
	s := sec.server
	if op.policy.access == orgKeys {
		op.policy.access = fullKeysOnly
	}
	op.description += " This is a WebSocket, on which the client lends the daemon a folder."
	schemas := s.api.OpenAPI().Components.Schemas
	spec := describeSocket(
		"The connection is now a WebSocket. Its messages are the call's request, progress and result, "+
			"and the daemon's requests about the folder with their answers.",
		schemaOf[Request](schemas), schemaOf[Progress](schemas), schemaOf[Result](schemas),
		schemaOf[api.FolderRequest](schemas), schemaOf[api.FolderAnswer](schemas),
	)
	raw(sec, op, spec, func(w http.ResponseWriter, r *http.Request, in *In) error {
		conn, err := acceptSocket(w, r)
		if conn == nil {
			return err
		}
		s.serveLending(r.Context(), op.id, conn, func(ctx context.Context, c lendingCall[[]byte, any]) (any, error) {
			call := lendingCall[Request, Progress]{Folder: c.Folder, Report: func(p Progress) { c.Report(p) }}
			if err := decodeStrictly(c.Request, &call.Request); err != nil {
				return nil, fault.Invalid("the first message is not this call's request: %.200v", err).
					WithHint("GET /openapi.yaml describes every request.")
			}
			return handle(ctx, in, call)
		})
		return nil
	})
}

// describeSocket describes a WebSocket's messages, which huma cannot see in its handler's type.
func describeSocket(description string, messages ...*huma.Schema) huma.Operation {
	return huma.Operation{
		DefaultStatus: http.StatusSwitchingProtocols,
		Responses: map[string]*huma.Response{"101": {
			Description: description,
			Content:     map[string]*huma.MediaType{jsonType: {Schema: &huma.Schema{AnyOf: messages}}},
		}},
	}
}

// acceptSocket upgrades a request to a WebSocket. It returns nil and no error if it has itself sent
// the client an error.
func acceptSocket(w http.ResponseWriter, r *http.Request) (*websocket.Conn, error) {
	if !strings.EqualFold(r.Header.Get("Upgrade"), "websocket") {
		return nil, api.Errorf(api.CodeInvalidRequest, "this route is a WebSocket").WithHint("Connect with a WebSocket client.")
	}
	conn, _ := websocket.Accept(w, r, nil)
	return conn, nil
}

func decodeStrictly(message []byte, value any) error {
	decoder := json.NewDecoder(bytes.NewReader(message))
	decoder.DisallowUnknownFields()
	return decoder.Decode(value)
}

// farewellTime is how long a client has to take a call's last message, and to close the socket. It
// may first have to work through requests that were sent before.
const farewellTime = 30 * time.Second

// serveLending runs one call on a socket, and then closes the socket.
func (s *server) serveLending(
	ctx context.Context, operationID string, conn *websocket.Conn,
	handle func(context.Context, lendingCall[[]byte, any]) (any, error),
) {
	defer func() { _ = conn.CloseNow() }()
	ioCtx, cancelIO := context.WithCancel(context.WithoutCancel(ctx))
	defer cancelIO()
	// If the request itself is ended, as by the revocation of its key, the client is still told why.
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(relay.LastReplyTime, cancelIO) })
	defer stop()
	socket := lendingSocket{conn: conn, ioCtx: ioCtx}

	conn.SetReadLimit(maxBodyBytes)
	_, request, err := conn.Read(ioCtx)
	if err != nil {
		return
	}
	conn.SetReadLimit(folderwire.MaxMessageBytes)
	callCtx, borrowed := lent.Borrow(ctx, socket)
	stopHeartbeats := sendHeartbeats(callCtx, func() error { return socket.report(struct{}{}) })
	progress := startProgress(socket, borrowed)
	result, err := handle(callCtx, lendingCall[[]byte, any]{Request: request, Folder: borrowed, Report: progress.add})
	last := map[string]any{"result": result}
	if err != nil {
		last = map[string]any{"error": s.failureOf(callCtx, operationID, err).wireError}
	}

	giveUp := time.AfterFunc(farewellTime, cancelIO)
	defer giveUp.Stop()
	borrowed.Close()
	stopHeartbeats()
	progress.finish()
	// This fails only if the client has left.
	_ = socket.report(last)
	// To close first, with answers unread, could reset the connection and so lose the last message.
	borrowed.Wait()
}

// progressQueue sends a call's progress in order.
type progressQueue struct {
	folder   *lent.Folder
	messages chan any
	finished chan struct{}
	sender   sync.WaitGroup
}

func startProgress(socket lendingSocket, borrowed *lent.Folder) *progressQueue {
	const length = 1024
	q := &progressQueue{folder: borrowed, messages: make(chan any, length), finished: make(chan struct{})}
	// If a write fails, the socket is closed, which ends the call.
	send := func(progress any) { _ = socket.report(map[string]any{"progress": progress}) }
	q.sender.Go(func() {
		for {
			select {
			case progress := <-q.messages:
				send(progress)
			case <-q.finished:
				for range len(q.messages) {
					send(<-q.messages)
				}
				return
			}
		}
	})
	return q
}

// add waits while the queue is full. But a client reads nothing while it answers, and the caller may
// be the one who must take those answers. The message is then dropped instead.
func (q *progressQueue) add(progress any) {
	if len(q.messages) == cap(q.messages) && q.folder.AwaitsAnswers() {
		return
	}
	select {
	case q.messages <- progress:
	case <-q.finished:
	}
}

// finish sends what is queued. Later messages are dropped.
func (q *progressQueue) finish() {
	close(q.finished)
	q.sender.Wait()
}

// lendingSocket is a lent.Conn on a WebSocket.
type lendingSocket struct {
	conn *websocket.Conn
	// ioCtx is for reads and writes on conn, which closes if one is cancelled.
	ioCtx context.Context
}

func (c lendingSocket) report(message any) error { return wsjson.Write(c.ioCtx, c.conn, message) }

func (c lendingSocket) Send(req folder.Request, _ bool) error {
	if err := folderwire.WriteRequest(c.ioCtx, c.conn, req); err != nil {
		return lent.ErrGone
	}
	return nil
}

func (c lendingSocket) Receive() (folder.Answer, error) {
	answer, err := folderwire.ReadAnswer(c.ioCtx, c.conn)
	switch {
	case err == nil:
		return answer, nil
	case errors.Is(err, folderwire.ErrMalformed):
		return answer, lent.Violation("%.200v", err)
	default:
		return answer, lent.ErrGone
	}
}
