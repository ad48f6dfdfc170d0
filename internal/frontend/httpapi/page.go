package httpapi

import (
	"context"
	"encoding/json"
	"io/fs"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// These are for the web page and `ramet ui`, and no part of the API.
const (
	rootRoute    = "GET /{$}"
	pageRoute    = "GET /ui/"
	ticketRoute  = "POST /ui/tickets"
	signInRoute  = "POST /ui/token" // with a ticket as the bearer
	signOutRoute = "DELETE /ui/token"
)

// docs/web.md states these.
const (
	ticketLife = 5 * time.Minute
	tokenLife  = 12 * time.Hour
)

const (
	ticketPrefix = "ticket_"
	tokenPrefix  = "page_"
)

// pageOperations is all that a token may call.
var pageOperations = []string{
	"getOwnOrg", "getUsage", "listBranches", "listTags", "resolve", "getGraph", "getOutput", "diff",
	"fork", "restore", "hibernate", "resume", "release", "commit",
	"startExec", "getExec", "streamExec", "writeStdin", "resizeTerminal", "getScreen", "getScreenshot",
}

// pagePolicy has inline styles for xterm.js. No style can load anything from elsewhere.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; font-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

var (
	errNoPage = api.Errorf(api.CodeNotFound, "the daemon was built without the web page").
			WithHint("Run `make web`, which needs Node and npm. Then run `ramet stop`, so that the new program takes over.")
	errBadTicket = api.Errorf(api.CodeUnauthorized, "the link was already used, or is too old").WithHint("Run `ramet ui` for a new one.")
	errBadToken  = api.Errorf(api.CodeUnauthorized, "the sign-in has ended").WithHint("Run `ramet ui` to sign in again.")
)

func isToken(secret string) bool { return strings.HasPrefix(secret, tokenPrefix) }

func permitPage(operation, pattern string) error {
	if slices.Contains(pageOperations, operation) || pattern == signOutRoute {
		return nil
	}
	return api.Errorf(api.CodeForbidden, "the web page may not do this").WithHint("Use the command line, or an API key.")
}

// guardPage sets the headers of every reply that a browser gets.
func guardPage(h http.Header) {
	h.Set("Content-Security-Policy", pagePolicy)
	h.Set("X-Frame-Options", "DENY")
	h.Set("X-Content-Type-Options", "nosniff")
	h.Set("Referrer-Policy", "no-referrer")
	h.Set("Cross-Origin-Opener-Policy", "same-origin")
	h.Set("Cross-Origin-Resource-Policy", "same-origin")
	h.Set("Cache-Control", "no-store")
}

// enterPage is Engine.Authenticate for a token, whose end ends the context.
func (s *server) enterPage(ctx context.Context, token string) (_ context.Context, leave func(), err error) {
	p := s.tokens.find(token)
	if p == nil {
		return ctx, nil, errBadToken
	}
	ctx, exit, err := s.Engine.Reenter(ctx, p.caller)
	if api.CodeOf(err) == api.CodeUnauthorized {
		err = errBadToken
	}
	if err != nil {
		return ctx, nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	stop := context.AfterFunc(p.life, func() { cancel(errBadToken) })
	return ctx, func() {
		stop()
		cancel(nil)
		exit()
	}, nil
}

func (s *server) pageRoutes() {
	handle := func(pattern string, serve func(http.ResponseWriter, *http.Request) error) {
		s.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			guardPage(w.Header())
			var err error = errNoPage
			if s.Page != nil {
				err = serve(w, r)
			}
			if err != nil {
				s.turnAway(w, s.refuse(r.Context(), pattern, err))
			}
		})
	}
	handle(rootRoute, func(w http.ResponseWriter, _ *http.Request) error {
		w.Header().Set("Location", "ui/") // relative, for a proxy that adds a prefix
		w.WriteHeader(http.StatusFound)
		return nil
	})
	handle(pageRoute, s.servePage)
	handle(ticketRoute, s.issueTicket)
	handle(signInRoute, s.signIn)
	handle(signOutRoute, func(w http.ResponseWriter, r *http.Request) error {
		if p := s.tokens.take(bearer(r)); p != nil {
			p.end()
		}
		w.WriteHeader(http.StatusNoContent)
		return nil
	})
}

func (s *server) servePage(w http.ResponseWriter, r *http.Request) error {
	name := strings.TrimPrefix(r.URL.Path, "/ui/")
	if name == "" {
		name = "index.html"
	}
	if info, err := fs.Stat(s.Page, name); err != nil || info.IsDir() {
		return api.Errorf(api.CodeNotFound, "the page has no file %.200q", name).WithHint("Open /ui/.")
	}
	if strings.HasPrefix(name, "assets/") { // each is named by its hash
		w.Header().Set("Cache-Control", "max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, s.Page, name)
	return nil
}

// issueTicket tells only the operator where the page is. A key's holder has reached it.
func (s *server) issueTicket(w http.ResponseWriter, r *http.Request) (err error) {
	caller, origin := engine.CallerOf(r.Context()), ""
	if caller.Key.ID == "" {
		if origin, err = s.PageURL(); err != nil {
			return err
		}
	}
	ticket, expiry := s.tickets.issue(ticketPrefix, caller, ticketLife)
	sendJSON(w, map[string]any{"ticket": ticket, "origin": origin, "expires_at": expiry})
	return nil
}

func (s *server) signIn(w http.ResponseWriter, r *http.Request) error {
	ticket := s.tickets.take(bearer(r))
	if ticket == nil {
		s.strangers.Inc()
		return errBadTicket
	}
	ticket.end()
	token, expiry := s.tokens.issue(tokenPrefix, ticket.caller, tokenLife)
	sendJSON(w, map[string]any{"token": token, "read_only": ticket.caller.Key.Access == api.AccessReadOnly, "expires_at": expiry})
	return nil
}

func sendJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(value) // the client may have left
}
