package httpapi

import (
	"cmp"
	"context"
	"io/fs"
	"net/http"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// The web page never sees an API key. `ramet ui` asks for a ticket and puts it in a link. The page
// trades the ticket for a token, with which it calls the operations whose policy allows that.

// docs/reference/web.md states these limits.
const (
	ticketLife = 5 * time.Minute
	tokenLife  = 12 * time.Hour
)

const (
	ticketPrefix = "ticket_"
	tokenPrefix  = "page_"
)

// contentSecurityPolicy allows inline styles because xterm.js needs them. The other directives
// keep a style from loading anything from another origin.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; " +
	"font-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; " +
	"frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var errNoPage = api.Errorf(api.CodeNotFound, "the daemon was built without the web page").
	WithHint("Run `make web`, which needs Node and npm, and install the program again. " +
		"Then run `ramet stop`, so that the new program takes over.")

var errBadTicket = api.Errorf(api.CodeUnauthorized, "the link was already used, is too old, or came from a revoked key").
	WithHint("Run `ramet ui` for a new one.")

var errBadToken = api.Errorf(api.CodeUnauthorized, "the sign-in has ended").
	WithHint("Run `ramet ui` to sign in again.")

func (s *server) pageRoutes() {
	s.handlePage("GET /{$}", policy{access: anyone}, redirectToPage)
	s.handlePage("GET /ui/", policy{access: anyone}, s.servePageFile)
	s.handlePage("POST /ui/tickets", policy{access: readOnlyKeysToo}, s.issueTicket)
	// signIn checks the request's ticket itself.
	s.handlePage("POST /ui/token", policy{access: anyone}, s.signIn)
	s.handlePage("DELETE /ui/token", policy{access: readOnlyKeysToo, page: pageAllowed}, s.signOut)
}

// handlePage adds a route that sets the browser's headers, and fails if the page was not built.
func (s *server) handlePage(pattern string, p policy, serve func(http.ResponseWriter, *http.Request) error) {
	s.handle(pattern, p, func(w http.ResponseWriter, r *http.Request) {
		setBrowserHeaders(w.Header())
		var err error = errNoPage
		if s.Page != nil {
			err = serve(w, r)
		}
		if err != nil {
			s.failureOf(r.Context(), pattern, err).reject(w)
		}
	})
}

// setBrowserHeaders sets the security headers of every reply that a browser gets.
func setBrowserHeaders(h http.Header) {
	h.Set("Content-Security-Policy", contentSecurityPolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

func redirectToPage(w http.ResponseWriter, _ *http.Request) error {
	// The location is relative, so that it also works behind a proxy that adds a prefix.
	w.Header().Set("Location", "ui/")
	w.WriteHeader(http.StatusFound)
	return nil
}

func (s *server) servePageFile(w http.ResponseWriter, r *http.Request) error {
	name := cmp.Or(strings.TrimPrefix(r.URL.Path, "/ui/"), "index.html")
	if info, err := fs.Stat(s.Page, name); err != nil || info.IsDir() {
		return api.Errorf(api.CodeNotFound, "the page has no file %.200q", name).WithHint("Open /ui/.")
	}
	// An asset's name includes a hash of its content, so a browser may keep it for a year.
	if strings.HasPrefix(name, "assets/") {
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, s.Page, name)
	return nil
}

func (s *server) issueTicket(w http.ResponseWriter, r *http.Request) error {
	caller := engine.CallerOf(r.Context())
	// Only the operator needs to be told the page's origin. A key's holder uses the one that it called.
	origin := ""
	if isOperator(caller) {
		var err error
		origin, err = s.PageURL()
		if err != nil {
			return err
		}
	}
	ticket, expiry := s.tickets.issue(ticketPrefix, s.Router.Epoch(), caller, ticketLife)
	sendJSON(w, map[string]any{"ticket": ticket, "origin": origin, "expires_at": expiry})
	return nil
}

// signIn uses up the ticket that is the request's bearer, and replies with a token.
func (s *server) signIn(w http.ResponseWriter, r *http.Request) error {
	ticket := s.tickets.take(bearer(r))
	if ticket == nil || ticket.caller.IsRevoked() {
		s.unauthorized.Inc()
		return errBadTicket
	}
	ticket.revoke()
	token, expiry := s.tokens.issue(tokenPrefix, s.Router.Epoch(), ticket.caller, tokenLife)
	readOnly := ticket.caller.Key.Access == api.AccessReadOnly
	sendJSON(w, map[string]any{"token": token, "read_only": readOnly, "expires_at": expiry})
	return nil
}

func (s *server) signOut(w http.ResponseWriter, r *http.Request) error {
	if token := s.tokens.take(bearer(r)); token != nil {
		token.revoke()
	}
	w.WriteHeader(http.StatusNoContent)
	return nil
}

func isToken(secret string) bool { return strings.HasPrefix(secret, tokenPrefix) }

// authenticateToken starts a call for the caller that a token was issued to. The context that it
// returns also ends when the token expires or is revoked.
func (s *server) authenticateToken(ctx context.Context, secret string) (_ context.Context, leave func(), _ error) {
	token := s.tokens.find(secret)
	if token == nil {
		return ctx, nil, errBadToken
	}
	ctx, leaveEngine, err := s.Engine.Gate.Reenter(ctx, token.caller)
	if api.CodeOf(err) == api.CodeUnauthorized {
		return ctx, nil, errBadToken
	}
	if err != nil {
		return ctx, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stopWatching := context.AfterFunc(token.valid, func() { cancel(errBadToken) })
	return ctx, func() {
		stopWatching()
		cancel(nil)
		leaveEngine()
	}, nil
}
