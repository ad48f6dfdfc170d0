package daemon

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"sync"
	"time"
)

const (
	// shutdownGrace is how long the last replies may take to go out when a server stops.
	shutdownGrace     = 2 * time.Second
	readHeaderTimeout = 30 * time.Second
	idleTimeout       = 5 * time.Minute
	maxHeaderBytes    = 64 << 10
)

// connKey is the context's key for a request's net.Conn.
type connKey struct{}

// httpServer is an HTTP server that can wait for all of its handlers. http.Server alone cannot wait
// for a handler that has hijacked its connection.
type httpServer struct {
	http.Server
	// Every running handler holds handling for reading. stop takes it for writing, and keeps it.
	handling sync.RWMutex
	// hangUp closes the connection of each handler that still runs.
	hangUp context.CancelFunc
}

// newHTTPServer returns a server whose requests end when ctx does.
func newHTTPServer(ctx context.Context, handler http.Handler, log *slog.Logger) *httpServer {
	hungUp, hangUp := context.WithCancel(context.Background())
	s := &httpServer{hangUp: hangUp}
	s.ConnContext = func(ctx context.Context, conn net.Conn) context.Context {
		return context.WithValue(ctx, connKey{}, conn)
	}
	s.BaseContext = func(net.Listener) context.Context { return ctx }
	s.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	s.ReadHeaderTimeout = readHeaderTimeout
	s.IdleTimeout = idleTimeout
	s.MaxHeaderBytes = maxHeaderBytes
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.handling.TryRLock() {
			// The server is stopping. net/http answers this panic by dropping the connection quietly.
			panic(http.ErrAbortHandler)
		}
		defer s.handling.RUnlock()
		conn := r.Context().Value(connKey{}).(net.Conn)
		stopWatching := context.AfterFunc(hungUp, func() { _ = conn.Close() })
		defer stopWatching()
		handler.ServeHTTP(w, r)
	})
	return s
}

// stop returns once no handler runs or ever will. The requests' context must have ended.
func (s *httpServer) stop() {
	grace, cancel := context.WithTimeout(context.Background(), shutdownGrace)
	defer cancel()
	if s.Shutdown(grace) != nil {
		// Some client does not read its reply.
		_ = s.Close()
	}
	// Shutdown and Close ignore hijacked connections, whose clients may have stalled too.
	context.AfterFunc(grace, s.hangUp)
	s.handling.Lock()
}

// onDemandServer is an httpServer that may be started at any time, or never. If it fails, the failure
// is logged and the daemon goes on.
type onDemandServer struct {
	daemon   *Daemon
	requests context.Context

	// mu guards server and listener, which are nil until start.
	mu       sync.Mutex
	server   *httpServer
	listener net.Listener
	serving  sync.WaitGroup
}

// start serves in the background. name identifies the server in the log. The caller holds s.mu,
// unless nobody else can reach s yet.
func (s *onDemandServer) start(name string, listener net.Listener, handler http.Handler) {
	s.server = newHTTPServer(s.requests, handler, s.daemon.log)
	s.listener = listener
	s.serving.Go(func() {
		err := s.server.Serve(listener)
		if s.requests.Err() == nil {
			s.daemon.log.Error("cannot serve "+name, "error", err)
		}
	})
}

// stop returns once no handler runs. The requests' context must have ended.
func (s *onDemandServer) stop() {
	s.mu.Lock()
	server := s.server
	s.mu.Unlock()
	if server != nil {
		server.stop()
	}
	s.serving.Wait()
}
