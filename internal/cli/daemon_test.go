package cli

import (
	"bytes"
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/ramet-vm/ramet/api"
)

// replies maps "METHOD /path" to a handler, an *api.Error or a value to send as JSON.
type replies map[string]any

// fakeDaemon is a server that RAMET_URL names. It fails the test at a request
// that it has no reply for.
type fakeDaemon struct {
	t     *testing.T
	mu    sync.Mutex
	calls []string
}

func newFakeDaemon(t *testing.T, routes replies) *fakeDaemon {
	d := &fakeDaemon{t: t}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		d.mu.Lock()
		d.calls = append(d.calls, strings.TrimSpace(r.Method+" "+r.URL.RequestURI()+" "+string(body[:min(len(body), 500)])))
		d.mu.Unlock()
		reply, ok := routes[r.Method+" "+r.URL.Path]
		if !ok {
			t.Errorf("unexpected request: %s %s", r.Method, r.URL)
			reply = api.Errorf(api.CodeInternal, "unexpected request")
		}
		switch reply := reply.(type) {
		case func(http.ResponseWriter, *http.Request):
			reply(w, r)
		case *api.Error:
			w.WriteHeader(http.StatusConflict)
			sendJSON(w, reply)
		default:
			sendJSON(w, reply)
		}
	}))
	t.Cleanup(server.Close)
	t.Setenv("RAMET_URL", server.URL)
	t.Setenv("CLICOLOR_FORCE", "")
	return d
}

// sendJSON sends each value at once. The client may have gone.
func sendJSON(w http.ResponseWriter, values ...any) {
	for _, value := range values {
		_ = json.NewEncoder(w).Encode(value)
		_ = http.NewResponseController(w).Flush()
	}
}

// wantCall checks that the daemon got "METHOD /path?query body".
func (d *fakeDaemon) wantCall(want string) {
	d.t.Helper()
	d.mu.Lock()
	defer d.mu.Unlock()
	if all := strings.Join(d.calls, "\n"); !strings.Contains("\n"+all+"\n", "\n"+want+"\n") {
		d.t.Errorf("the daemon got:\n%s\nbut not:\n%s", all, want)
	}
}

// transcript is what a user sees of one run.
type transcript struct {
	code           int
	stdout, stderr string
}

func (d *fakeDaemon) run(args ...string) transcript {
	return d.runWith(strings.NewReader(""), nil, args...)
}

// runWith is run with an input and, unless it is nil, another standard output.
func (d *fakeDaemon) runWith(stdin io.Reader, out io.Writer, args ...string) transcript {
	var stdout, stderr strings.Builder
	if out == nil {
		out = &stdout
	}
	// Cobra takes nil for os.Args.
	code := newApp(stdin, out, &stderr).run(d.t.Context(), append([]string{}, args...))
	return transcript{code, stdout.String(), stderr.String()}
}

func (got transcript) want(t *testing.T, want transcript) {
	t.Helper()
	if got != want {
		t.Errorf("got  %#v\nwant %#v", got, want)
	}
}

// wantFailure checks the exit code, and that standard error holds each text.
func (got transcript) wantFailure(t *testing.T, code int, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if got.code != code || !strings.Contains(got.stderr, text) {
			t.Errorf("got %#v, want code %d and %q", got, code, text)
		}
	}
}

func decodeJSON[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v in %q", err, text)
	}
	return value
}
