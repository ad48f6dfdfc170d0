package network

import (
	"cmp"
	"errors"
	"io"
	"net/http"
	"os"
	"time"

	"github.com/ramet-vm/ramet/internal/machine/network/sniff"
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

	router *router
}

// relayTCP passes bytes between the guest and its server until the connection ends. server is nil if
// the host's proxy may be the way there.
func (s *Stack) relayTCP(c *connection, guest, server stream) {
	in := &inspection{stack: s, c: c, guest: guest, router: newRouter(s, c, server != nil)}
	in.server = newUpstream(guest, server, in.router.dial, in.router.fail)
	in.valve = sniff.NewValve(guest, in.server, func() bool { return !in.router.settled || s.rules.Load().dependOnNames() })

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
	if in.router.settled {
		return nil
	}
	if port := in.router.admitted.addr.Port(); port == httpPort || port == httpsPort {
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

// passRequest checks the guest's next request, and passes it on. If the host's proxy is to forward the
// connection's requests, passRequest serves them all, and returns errServed.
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
	if !in.router.settled {
		r, forwards := in.router.forRequest(request)
		if forwards {
			in.server.disconnect()
			in.forwardThroughProxy(r, parseSite(request.Host))
			return nil, errServed
		}
		in.follow(r)
	}
	if request.Method == http.MethodConnect {
		in.router.tunnelRequest = request.Head
	}
	return request, in.valve.PassRequest(request)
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
	if !in.router.settled {
		in.follow(in.router.forHello(hello.Name))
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

// follow makes a route final. If the server was already reached in another way, it starts again.
func (in *inspection) follow(r route) {
	if changed := in.router.settle(r); changed {
		in.server.disconnect()
		in.valve.Rewind()
	}
}

// takeGuest returns the guest's connection from the start of its current message on, for the daemon to
// answer in the server's place.
func takeGuest(guest stream, valve *sniff.Valve) stream { return rewound{guest, valve} }

type rewound struct {
	stream
	from io.Reader
}

func (r rewound) Read(p []byte) (int, error) { return r.from.Read(p) }
