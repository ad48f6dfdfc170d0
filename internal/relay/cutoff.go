package relay

import (
	"context"
	"net/http"
	"time"
)

// LastReplyTime is how long a handler has to send its error once its call has been ended.
const LastReplyTime = time.Second

// CutOffAfter sets a deadline on a request's connection when ctx ends. Otherwise the handler could wait
// forever on a client that neither reads nor writes. If only is not nil, the deadline is set only if it
// returns true for the context's cause.
//
// The handler must call stop before it returns, so that no deadline is set during the connection's
// next request.
func CutOffAfter(ctx context.Context, w http.ResponseWriter, only func(cause error) bool) (stop func()) {
	finished := make(chan struct{})
	stopWatching := context.AfterFunc(ctx, func() {
		defer close(finished)
		if only != nil && !only(context.Cause(ctx)) {
			return
		}
		conn := http.NewResponseController(w)
		deadline := time.Now().Add(LastReplyTime)
		// These fail only if the connection is already closed.
		_ = conn.SetReadDeadline(deadline)
		_ = conn.SetWriteDeadline(deadline)
	})
	return func() {
		if !stopWatching() {
			<-finished
		}
	}
}
