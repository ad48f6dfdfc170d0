package e2b

import (
	"cmp"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/relay"
)

const trafficHeader = "E2b-Traffic-Access-Token"

var portHost = regexp.MustCompile(`^(\d{1,5})-(br-[0-9a-f]+)\.`)

// addressee returns the sandbox and the port that a request is for. One for the REST
// API has no id, and envd's port.
func addressee(r *http.Request) (id string, port int) {
	id, text := r.Header.Get("E2b-Sandbox-Id"), r.Header.Get("E2b-Sandbox-Port")
	if match := portHost.FindStringSubmatch(strings.ToLower(r.Host)); match != nil {
		id, text = match[2], match[1]
	}
	port, _ = strconv.Atoi(cmp.Or(text, strconv.Itoa(envdPort))) // no sandbox has port 0
	return id, port
}

// serveGuestPort passes a request on to a server in a sandbox. Anyone may send those,
// so they do not use up the org's rate.
func (s *Server) serveGuestPort(w http.ResponseWriter, r *http.Request, id string, port int) error {
	b := s.find(id)
	if b == nil {
		return errGone
	}
	n := b.state()
	if n.TrafficToken != "" && !same(r.Header.Get(trafficHeader), n.TrafficToken) {
		return fail(http.StatusForbidden, "The sandbox's ports are not public, and the request lacks its token in %s", trafficHeader)
	}
	ctx, leave, err := s.enter(r.Context(), b, s.engine.Enter)
	if err != nil {
		return err
	}
	defer leave()
	defer cutOffWith(ctx, w)()
	guest, err := org(ctx).Dial(ctx, id, "", port)
	if api.CodeOf(err) == api.CodePortUnavailable {
		return errPortShut
	} else if err != nil {
		return s.explain(ctx, err)
	}
	defer guest.Close()
	proxy := httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetXForwarded()
			p.Out.URL.Scheme, p.Out.URL.Host, p.Out.URL.RawQuery = "http", "guest", r.URL.RawQuery
			p.Out.Host = cmp.Or(strings.ReplaceAll(n.MaskHost, "${PORT}", strconv.Itoa(port)), r.Host)
			p.Out.Header.Del(trafficHeader)
		},
		Transport: &http.Transport{
			DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: 1 << 20,
			DialContext: func(context.Context, string, string) (net.Conn, error) { return guestConn{guest}, nil },
		},
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			s.refuse(w, r, fail(http.StatusBadGateway, "The server at port %d did not answer: %.200v", port, err))
		},
	}
	proxy.ServeHTTP(w, r.WithContext(ctx))
	return nil
}

// guestConn has what net/http wants of a connection, and does not use.
type guestConn struct{ relay.Conn }

func (guestConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (guestConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (guestConn) SetDeadline(time.Time) error      { return nil }
func (guestConn) SetReadDeadline(time.Time) error  { return nil }
func (guestConn) SetWriteDeadline(time.Time) error { return nil }
