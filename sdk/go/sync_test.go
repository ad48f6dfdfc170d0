package ramet

import (
	"encoding/json"
	"net/http"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/coder/websocket/wsjson"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/folder/folderwire"
)

// answerSync puts a sync's request in a channel, and sends some reports.
func answerSync(requests chan<- api.SyncRequest, reports ...folderwire.Report) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		conn, err := websocket.Accept(w, r, nil)
		if err != nil {
			return
		}
		defer func() { _ = conn.CloseNow() }()
		var req api.SyncRequest
		// The client's result shows any failure here.
		_ = wsjson.Read(r.Context(), conn, &req)
		requests <- req
		for _, report := range reports {
			_ = wsjson.Write(r.Context(), conn, report)
		}
		_, _, _ = conn.Read(r.Context())
	}
}

var synced = folderwire.Report{Result: json.RawMessage("{}")}

func TestAWatchOutlastsEveryMoveOfItsBranch(t *testing.T) {
	requests := make(chan api.SyncRequest, 3)
	heartbeat := folderwire.Report{}
	moved := answerSync(requests, heartbeat, folderwire.Report{Error: &api.Error{Code: api.CodeUnavailable}})
	c, _ := serve(t, moved, moved, answerSync(requests, synced))
	c.patience = refusalWait - time.Millisecond
	wantCode(t, errorOf(c.SyncTo(t.Context(), "b", t.TempDir(), "/app", SyncOptions{Watch: true})), "")
}
