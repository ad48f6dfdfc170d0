package httpapi

import (
	"bufio"
	"cmp"
	"context"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// forOperator reports whether a path is closed to every key.
func forOperator(path string) bool {
	return strings.HasPrefix(path, "/v1/orgs") || strings.HasPrefix(path, "/v1/hosts") || slices.Contains([]string{"/v1/stop", "/v1/backup", "/v1/rotate-key"}, path)
}

// gate finds out whom each request is from, and whether they may make it.
func (s *server) gate(operator bool) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if issuer, err := s.issuerOf(r); issuer != nil || err != nil {
			if err == nil {
				err = issuer.Forward(w, r, engine.FrontAPI)
			}
			if err != nil {
				s.refuse(r.Context(), "other", err).write(w)
			}
			return
		}
		_, pattern := s.mux.Handler(r)
		if slices.Contains([]string{healthRoute, readyRoute, rootRoute, pageRoute, signInRoute}, pattern) {
			s.mux.ServeHTTP(w, r)
			return
		}
		name := "other"
		if op := s.operations[pattern]; op != nil {
			name = op.OperationID
		}
		reply, started := &recorder{ResponseWriter: w}, time.Now()
		ctx, leave, err := s.identify(r, operator)
		caller := engine.CallerOf(ctx)
		fromPage := isToken(bearer(r))
		defer func() {
			// The page's polls would fill the log, and its input would give the rhythm of what is typed.
			quiet := fromPage && (r.Method == http.MethodGet || name == "writeStdin") && reply.status < http.StatusBadRequest
			s.record(r, caller, name, reply.status, time.Since(started), !operator && !quiet)
		}()
		if err == nil {
			defer leave()
			// A handler may be stuck on a client that neither reads nor writes.
			defer context.AfterFunc(ctx, func() { cutOff(ctx, w) })()
			if err = permit(r, caller, pattern); err == nil && fromPage {
				guardPage(w.Header())
				err = permitPage(name, pattern)
			}
		}
		switch {
		case err != nil:
			s.turnAway(reply, s.refuse(r.Context(), name, err))
		case pattern == "":
			s.noRoute(reply, r)
		default:
			s.mux.ServeHTTP(reply, r.WithContext(context.WithValue(ctx, requestKey{}, r)))
		}
	})
}

// servePeer answers what another host's gate has let in, and counts.
func (s *server) servePeer(w http.ResponseWriter, r *http.Request) {
	ctx, leave, err := s.Engine.EnterForwarded(r)
	if err != nil {
		s.turnAway(w, s.refuse(r.Context(), "other", err))
		return
	}
	defer leave()
	defer context.AfterFunc(ctx, func() { cutOff(ctx, w) })()
	s.mux.ServeHTTP(w, r.WithContext(context.WithValue(ctx, requestKey{}, r)))
}

// cutOff gives the connection of a revoked key, or of a client that has stalled, a moment for its last reply.
func cutOff(ctx context.Context, w http.ResponseWriter) {
	if code := api.CodeOf(context.Cause(ctx)); code == api.CodeUnauthorized || code == api.CodeRateLimited {
		conn, last := http.NewResponseController(w), time.Now().Add(time.Second)
		_, _ = conn.SetReadDeadline(last), conn.SetWriteDeadline(last) // they fail only on one that is closed
	}
}

// bearer returns a request's key or token, or "".
func bearer(r *http.Request) string {
	if scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " "); strings.EqualFold(scheme, "bearer") {
		return strings.TrimSpace(secret)
	}
	return ""
}

func (s *server) identify(r *http.Request, operator bool) (_ context.Context, leave func(), err error) {
	scheme, _, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	switch secret := bearer(r); {
	case isToken(secret):
		return s.enterPage(r.Context(), secret)
	case strings.EqualFold(scheme, "bearer"):
		return s.Engine.Authenticate(r.Context(), secret)
	case !operator:
		return r.Context(), nil, api.Errorf(api.CodeUnauthorized, "the request has no API key").
			WithHint("Set RAMET_API_KEY, or send the header `Authorization: Bearer KEY`.")
	case forOperator(r.URL.Path): // not from within an org that it may remove
		return s.Engine.Enter(r.Context(), api.DefaultOrg)
	}
	return s.Engine.Enter(r.Context(), cmp.Or(r.Header.Get(api.OrgHeader), api.DefaultOrg))
}

func permit(r *http.Request, c engine.Caller, pattern string) error {
	_, path, _ := strings.Cut(pattern, " ")
	reads := r.Method == http.MethodGet || r.Method == http.MethodHead || slices.Contains([]string{ticketRoute, signOutRoute, e2bEnvRoute}, pattern)
	switch asked := r.Header.Get(api.OrgHeader); {
	case c.Key.ID == "":
	case forOperator(path):
		return api.Errorf(api.CodeForbidden, "only the operator may do this").WithHint("Run it on the daemon's host, without RAMET_URL.")
	case asked != "" && !strings.EqualFold(asked, c.Key.Org):
		return api.Errorf(api.CodeForbidden, "the key is for the org %s", c.Key.Org).WithHint("Unset RAMET_ORG, or use another key.")
	case c.Key.Access == api.AccessMetrics && pattern != metricsRoute, c.Key.Access == api.AccessReadOnly && !reads:
		return api.Errorf(api.CodeForbidden, "the key's access is %s", c.Key.Access).WithHint("Use a full key.")
	}
	return nil
}

func (s *server) turnAway(w http.ResponseWriter, f *failure) {
	switch f.status {
	case http.StatusUnauthorized:
		w.Header().Set("WWW-Authenticate", "Bearer")
		w.Header().Set("Connection", "close") // so that a stranger's body is not read
	case http.StatusTooManyRequests:
		w.Header().Set("Retry-After", "1")
	}
	f.write(w)
}

func (s *server) noRoute(w http.ResponseWriter, r *http.Request) {
	f := failure{*api.Errorf(api.CodeNotFound, "there is no route %.20s %.200q", r.Method, r.URL.Path).
		WithHint("GET /openapi.yaml lists the routes, and RAMET_URL ends before /v1. After an upgrade, run `ramet stop`."), http.StatusNotFound}
	// Of the paths that match, the one that is spelt out counts, and sorts before a "{".
	byPath := map[string][]string{}
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
		if _, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL, Host: r.Host}); pattern != "" {
			path := strings.TrimPrefix(pattern, method+" ")
			byPath[path] = append(byPath[path], method)
		}
	}
	if len(byPath) > 0 {
		f.status = http.StatusMethodNotAllowed
		w.Header().Set("Allow", strings.Join(byPath[slices.Min(slices.Collect(maps.Keys(byPath)))], ", "))
	}
	f.write(w)
}

// record counts a request, and logs it without its query, which may hold a user's text.
func (s *server) record(r *http.Request, c engine.Caller, operation string, status int, took time.Duration, log bool) {
	org := ""
	if status = cmp.Or(status, http.StatusOK); c.Org != nil {
		org = c.Org.ID()
		c.Org.CountRequest(operation, status, took)
	} else if status == http.StatusUnauthorized {
		s.strangers.Inc()
	}
	if log {
		s.Log.LogAttrs(r.Context(), slog.LevelInfo, "request", slog.String("org", org), slog.String("key", c.Key.ID), slog.String("operation", operation),
			slog.String("path", r.URL.Path[:min(len(r.URL.Path), 300)]), slog.Int("status", status), slog.Float64("ms", float64(took.Microseconds())/1000), slog.String("from", r.RemoteAddr))
	}
}

// recorder notes a reply's status.
type recorder struct {
	http.ResponseWriter
	status int
}

func (r *recorder) WriteHeader(status int) {
	r.status = status
	r.ResponseWriter.WriteHeader(status)
}

// Unwrap is for http.ResponseController.
func (r *recorder) Unwrap() http.ResponseWriter { return r.ResponseWriter }

func (r *recorder) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	r.status = http.StatusSwitchingProtocols
	return http.NewResponseController(r.ResponseWriter).Hijack()
}
