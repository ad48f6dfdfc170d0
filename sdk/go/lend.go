package ramet

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/ramet-vm/ramet/internal/folder"
	"github.com/ramet-vm/ramet/internal/folder/folderwire"
)

// loan describes a call during which the client lends the daemon a folder.
// docs/reference/lending.md is the protocol.
type loan[Progress any] struct {
	// path is the call's route, with any query.
	path    string
	request any
	folder  string
	// writable lets the daemon change the folder.
	writable bool
	// endless says that the call has no result, so an error after a while does not show that it cannot work.
	endless bool
	// progress may be nil.
	progress func(Progress)
}

// lend makes a call that lends a folder, and returns its result. If the connection is lost, the call
// starts again from its beginning, so it must be safe to repeat.
func lend[Result, Progress any](ctx context.Context, c *Client, l loan[Progress]) (result Result, err error) {
	err = retry(ctx, c.patience, func() (progressed bool, err error) {
		conn, err := c.dialSocket(ctx, l.path)
		if err != nil {
			return false, err
		}
		defer func() { _ = conn.CloseNow() }()
		if err := wsjson.Write(ctx, conn, l.request); err != nil {
			return false, lost(err)
		}
		return l.serve(ctx, c, conn, &result)
	})
	return result, err
}

// serve answers the daemon's requests up to the call's end, and decodes its result. It reports
// whether the call lasted until a heartbeat, since one that always fails early must not be repeated for ever.
func (l loan[Progress]) serve(ctx context.Context, c *Client, conn *websocket.Conn, result any) (lasted bool, _ error) {
	lender := folder.Lender{Path: l.folder, Writable: l.writable}
	defer lender.Close()
	for {
		readCtx, cancel := context.WithTimeout(ctx, c.silence)
		req, report, err := folderwire.ReadRequest(readCtx, conn)
		cancel()
		switch {
		case err != nil:
			return lasted, lost(err)
		case req.Op != "":
			err := lender.Serve(req, func(answer folder.Answer) error { return folderwire.WriteAnswer(ctx, conn, answer) })
			if err != nil {
				return lasted, lost(err)
			}
		case report.Error != nil:
			return lasted && l.endless, c.refused(report.Error)
		case report.Result != nil:
			return lasted, json.Unmarshal(report.Result, result)
		case report.Progress == nil:
			lasted = true
		case l.progress != nil:
			var progress Progress
			if err := json.Unmarshal(report.Progress, &progress); err != nil {
				return lasted, fmt.Errorf("decode progress: %w", err)
			}
			l.progress(progress)
		}
	}
}

// dialSocket makes one attempt to open a WebSocket.
func (c *Client) dialSocket(ctx context.Context, path string) (*websocket.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, c.silence)
	defer cancel()
	options := &websocket.DialOptions{HTTPClient: c.http, HTTPHeader: c.header}
	conn, resp, err := websocket.Dial(ctx, c.base+path, options) //nolint:bodyclose // Dial closes it.
	if err != nil && resp != nil {
		return nil, c.failure(resp)
	}
	if err != nil {
		return nil, c.unreachable(err)
	}
	c.reached.Store(true)
	const noLimit = -1
	conn.SetReadLimit(noLimit)
	return conn, nil
}
