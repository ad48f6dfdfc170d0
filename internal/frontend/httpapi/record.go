package httpapi

import (
	"bufio"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/ramet-vm/ramet/internal/engine"
)

// servedRequest is what the metrics and the log are told of a request that is over.
type servedRequest struct {
	request *http.Request
	// caller has a nil Org if the request was not authenticated.
	caller    engine.Caller
	operation string
	status    int
	took      time.Duration
}

// count adds a request to the metrics.
func (s *server) count(done servedRequest) {
	switch {
	case done.caller.Org != nil:
		done.caller.Org.Metrics.CountRequest(done.operation, done.status, done.took)
	case done.status == http.StatusUnauthorized:
		s.unauthorized.Inc()
	}
}

// maxLoggedPath is how many bytes of a request's path the log keeps.
const maxLoggedPath = 300

// log writes a line for a request. It leaves out the query, which may hold a user's text.
func (s *server) log(done servedRequest) {
	r := done.request
	orgID := ""
	if done.caller.Org != nil {
		orgID = done.caller.Org.ID
	}
	s.Log.LogAttrs(r.Context(), slog.LevelInfo, "request",
		slog.String("org", orgID),
		slog.String("key", done.caller.Key.ID),
		slog.String("operation", done.operation),
		slog.String("path", r.URL.Path[:min(len(r.URL.Path), maxLoggedPath)]),
		slog.Int("status", done.status),
		slog.Float64("ms", float64(done.took.Microseconds())/1000),
		slog.String("from", r.RemoteAddr),
	)
}

// isRoutineForPage reports whether a request stays out of the log if it came from the web page.
// The constants of pageAccess give the reasons.
func isRoutineForPage(done servedRequest, rules policy) bool {
	succeeded := done.status < http.StatusBadRequest
	return succeeded && (done.request.Method == http.MethodGet || rules.page == pageAllowedUnlogged)
}

// recorder is a ResponseWriter that remembers the reply's status.
type recorder struct {
	http.ResponseWriter
	// status stays zero if the handler leaves it to net/http to send 200.
	status int
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap lets http.ResponseController reach the underlying writer.
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

// Hijack records an upgrade, whose handler writes the status line to the connection itself.
func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	r.status = http.StatusSwitchingProtocols
	return http.NewResponseController(r.ResponseWriter).Hijack()
}
