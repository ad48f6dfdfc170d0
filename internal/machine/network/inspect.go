package network

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/internal/machine/network/sniff"
	"github.com/ramet-vm/ramet/internal/relay"
)

// A guest that says nothing for silenceTime probably waits for its server to speak first. After
// slowGuestTime that is taken as certain.
const (
	silenceTime   = 250 * time.Millisecond
	slowGuestTime = 5 * time.Second
)

// errServed ends the passing of bytes, as io.EOF does, and is no failure. It means that the daemon has
// answered the guest's connection in the server's place, up to its end.
var errServed = errors.New("the connection was served")

// inspection passes the guest's bytes in one TCP connection to the server. Before it passes a TLS
// hello or an HTTP request, it has the connection judged under the site that is named there. One
// goroutine does all that, while upstream passes the server's bytes to the guest.
type inspection struct {
	stack  *Stack
	c      *connection
	guest  stream
	valve  *sniff.Valve
	server *upstream

	// admitted is the target as it was allowed, before the guest had named any site.
	admitted target
	// route leads to the server. It is final once routed is true.
	route  route
	routed bool
	// tunnelRequest is the CONNECT request that the guest sent to its own proxy, or nil.
	tunnelRequest []byte
}

// relayTCP passes bytes between the guest and its server until the connection ends. server is nil if
// the host's proxy may be the way there.
func (s *Stack) relayTCP(c *connection, guest, server stream) {
	in := &inspection{stack: s, c: c, guest: guest, admitted: c.target, routed: server != nil}
	in.admitted.name = s.host.fullName(c.target.name, c.lookedUp)
	in.route = route{to: in.admitted}
	if server == nil {
		in.route = s.host.routeForOther(in.admitted)
	}
	in.server = newUpstream(guest, server, in.dial, in.fail)
	in.valve = sniff.NewValve(guest, in.server, func() bool { return !in.routed || s.rules.Load().dependOnNames() })

	err := in.passMessages()
	if errors.Is(err, sniff.ErrUnclear) {
		err = s.checkNameless(c, "malformed TLS or HTTP")
	}
	in.server.finish(in.valve, err)
}

// passMessages returns nil once the rest of the guest's bytes can pass unchecked.
func (in *inspection) passMessages() error {
	if err := in.awaitProtocol(); err != nil {
		return err
	}
	// Only the start of a connection, and what follows an upgrade, may be another protocol than HTTP.
	for mayBeAnything := true; ; {
		protocol, err := in.valve.Recognize()
		switch {
		case err != nil:
			return err
		case protocol == sniff.HTTP1:
			request, err := in.passRequest()
			if err != nil {
				return err
			}
			mayBeAnything = request.Upgrade != "" || request.Method == http.MethodConnect
		case !mayBeAnything:
			return sniff.ErrUnclear
		case protocol == sniff.HTTP2:
			return in.valve.PassHTTP2(in.checkHost)
		case protocol == sniff.TLS:
			return in.checkHello()
		default:
			return nil
		}
	}
}

// awaitProtocol waits for the bytes that decide the route. If the guest seems to be waiting for the
// server instead, it connects as for a protocol other than TLS and HTTP.
func (in *inspection) awaitProtocol() error {
	within := func(limit time.Duration) (known bool) {
		defer limitTime(in.guest, limit)()
		// Any other failure recurs at the next read.
		return !os.IsTimeout(in.valve.AwaitProtocol())
	}
	if in.routed {
		return nil
	}
	if port := in.admitted.addr.Port(); port == httpPort || port == httpsPort {
		// On these ports the client always speaks first. A failure recurs at the next read.
		_ = in.valve.AwaitProtocol()
		return nil
	}
	if within(silenceTime) {
		return nil
	}
	// If this route fails, a guest that is merely slow may still have another.
	if err := in.server.tryConnect(); err != nil && !within(slowGuestTime) {
		return err
	}
	return nil
}

func (in *inspection) checkHost(host string) error {
	return in.stack.checkSite(in.c, parseSite(host).name, "a request")
}

// passRequest checks the guest's next request, and passes it on.
func (in *inspection) passRequest() (*sniff.Request, error) {
	request, err := in.valve.Request()
	if err != nil {
		return nil, err
	}
	if request.Destination != "" {
		if err := in.stack.checkDestination(in.c, parseSite(request.Destination)); err != nil {
			return nil, err
		}
	}
	if err := in.checkHost(cmp.Or(request.Host, request.Destination)); err != nil {
		return nil, err
	}
	if !in.routed {
		if err := in.routeRequest(request); err != nil {
			return nil, err
		}
	}
	if request.Method == http.MethodConnect {
		in.tunnelRequest = request.Head
	}
	return request, in.valve.PassRequest(request)
}

// routeRequest settles the route at the connection's first request. If the host's proxy is to forward
// the requests, routeRequest serves them all, and returns errServed.
func (in *inspection) routeRequest(request *sniff.Request) error {
	site := parseSite(request.Host)
	to, known := in.targetFor(site.name)
	r := in.stack.host.routeFor("http", to)
	forTarget := request.Host == "" || known && cmp.Or(site.port, httpPort) == to.addr.Port()
	switches := request.Upgrade != "" && !ignoredUpgrade.MatchString(request.Upgrade)
	switch {
	case r.proxy == nil:
		in.setRoute(r)
	case forTarget && request.Destination == "" && !switches:
		in.server.disconnect()
		in.forwardThroughProxy(r, site)
		return errServed
	default:
		// A proxy would send the request to the site that it names, which is not where the guest
		// connected to, or would not pass on a switch of protocols. So it needs a tunnel.
		r.orDirectly = true
		in.setRoute(r)
	}
	return nil
}

// checkHello checks the guest's TLS hello. If a secret goes to the site that it names, checkHello
// serves the connection, and returns errServed.
func (in *inspection) checkHello() error {
	hello, err := in.valve.Hello()
	if err != nil {
		return err
	}
	hello.Name = plainName(hello.Name)
	if err := in.stack.checkSite(in.c, hello.Name, "a TLS hello"); err != nil {
		return err
	}
	if !in.routed {
		to, _ := in.targetFor(hello.Name)
		in.setRoute(in.stack.host.routeFor("https", to))
	}
	if !isName(hello.Name) || len(in.stack.rules.Load().secretsFor(hello.Name)) == 0 {
		return nil
	}
	served, err := in.intercept(hello)
	if served {
		return errServed
	}
	return err
}

// targetFor returns the target that the host's proxy is asked for when the guest names a site. That is
// the site only if it is known to be at the address that was judged. Otherwise a guest could name any
// site, and the proxy would take it there.
func (in *inspection) targetFor(name string) (_ target, known bool) {
	t := in.admitted
	if slices.Contains(in.c.lookedUp, name) {
		t.name = in.stack.host.fullName(name, in.c.lookedUp)
		return t, true
	}
	return t, !t.standIn && name == t.addr.Addr().String()
}

// setRoute makes a route final. If the server was already reached in another way, it starts again.
func (in *inspection) setRoute(r route) {
	if r != in.route {
		in.server.disconnect()
		in.valve.Rewind()
	}
	in.route = r
	in.routed = true
}

// dial makes a new connection to the server, which ends with the guest's connection at the latest. If
// the guest has opened a tunnel through its own proxy, dial opens the same again.
func (in *inspection) dial() (stream, error) {
	server, err := in.stack.host.dial(in.c.life, in.route)
	if err != nil || in.tunnelRequest == nil {
		return server, err
	}
	if err := openTunnel(server, in.tunnelRequest); err != nil {
		relay.Abort(server)
		return nil, err
	}
	return server, nil
}

// fail resets both sides. If the host's proxy is the cause, it tells the user.
func (in *inspection) fail(cause error) {
	if failure, ok := errors.AsType[proxyError](cause); ok && in.c.life.Err() == nil {
		in.stack.listRefusal(in.route.to.String(), failure.Error())
	}
	in.c.abort()
}

// takeGuest returns the guest's connection from the start of its current message on, for the daemon to
// answer in the server's place.
func takeGuest(guest stream, valve *sniff.Valve) stream { return rewound{guest, valve} }

type rewound struct {
	stream
	from io.Reader
}

func (r rewound) Read(p []byte) (int, error) { return r.from.Read(p) }
