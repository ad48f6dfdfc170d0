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

const (
	trafficTokenHeader = "E2b-Traffic-Access-Token"
	// maxGuestHeaderBytes limits the header of a reply from a server in a guest.
	maxGuestHeaderBytes = 1 << 20
)

// portHostPattern matches the start of a host name of the form PORT-SANDBOX.DOMAIN.
var portHostPattern = regexp.MustCompile(`^(\d{1,5})-(br-[0-9a-f]+)\.`)

// destinationOf returns the sandbox and the port that a request names in its host or its headers.
// For a request to the REST API, the id is empty and the port is envdPort.
func destinationOf(r *http.Request) (sandboxID string, port int) {
	sandboxID = r.Header.Get("E2b-Sandbox-Id")
	portText := r.Header.Get("E2b-Sandbox-Port")
	if match := portHostPattern.FindStringSubmatch(strings.ToLower(r.Host)); match != nil {
		portText = match[1]
		sandboxID = match[2]
	}
	if portText == "" {
		return sandboxID, envdPort
	}
	// A malformed port becomes 0, at which nothing listens.
	port, _ = strconv.Atoi(portText)
	return sandboxID, port
}

// serveGuestPort passes a request on to an HTTP server in a sandbox.
func (s *Server) serveGuestPort(w http.ResponseWriter, r *http.Request, sandboxID string, port int) error {
	sb := s.sandboxes.find(sandboxID)
	if sb == nil {
		return errNotRunning
	}
	rec := sb.currentRecord()
	holder, found := rec.findGrant(func(g grant) bool { return equalSecrets(r.Header.Get(trafficTokenHeader), g.TrafficToken) })
	if rec.hasPrivatePorts() && !found {
		return fail(http.StatusForbidden,
			"The sandbox's ports are not public, and the request lacks its token in %s", trafficTokenHeader)
	}
	// Anyone may send these requests, so they bypass the org's rate limit and cannot use it up.
	ctx, leave, err := s.enter(r.Context(), sb, func(ctx context.Context) (context.Context, func(), error) {
		if rec.hasPrivatePorts() {
			return s.gate.EnterWithDigest(ctx, holder.Key)
		}
		return s.gate.Enter(ctx, sb.orgID)
	})
	if err != nil {
		return err
	}
	defer leave()
	stop := relay.CutOffAfter(ctx, w, nil)
	defer stop()

	guest, err := org(ctx).Tunnels.Dial(ctx, sandboxID, "", port)
	if api.CodeOf(err) == api.CodePortUnavailable {
		return errPortClosed
	}
	if err != nil {
		// The error is translated here because only this context says that the call is into a sandbox.
		return s.failureOf(ctx, err)
	}
	defer guest.Close()
	host := cmp.Or(strings.ReplaceAll(rec.MaskHost, "${PORT}", strconv.Itoa(port)), r.Host)
	s.proxyTo(guest, host, port).ServeHTTP(w, r.WithContext(ctx))
	return nil
}

// proxyTo returns a proxy that sends one request over a connection to a guest, with this Host header.
func (s *Server) proxyTo(guest relay.Conn, host string, port int) http.Handler {
	return &httputil.ReverseProxy{
		Rewrite: func(p *httputil.ProxyRequest) {
			p.SetXForwarded()
			p.Out.URL.Scheme = "http"
			p.Out.URL.Host = "guest"
			// The proxy has dropped any query parameters that it could not parse.
			p.Out.URL.RawQuery = p.In.URL.RawQuery
			p.Out.Host = host
			p.Out.Header.Del(trafficTokenHeader)
		},
		Transport: &http.Transport{
			DisableKeepAlives:      true,
			DisableCompression:     true,
			MaxResponseHeaderBytes: maxGuestHeaderBytes,
			DialContext: func(context.Context, string, string) (net.Conn, error) {
				return guestConn{guest}, nil
			},
		},
		// A negative interval flushes after every write.
		FlushInterval: -1,
		ErrorLog:      slog.NewLogLogger(s.log.Handler(), slog.LevelDebug),
		ErrorHandler: func(w http.ResponseWriter, r *http.Request, err error) {
			s.replyError(w, r, fail(http.StatusBadGateway, "The server at port %d did not answer: %.200v", port, err))
		},
	}
}

// guestConn makes a relay.Conn a net.Conn, by adding methods that the transport can do without.
type guestConn struct{ relay.Conn }

func (guestConn) LocalAddr() net.Addr              { return &net.TCPAddr{} }
func (guestConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (guestConn) SetDeadline(time.Time) error      { return nil }
func (guestConn) SetReadDeadline(time.Time) error  { return nil }
func (guestConn) SetWriteDeadline(time.Time) error { return nil }
