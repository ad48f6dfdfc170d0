package httpapi

import (
	"cmp"
	"context"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/relay"
)

// listener says where a request arrived, which decides what it means for it to have no key.
type listener int

const (
	publicListener listener = iota
	operatorSocket
)

// otherOperation stands for the operation's id, in logs and metrics, if a request is for none.
const otherOperation = "other"

// gate returns a handler that finds out who sent each request and whether the route's policy
// allows it, and then passes it to the mux.
func (s *server) gate(from listener) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if s.forwardToIssuer(w, r) {
			return
		}
		// A request that matches no route has the empty pattern, and so the zero policy.
		_, pattern := s.mux.Handler(r)
		if s.endpoints[pattern].policy.access == anyone {
			s.mux.ServeHTTP(w, r)
			return
		}
		s.serveCaller(w, r, from, pattern)
	})
}

// serveCaller authenticates, checks, serves and records a request for a route that needs a caller.
func (s *server) serveCaller(w http.ResponseWriter, r *http.Request, from listener, pattern string) {
	started := time.Now()
	rules := s.endpoints[pattern].policy
	name := cmp.Or(s.endpoints[pattern].operationID, otherOperation)
	fromPage := isToken(bearer(r))
	reply := &recorder{ResponseWriter: w}

	ctx, leave, err := s.authenticate(r, from, rules)
	caller := engine.CallerOf(ctx)
	defer func() {
		done := servedRequest{
			request:   r,
			caller:    caller,
			operation: name,
			status:    cmp.Or(reply.status, http.StatusOK),
			took:      time.Since(started),
		}
		s.count(done)
		quiet := fromPage && isRoutineForPage(done, rules)
		if from == publicListener && !quiet {
			s.log(done)
		}
	}()
	if err != nil {
		s.failureOf(r.Context(), name, err).reject(reply)
		return
	}
	defer leave()
	stop := relay.CutOffAfter(ctx, w, isRevokedOrStalled)
	defer stop()

	err = checkAccess(r, caller, rules.access)
	if err == nil && fromPage {
		setBrowserHeaders(w.Header())
		err = checkPageAccess(rules.page)
	}
	switch {
	case err != nil:
		s.failureOf(r.Context(), name, err).reject(reply)
	case pattern == "":
		s.serveNoRoute(reply, r)
	default:
		s.mux.ServeHTTP(reply, r.WithContext(withRequest(ctx, r)))
	}
}

// servePeer answers a request that the gate of another host has already checked and counted.
func (s *server) servePeer(w http.ResponseWriter, r *http.Request) {
	ctx, leave, err := s.Router.EnterForwarded(r)
	if err != nil {
		s.failureOf(r.Context(), otherOperation, err).reject(w)
		return
	}
	defer leave()
	stop := relay.CutOffAfter(ctx, w, isRevokedOrStalled)
	defer stop()
	s.mux.ServeHTTP(w, r.WithContext(withRequest(ctx, r)))
}

// isRevokedOrStalled reports whether a call was ended because its key was revoked or its client stalled.
func isRevokedOrStalled(cause error) bool {
	code := api.CodeOf(cause)
	return code == api.CodeUnauthorized || code == api.CodeRateLimited
}

// cutBearer returns a request's key, ticket or token, and whether it uses the Bearer scheme at all.
func cutBearer(r *http.Request) (secret string, found bool) {
	scheme, secret, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "bearer") {
		return "", false
	}
	return strings.TrimSpace(secret), true
}

// bearer returns a request's key, ticket or token, or "" if it has none.
func bearer(r *http.Request) string {
	secret, _ := cutBearer(r)
	return secret
}

// isOperator reports whether a caller came in without a key, which only the operator can.
func isOperator(c engine.Caller) bool { return c.Key.ID == "" }

// authenticate starts a call in the engine for the sender of a request. The context that it
// returns names the caller. Unless it fails, leave must be called when the request is over.
func (s *server) authenticate(r *http.Request, from listener, rules policy) (_ context.Context, leave func(), _ error) {
	ctx := r.Context()
	secret, hasBearer := cutBearer(r)
	switch {
	case isToken(secret):
		return s.authenticateToken(ctx, secret)
	case hasBearer:
		return s.Engine.Gate.Authenticate(ctx, secret)
	case from != operatorSocket:
		return ctx, nil, api.Errorf(api.CodeUnauthorized, "the request has no API key").
			WithHint("Set RAMET_API_KEY, or send the header `Authorization: Bearer KEY`.")
	case rules.access == operatorOnly:
		// The header is ignored, so that a call that removes an org does not run inside that org.
		return s.Engine.Gate.Enter(ctx, api.DefaultOrg)
	default:
		return s.Engine.Gate.Enter(ctx, cmp.Or(r.Header.Get(api.OrgHeader), api.DefaultOrg))
	}
}

// checkAccess returns an error if a route is closed to the caller's key.
func checkAccess(r *http.Request, c engine.Caller, allowed accessRule) error {
	if isOperator(c) {
		return nil
	}
	if allowed == operatorOnly {
		return api.Errorf(api.CodeForbidden, "only the operator may do this").
			WithHint("Run it on the daemon's host, without RAMET_URL.")
	}
	if asked := r.Header.Get(api.OrgHeader); asked != "" && !strings.EqualFold(asked, c.Key.Org) {
		return api.Errorf(api.CodeForbidden, "the key is for the org %s", c.Key.Org).
			WithHint("Unset RAMET_ORG, or use another key.")
	}
	if !admitsKey(allowed, c.Key.Access, r.Method) {
		return api.Errorf(api.CodeForbidden, "the key's access is %s", c.Key.Access).WithHint("Use a full key.")
	}
	return nil
}

// admitsKey reports whether a key of the right org may use a route with a method.
func admitsKey(allowed accessRule, key api.Access, method string) bool {
	onlyReads := method == http.MethodGet || method == http.MethodHead
	withinReadOnly := key != api.AccessReadOnly || onlyReads
	switch allowed {
	case orgKeys:
		return key != api.AccessMetrics && withinReadOnly
	case readOnlyKeysToo:
		return key != api.AccessMetrics
	case fullKeysOnly:
		return key != api.AccessMetrics && key != api.AccessReadOnly
	case metricsKeysToo:
		return withinReadOnly
	default:
		return false
	}
}

// checkPageAccess returns an error if a route is closed to the web page's token.
func checkPageAccess(allowed pageAccess) error {
	if allowed == pageForbidden {
		return api.Errorf(api.CodeForbidden, "the web page may not do this").
			WithHint("Use the command line, or an API key.")
	}
	return nil
}

// serveNoRoute answers 405 if the request's path has routes for other methods, and otherwise 404.
func (s *server) serveNoRoute(w http.ResponseWriter, r *http.Request) {
	err := api.Errorf(api.CodeNotFound, "there is no route %.20s %.200q", r.Method, r.URL.Path).
		WithHint("GET /openapi.yaml lists the routes, and RAMET_URL ends before /v1. After an upgrade, run `ramet stop`.")
	reply := failure{wireError: *err, status: http.StatusNotFound}
	if methods := s.methodsFor(r); len(methods) > 0 {
		reply.status = http.StatusMethodNotAllowed
		w.Header().Set("Allow", strings.Join(methods, ", "))
	}
	reply.write(w)
}

// methodsFor returns the methods that have a route for a request's path.
func (s *server) methodsFor(r *http.Request) []string {
	byPath := map[string][]string{}
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
		_, pattern := s.mux.Handler(&http.Request{Method: method, URL: r.URL, Host: r.Host})
		if pattern != "" {
			path := strings.TrimPrefix(pattern, method+" ")
			byPath[path] = append(byPath[path], method)
		}
	}
	if len(byPath) == 0 {
		return nil
	}
	// If both /images/pull and /images/{name} match, the literal path counts. Letters sort before "{".
	mostLiteral := slices.Min(slices.Collect(maps.Keys(byPath)))
	return byPath[mostLiteral]
}
