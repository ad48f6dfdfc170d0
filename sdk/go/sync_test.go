package ramet

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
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

func TestASyncSendsTheRulesOfTheRepositoryAroundItsFolder(t *testing.T) {
	t.Chdir(t.TempDir())
	noError(t, os.MkdirAll("repo/.git/info", 0o700))
	noError(t, os.MkdirAll("repo/a/b/c", 0o700))
	for _, path := range []string{".gitignore", "repo/.git/info/exclude", "repo/.gitignore", "repo/a/b/.gitignore", "repo/a/b/c/.gitignore"} {
		noError(t, os.WriteFile(path, []byte(path), 0o600))
	}
	requests := make(chan api.SyncRequest, 1)
	c, _ := serve(t, answerSync(requests, synced))
	for local, want := range map[string]string{
		"repo/a/b/c": "[{a/b/c repo/.git/info/exclude} {a/b/c repo/.gitignore} {c repo/a/b/.gitignore}]",
		"repo":       "[{ repo/.git/info/exclude}]",
		"outside":    "[]",
	} {
		_, err := c.SyncFrom(t.Context(), "b", "/app", local, SyncOptions{})
		noError(t, err)
		if got := fmt.Sprint((<-requests).OuterIgnores); got != want {
			t.Errorf("for %s it sent %s", local, got)
		}
	}
}
