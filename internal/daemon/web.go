package daemon

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

// farewell is how long the last replies may take to go out.
const farewell = 2 * time.Second

// connKey is the context's key for a request's net.Conn.
type connKey struct{}

// webServer is an HTTP server whose handlers can be waited for.
type webServer struct {
	http.Server
	handling sync.RWMutex       // held shared by every handler
	hangUp   context.CancelFunc // closes the connection of each handler that still runs
}

// newWebServer returns a server whose calls end with ctx.
func newWebServer(ctx context.Context, handler http.Handler, log *slog.Logger) *webServer {
	hungUp, hangUp := context.WithCancel(context.Background())
	s := &webServer{hangUp: hangUp}
	s.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	s.BaseContext = func(net.Listener) context.Context { return ctx }
	s.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	s.ReadHeaderTimeout, s.IdleTimeout, s.MaxHeaderBytes = 30*time.Second, 5*time.Minute, 64<<10
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.handling.TryRLock() {
			panic(http.ErrAbortHandler)
		}
		defer s.handling.RUnlock()
		conn := r.Context().Value(connKey{}).(net.Conn)
		defer context.AfterFunc(hungUp, func() { _ = conn.Close() })()
		handler.ServeHTTP(w, r)
	})
	return s
}

// end returns once no handler runs or ever will. Their context must have ended.
func (s *webServer) end() {
	ctx, cancel := context.WithTimeout(context.Background(), farewell)
	defer cancel()
	if s.Shutdown(ctx) != nil {
		_ = s.Close() // on clients that do not read
	}
	// The server has forgotten the connections that became byte streams, whose clients may have stalled too.
	context.AfterFunc(ctx, s.hangUp)
	s.handling.Lock()
}

// lateServer is a webServer that may start at any time, and whose failure is only logged.
type lateServer struct {
	daemon *Daemon
	calls  context.Context

	mu       sync.Mutex
	web      *webServer
	listener net.Listener // nil until it starts
	serving  sync.WaitGroup
}

// start needs the lock, once others can reach s.
func (s *lateServer) start(what string, listener net.Listener, handler http.Handler) {
	s.web, s.listener = newWebServer(s.calls, handler, s.daemon.log), listener
	s.serving.Go(func() {
		if err := s.web.Serve(listener); s.calls.Err() == nil {
			s.daemon.log.Error("cannot serve "+what, "error", err)
		}
	})
}

// end returns once no handler runs. The calls must have ended.
func (s *lateServer) end() {
	s.mu.Lock()
	web := s.web
	s.mu.Unlock()
	if web != nil {
		web.end()
	}
	s.serving.Wait()
}
