package mcp

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"testing"

	protocol "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/enginetest"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// endless is a server in front of a daemon whose commands never end.
type endless struct {
	model  *protocol.ClientSession
	client *ramet.Client
	// stop ends the server as a signal does, and waits for that.
	stop func()
	// waiting gets a value for each request that the daemon holds open, and left one when its client goes.
	waiting, left chan string
	// startReply holds back the daemon's reply to a spawn or the start of a command until it is closed.
	startReply chan struct{}
	signals    chan string
	released   chan string
}

func newEndless(t *testing.T) *endless {
	e := &endless{
		waiting: make(chan string, 4), left: make(chan string, 4), startReply: make(chan struct{}),
		signals: make(chan string, 4), released: make(chan string, 4),
	}
	daemon := httptest.NewServer(e)
	t.Cleanup(daemon.Close)
	client, err := ramet.NewWithConfig(ramet.Config{URL: daemon.URL, APIKey: "key"})
	enginetest.Must(t, err)

	e.client = client

	near, far := protocol.NewInMemoryTransports()
	life, end := context.WithCancel(t.Context())
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = serve(life, client, Config{Branches: []string{"br-1"}}, far) // A failure shows in the calls.
	}()
	e.stop = func() {
		end()
		<-ended
	}
	t.Cleanup(e.stop)
	e.model, err = protocol.NewClient(&protocol.Implementation{Name: "model"}, nil).Connect(t.Context(), near, nil)
	enginetest.Must(t, err)
	return e
}

func (e *endless) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	switch last := path.Base(r.URL.Path); last {
	case "branches":
		e.waiting <- last
		<-e.startReply
		fallthrough
	case "br-1":
		if r.Method == http.MethodDelete {
			e.released <- last
		}
		_ = json.NewEncoder(w).Encode(api.Branch{ID: "br-1"})
	case "execs":
		e.waiting <- last
		<-e.startReply
		fallthrough
	case "ex-1":
		_ = json.NewEncoder(w).Encode(api.Exec{ID: "ex-1", Branch: "br-1", State: api.ExecRunning})
	case "signal":
		var req api.SignalRequest
		_ = json.Unmarshal(body, &req)
		e.signals <- req.Signal
	default:
		e.waiting <- last
		<-r.Context().Done()
		e.left <- last
	}
}

// begin calls a tool, and returns once the daemon holds a request of it. cancel waits for the call's end.
func (e *endless) begin(t *testing.T, tool, arguments string) (cancel func()) {
	ctx, cancelCall := context.WithCancel(t.Context())
	returned := make(chan struct{})
	go func() {
		defer close(returned)
		_, _ = e.model.CallTool(ctx, &protocol.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	}()
	<-e.waiting
	return func() {
		cancelCall()
		<-returned
	}
}

func TestCancellingARunKillsItsCommand(t *testing.T) {
	e := newEndless(t)
	close(e.startReply)
	cancel := e.begin(t, "run", `{"command": "sleep 1d"}`)
	enginetest.Equal(t, "what the call waits for", <-e.waiting, "stream")
	cancel()
	<-e.left
	e.stop()
	enginetest.Equal(t, "signals", len(e.signals), 1)
}

func TestARunThatIsCancelledAsItStartsIsKilledToo(t *testing.T) {
	e := newEndless(t)
	e.begin(t, "run", `{"command": "sleep 1d"}`)()
	close(e.startReply)
	enginetest.Equal(t, "the signal", <-e.signals, "KILL")
}

func TestOtherCancelledCallsOnlyLeave(t *testing.T) {
	for tool, arguments := range map[string]string{
		"read_output": `{"id": "ex-1"}`,
		"dry_run":     `{"command": "sleep 1d"}`, // The daemon ends the forks of a caller that has left.
		"race":        `{"commands": ["sleep 1d"]}`,
		"bisect":      `{"check": "sleep 1d"}`,
	} {
		e := newEndless(t)
		e.begin(t, tool, arguments)()
		<-e.left
		e.stop()
		enginetest.Equal(t, "signals after "+tool, len(e.signals), 0)
	}
}

func TestTheServersEndWaitsForNoCommandAndKillsNone(t *testing.T) {
	e := newEndless(t)
	close(e.startReply)
	defer e.begin(t, "dry_run", `{"command": "sleep 1d"}`)()
	defer e.begin(t, "run", `{"command": "sleep 1d", "wait_seconds": 65535}`)()
	<-e.waiting
	e.stop()
	enginetest.Equal(t, "signals", len(e.signals), 0)
}

func TestASpawnOutlastsAClientThatGivesUp(t *testing.T) {
	e := newEndless(t)
	s := &session{client: e.client, reach: &reach{}, life: t.Context()}
	call, giveUp := context.WithCancel(t.Context())
	go func() {
		<-e.waiting
		giveUp()
	}()
	_, err := s.chooseBranch(call, BranchChoice{})
	close(e.startReply)
	enginetest.Equal(t, "the call was cancelled", errors.Is(err, context.Canceled), true)
	s.spawns.Wait()
	enginetest.Equal(t, "releases of the machine that nobody was told of", len(e.released), 1)
}
