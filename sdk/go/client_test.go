package ramet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// script is a server that answers each request with the next of its handlers,
// and the last one from then on.
type script struct {
	handlers []http.HandlerFunc

	mu       sync.Mutex
	requests []seenRequest
}

type seenRequest struct {
	line, body string
	header     http.Header
}

func (s *script) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	s.mu.Lock()
	handler := s.handlers[min(len(s.requests), len(s.handlers)-1)]
	s.requests = append(s.requests, seenRequest{r.Method + " " + r.RequestURI, string(body), r.Header})
	s.mu.Unlock()
	handler(w, r)
}

// want checks the request lines so far, and returns the requests.
func (s *script) want(t *testing.T, lines ...string) []seenRequest {
	t.Helper()
	s.mu.Lock()
	defer s.mu.Unlock()
	var got []string
	for _, r := range s.requests {
		got = append(got, r.line)
	}
	if !slices.Equal(got, lines) {
		t.Fatalf("the requests were\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(lines, "\n"))
	}
	return s.requests
}

func serve(t *testing.T, handlers ...http.HandlerFunc) (*Client, *script) {
	s := &script{handlers: handlers}
	server := httptest.NewServer(s)
	t.Cleanup(server.Close)
	c, err := NewWithConfig(Config{URL: server.URL + "/", APIKey: "secret"})
	wantCode(t, err, "")
	t.Cleanup(c.Close)
	return c, s
}

// drop ends the connection, as a daemon that dies does.
func drop(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) }

// reply sends each value as a line of JSON, or as it is if it is a string. A
// handler among them is called in its turn.
func reply(status int, values ...any) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(status)
		for _, value := range values {
			switch value := value.(type) {
			case string:
				_, _ = io.WriteString(w, value)
			case func(http.ResponseWriter, *http.Request):
				w.(http.Flusher).Flush()
				value(w, r)
			default:
				_ = json.NewEncoder(w).Encode(value)
			}
		}
	}
}

func ok(values ...any) http.HandlerFunc { return reply(http.StatusOK, values...) }

// wantCode checks an error's code. The code "" asks for no error.
func wantCode(t *testing.T, err error, code api.Code) {
	t.Helper()
	if api.CodeOf(err) != code || (code == "" && err != nil) {
		t.Fatalf("got error %v with code %q, want code %q", err, api.CodeOf(err), code)
	}
}

// errorOf returns the error of a call that has two results.
func errorOf[T any](_ T, err error) error { return err }

var testExec = api.Exec{ID: "e", Branch: "b"}

func TestACallTakesAnObjectOrItsID(t *testing.T) {
	c, s := serve(t, ok("{}"))
	refs := []Ref{
		"x",
		api.Branch{ID: "x"},
		&api.Commit{ID: "x"},
		api.Host{ID: "x"},
		api.Tag{Name: "x", Commit: "y"},
		Result{Exec: api.Exec{ID: "y", CommitID: "x"}},
	}
	for _, ref := range refs {
		wantCode(t, errorOf(c.Resolve(t.Context(), ref)), "")
	}
	for _, ref := range []Ref{nil, (*api.Branch)(nil), 1.5, api.Shape{}} {
		wantCode(t, errorOf(c.Resolve(t.Context(), ref)), api.CodeInvalidRequest)
	}
	for _, r := range s.want(t, slices.Repeat([]string{"GET /v1/refs/x"}, len(refs))...) {
		if got := r.header.Get("Authorization"); got != "Bearer secret" {
			t.Errorf("%s has Authorization %q", r.line, got)
		}
	}
}

func TestAnyTextIsOnePathSegment(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v1/branches/{name}", func(w http.ResponseWriter, r *http.Request) {
		ok(api.Branch{Name: r.PathValue("name")})(w, r)
	})
	c, _ := serve(t, mux.ServeHTTP)
	for _, name := range []string{".", "..", "../tags", "a//b", "v1.2", "a?b=c#d", "100%", "%2F", "a b+c", "a~1^", "größe", "a\nb"} {
		if got, err := c.GetBranch(t.Context(), name); err != nil || got.Name != name {
			t.Errorf("%q arrives as %q, %v", name, got.Name, err)
		}
	}
}

func TestAPictureThatIsCutIsReadAgain(t *testing.T) {
	c, s := serve(t, ok("\x89P", drop), ok("\x89PNG"))
	if png, err := c.Screenshot(t.Context(), api.Commit{ID: "x"}); err != nil || string(png) != "\x89PNG" {
		t.Errorf("got %q, %v", png, err)
	}
	s.want(t, "GET /v1/refs/x/screenshot", "GET /v1/refs/x/screenshot")
}

func TestBadInputIsRefusedBeforeItIsSent(t *testing.T) {
	c, s := serve(t, drop)
	ctx := t.Context()
	bad := map[string]string{"k": "\xff"}
	for _, err := range []error{
		// Sent as it is, this call would list every branch.
		errorOf(c.GetBranch(ctx, "")),
		errorOf(c.Suspend(ctx, "")),
		errorOf(c.Exec(ctx, "b", api.ExecRequest{Argv: []string{"\xff"}})),
		errorOf(c.Exec(ctx, "b", api.ExecRequest{Env: bad})),
		errorOf(c.Exec(WithKey(ctx, "a\nb"), "b", api.ExecRequest{})),
		errorOf(c.Exec(WithKey(ctx, "padded "), "b", api.ExecRequest{})),
		errorOf(c.Spawn(ctx, api.SpawnRequest{BranchOptions: api.BranchOptions{Labels: bad}})),
		errorOf(c.Act(ctx, "b", api.DesktopRequest{DesktopAction: api.DesktopAction{Action: api.DesktopType, Text: "\xff"}})),
		errorOf(NewWithConfig(Config{URL: "no-scheme:80"})),
	} {
		wantCode(t, err, api.CodeInvalidRequest)
	}
	s.want(t)
}

func TestLostRepliesAreRetriedWithTheSameKey(t *testing.T) {
	const line = "POST /v1/branches/b/execs"
	c, s := serve(t,
		drop,
		ok(`{"id":`, drop),
		reply(http.StatusBadGateway, "<html>"),
		reply(http.StatusConflict, `{"co`, drop),
		ok(testExec),
	)
	for _, key := range []string{"", "", "mine"} {
		if got, err := c.Exec(WithKey(t.Context(), key), "b", api.ExecRequest{Command: "make"}); err != nil || got.ID != "e" {
			t.Fatalf("Start = %+v, %v", got, err)
		}
	}
	var keys []string
	for _, r := range s.want(t, slices.Repeat([]string{line}, 7)...) {
		keys = append(keys, r.header.Get("Idempotency-Key"))
		if r.body != `{"command":"make"}` {
			t.Errorf("the body is %q", r.body)
		}
	}
	if len(slices.Compact(slices.Clone(keys))) != 3 || keys[0] == "" || keys[0] != keys[4] || keys[6] != "mine" {
		t.Errorf("the keys are %q", keys)
	}
}

func TestAnUploadIsRepeatedOnlyIfItCanBeReadAgain(t *testing.T) {
	const line = "PUT /v1/branches/b/files/content?path=f"
	c, s := serve(t, drop, drop, ok("{}"))
	wantCode(t, errorOf(c.WriteFile(t.Context(), "b", "f", io.MultiReader(strings.NewReader("once")), KeepMode)), api.CodeUnavailable)
	wantCode(t, errorOf(c.WriteFile(t.Context(), "b", "f", strings.NewReader("twice"), KeepMode)), "")
	if got := s.want(t, line, line, line)[2].body; got != "twice" {
		t.Errorf("the repeat carries %q", got)
	}
}

func TestASlowCallIsRepeatedWhileTheDaemonAnswers(t *testing.T) {
	c, s := serve(t, hang, ok("ok"), ok(api.Branch{ID: "b"}))
	c.silence = time.Second
	wantCode(t, errorOf(c.Spawn(t.Context(), api.SpawnRequest{})), "")
	s.want(t, "POST /v1/branches", "GET /healthz", "POST /v1/branches")

	c, _ = serve(t, hang)
	c.silence = 20 * time.Millisecond
	wantCode(t, errorOf(c.Spawn(t.Context(), api.SpawnRequest{})), api.CodeUnavailable)
	wantCode(t, errorOf(c.ReadFile(t.Context(), "b", "f")), api.CodeUnavailable)
}

func TestARateLimitIsWaitedOut(t *testing.T) {
	limited := reply(http.StatusTooManyRequests, api.Error{Code: api.CodeRateLimited})
	c, _ := serve(t, limited, ok("{}"), limited)
	wantCode(t, errorOf(c.GC(t.Context())), "")
	c.patience = 0
	wantCode(t, errorOf(c.GC(t.Context())), api.CodeRateLimited)
}

func TestRefusalsAreReturnedAsTheyAre(t *testing.T) {
	want := api.Error{Code: api.CodeDiskFull, Message: "full", Hint: "Free some."}
	c, s := serve(t, reply(http.StatusInsufficientStorage, want))
	if got, _ := errors.AsType[*api.Error](errorOf(c.Status(t.Context()))); got == nil || *got != want {
		t.Errorf("got %+v", got)
	}
	s.want(t, "GET /v1/status")
}

func TestAnotherKindOfServerIsReportedAtOnce(t *testing.T) {
	for _, status := range []int{http.StatusOK, http.StatusNotFound} {
		c, s := serve(t, reply(status, "<html>"), ok("{}"))
		wantCode(t, errorOf(c.Status(t.Context())), api.CodeUnavailable)
		s.want(t, "GET /v1/status")
	}
}

// After a 301 or a 302, net/http would send a GET, whose success is not the call's.
func TestARedirectNeverChangesTheMethod(t *testing.T) {
	redirect := func(status int) http.HandlerFunc { return http.RedirectHandler("/moved", status).ServeHTTP }
	c, s := serve(t, redirect(http.StatusMovedPermanently), redirect(http.StatusPermanentRedirect), ok("{}"))
	wantCode(t, errorOf(c.Release(t.Context(), "b")), api.CodeUnavailable)
	wantCode(t, errorOf(c.Release(t.Context(), "b")), "")
	s.want(t, "DELETE /v1/branches/b", "DELETE /v1/branches/b", "DELETE /moved")
}

func TestCancellingEndsTheRetries(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	c, _ := serve(t, drop, func(w http.ResponseWriter, r *http.Request) {
		cancel()
		drop(w, r)
	})
	if _, err := c.Status(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestStdinSendsEachChunkWithItsOffset(t *testing.T) {
	const path = " /v1/branches/b/execs/e/stdin"
	done := reply(http.StatusNoContent)
	c, s := serve(t, done, drop, done, done, reply(http.StatusConflict, api.Error{Code: api.CodeExecEnded}))
	in := c.Execution(testExec).Input(t.Context())
	if n, err := io.WriteString(in, strings.Repeat("a", api.MaxStdinChunk)+"bc"); n != api.MaxStdinChunk+2 || err != nil {
		t.Fatalf("Write = %d, %v", n, err)
	}
	wantCode(t, in.Close(), "")
	wantCode(t, errorOf(io.WriteString(in, "d")), api.CodeExecEnded)
	post := func(offset int) string { return fmt.Sprint("POST", path, "?offset=", offset) }
	requests := s.want(t, post(0), post(api.MaxStdinChunk), post(api.MaxStdinChunk), "DELETE"+path, post(api.MaxStdinChunk+2))
	if requests[2].body != "bc" {
		t.Errorf("the retry carries %q", requests[2].body)
	}
}
