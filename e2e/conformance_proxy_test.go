package e2e

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"log"
	"math"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/ramet-vm/ramet/api"
)

// operation is one of the OpenAPI file's.
type operation struct {
	ID           string `yaml:"operationId"`
	method, path string
	Parameters   []struct {
		Name, In string
	}
}

func operations(t testing.TB) (all []operation) {
	var spec struct {
		Paths map[string]map[string]operation
	}
	text, err := os.ReadFile("../api/openapi.yaml")
	check(t, err)
	check(t, yaml.Unmarshal(text, &spec))
	for path, methods := range spec.Paths {
		for method, op := range methods {
			op.method = strings.ToUpper(method)
			op.path = path
			all = append(all, op)
		}
	}
	return all
}

// faultyProxy leads from a TCP port to a daemon's socket, and loses what it can.
type faultyProxy struct {
	*httptest.Server
	t      *testing.T
	silent atomic.Bool

	mu     sync.Mutex
	seen   map[string]int // requests by their key, or a GET's by its URL
	unused map[string]bool
}

func newFaultyProxy(h *host) *faultyProxy {
	p := &faultyProxy{t: h.T, seen: map[string]int{}, unused: map[string]bool{}}
	forward := h.toSocket()
	forward.ModifyResponse = p.damage
	forward.ErrorLog = log.New(io.Discard, "", 0)
	forward.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	routes := http.NewServeMux()
	for _, op := range operations(h) {
		p.unused[op.method+" "+op.path] = true
		routes.Handle(op.method+" "+op.path, forward)
	}
	p.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if p.silent.Load() {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			return
		}
		_, route := routes.Handler(r)
		p.mu.Lock()
		delete(p.unused, route)
		p.mu.Unlock()
		forward.ServeHTTP(w, r)
	}))
	h.Cleanup(func() {
		p.CloseClientConnections()
		p.Close()
	})
	return p
}

// damage drops a reply by returning an error, or has it cut.
func (p *faultyProxy) damage(resp *http.Response) error {
	r := resp.Request
	id := r.Header.Get("Idempotency-Key")
	switch {
	case r.Header.Get("Upgrade") == api.StreamProtocol || r.URL.Path == "/v1/stop" || r.URL.Path == "/healthz":
		return nil
	case resp.StatusCode == http.StatusSwitchingProtocols:
		conn := resp.Body.(io.ReadWriteCloser)
		resp.Body = struct {
			io.Reader
			io.WriteCloser
		}{&cutter{Reader: conn, left: p.socketLife(r)}, conn}
		return nil
	case resp.Header.Get("Content-Type") == "application/x-ndjson":
		resp.Body = struct {
			io.Reader
			io.Closer
		}{&lineCutter{lines: bufio.NewReader(resp.Body), left: 3}, resp.Body}
		return nil
	case r.Method == http.MethodGet:
		id = r.URL.String()
	case id == "":
		p.t.Errorf("%s %s has no idempotency key", r.Method, r.URL)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen[id]++
	if p.seen[id] == 1 || r.Method == http.MethodGet && p.seen[id]%2 == 1 {
		return io.ErrUnexpectedEOF
	}
	if r.Method != http.MethodGet && p.seen[id] == 3 && resp.StatusCode == http.StatusServiceUnavailable {
		body, err := io.ReadAll(resp.Body)
		err = errors.Join(err, resp.Body.Close())
		resp.Body = io.NopCloser(bytes.NewReader(body))
		if bytes.Contains(body, []byte(api.CodeNoHost)) {
			p.t.Errorf("%s %s was sent again after %s", r.Method, r.URL, api.CodeNoHost)
		}
		return err
	}
	return nil
}

// socketLife returns how many of the daemon's bytes a WebSocket carries before it is cut.
func (p *faultyProxy) socketLife(r *http.Request) int {
	if r.URL.Path == "/v1/watch" {
		return 900
	}
	// A call that lends a folder cannot resume. It is cut once, in its first message, and then left alone.
	p.mu.Lock()
	defer p.mu.Unlock()
	p.seen[r.URL.String()]++
	if p.seen[r.URL.String()]%2 == 1 {
		return 3
	}
	return math.MaxInt
}

// cutter fails after some bytes.
type cutter struct {
	io.Reader
	left int
}

func (c *cutter) Read(p []byte) (int, error) {
	if c.left == 0 {
		return 0, io.ErrUnexpectedEOF
	}
	n, err := c.Reader.Read(p[:min(len(p), c.left)])
	c.left -= n
	return n, err
}

// lineCutter fails in the middle of the line that follows some frames.
type lineCutter struct {
	lines   *bufio.Reader
	left    int
	pending string
	err     error
}

func (c *lineCutter) Read(p []byte) (int, error) {
	if c.pending == "" && c.err == nil {
		c.pending, c.err = c.lines.ReadString('\n')
		if c.left == 0 {
			c.pending = c.pending[:len(c.pending)/2]
			c.err = io.ErrUnexpectedEOF
		} else if strings.HasPrefix(c.pending, `{"frame"`) {
			c.left--
		}
	}
	if c.pending == "" {
		return 0, c.err
	}
	n := copy(p, c.pending)
	c.pending = c.pending[n:]
	return n, nil
}

func (p *faultyProxy) wantEveryRoute() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for route := range p.unused {
		p.t.Errorf("no scenario called %s", route)
	}
}
