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

// webServer is an HTTP server whose handlers can be waited for.
type webServer struct {
	http.Server
	handling sync.RWMutex // held shared by every handler
}

// newWebServer returns a server whose calls end with ctx.
func newWebServer(ctx context.Context, handler http.Handler, log *slog.Logger) *webServer {
	s := &webServer{}
	s.BaseContext = func(net.Listener) context.Context { return ctx }
	s.ErrorLog = slog.NewLogLogger(log.Handler(), slog.LevelWarn)
	s.ReadHeaderTimeout, s.IdleTimeout, s.MaxHeaderBytes = 30*time.Second, 5*time.Minute, 64<<10
	s.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !s.handling.TryRLock() {
			panic(http.ErrAbortHandler)
		}
		defer s.handling.RUnlock()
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
	s.handling.Lock()
}
