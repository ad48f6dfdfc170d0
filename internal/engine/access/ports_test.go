package access_test

import (
	"context"
	"io"
	"net"
	"net/netip"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
)

// Sockets do not work on the fake clock, so the tests of published ports use Open instead of Run.

// wantEcho checks that a connection leads to a guest's echo server.
func wantEcho(t *testing.T, conn io.ReadWriter) {
	t.Helper()
	_, err := io.WriteString(conn, "ping")
	Must(t, err)
	answer := make([]byte, len("ping"))
	_, err = io.ReadFull(conn, answer)
	Must(t, err)
	Equal(t, "the answer", string(answer), "ping")
}

func wantEnded(t *testing.T, conn io.Reader) {
	t.Helper()
	if n, err := conn.Read(make([]byte, 1)); err == nil {
		t.Errorf("read %d bytes from a connection that should have ended", n)
	}
}

func connect(t *testing.T, port api.Port) net.Conn {
	t.Helper()
	conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", port.Address)
	Must(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return conn
}

// occupy listens at an address, which fails the test unless the address is free.
func occupy(t *testing.T, address string) net.Listener {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", address)
	Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func publishEcho(r *Rig, b string) api.Port {
	r.T.Helper()
	port, err := r.Ports.Publish(r.Ctx, b, EchoPort, api.PublishRequest{})
	Must(r.T, err)
	return port
}

func TestAPublishedPortIsOnLoopbackAndAConnectionWakesItsBranch(t *testing.T) {
	r := Open(t, NewHome(t))
	b := r.NewBranch()
	port := publishEcho(r, b)
	Equal(t, "the host's address", netip.MustParseAddrPort(port.Address).Addr().String(), "127.0.0.1")
	Equal(t, "the port when it is published again", publishEcho(r, b), port)
	Equal(t, "the ports of a fork", len(r.Show(r.ForkOf(b)).Ports), 0)

	r.Ask(b, branch.Hibernate)
	wantEcho(t, connect(t, port))
	Equal(t, "the state", r.Show(b).State, api.StateRunning)
}

func TestAnUnpublishOrAReleaseEndsConnectionsAndFreesTheAddress(t *testing.T) {
	r := Open(t, NewHome(t))
	b, other := r.NewBranch(), r.NewBranch()
	untouched := connect(t, publishEcho(r, other))
	wantClosedBy := func(closePort func()) {
		t.Helper()
		port := publishEcho(r, b)
		conn := connect(t, port)
		wantEcho(t, conn)
		closePort()
		occupy(t, port.Address)
		wantEnded(t, conn)
	}
	wantClosedBy(func() { Must(t, r.Ports.Unpublish(r.Ctx, b, EchoPort)) })
	faulttest.WantRefusal(t, r.Ports.Unpublish(r.Ctx, b, EchoPort), api.CodeNotFound, "not published")
	wantClosedBy(func() { r.Ask(b, branch.Release) })
	wantEcho(t, untouched)
}

func TestABranchThatLeavesForAnotherHostFreesItsAddress(t *testing.T) {
	r := Open(t, NewHome(t))
	b := r.NewBranch()
	port := publishEcho(r, b)
	r.Ports.BranchLeft(b)
	occupy(t, port.Address)
}

func TestAPublishedPortKeepsItsAddressAcrossRestarts(t *testing.T) {
	r := Open(t, NewHome(t))
	b := r.NewBranch()
	port := publishEcho(r, b)
	r = r.Restart()
	wantEcho(t, connect(t, port))

	// Another program has the address when the next daemon starts.
	Must(t, r.Engine.Stop(r.Ctx))
	r.Close()
	squatter := occupy(t, port.Address)
	r = Open(t, r.Home)
	_, err := r.Ports.Publish(r.Ctx, b, EchoPort, api.PublishRequest{})
	WantCode(t, "a publish while the address is taken", err, api.CodePortUnavailable)
	Must(t, squatter.Close())
	Equal(t, "the port once the address is free", publishEcho(r, b), port)
	wantEcho(t, connect(t, port))
}

func TestAPublishThatIsRefusedLeavesNoPort(t *testing.T) {
	r := Open(t, NewHome(t))
	b := r.NewBranch()
	publish := func(port int, address string) error {
		_, err := r.Ports.Publish(r.Ctx, b, port, api.PublishRequest{Address: address})
		return err
	}
	taken := occupy(t, "127.0.0.1:0").Addr().String()
	faulttest.WantRefusal(t, publish(80, "localhost"), api.CodeInvalidRequest, "not an address")
	WantCode(t, "a port past 65535", publish(1<<16, ""), api.CodeInvalidRequest)
	WantCode(t, "an address that is taken", publish(80, taken), api.CodePortUnavailable)
	echo := publishEcho(r, b)
	faulttest.WantRefusal(t, publish(EchoPort, taken), api.CodePortUnavailable, "already published at "+echo.Address)

	_, err := r.Engine.Orgs.Update(r.Ctx, r.ID, api.OrgSettings{Trusted: new(false)})
	Must(t, err)
	faulttest.WantRefusal(t, publish(80, "127.0.0.1:0"), api.CodeForbidden, "trusted")
	Equal(t, "the ports", len(r.Show(b).Ports), 1)

	const limit = 64
	for i := 1; i < limit; i++ {
		Must(t, publish(1000+i, ""))
	}
	faulttest.WantRefusal(t, publish(80, ""), api.CodeInvalidRequest, "64 ports")
}

func TestNoGuestIsPublishedAtThePortOfTheWebPage(t *testing.T) {
	// The first port that the host chooses turns out to be the web page's.
	webPort := 0
	r := Open(t, NewHome(t), func(cfg *engine.Config) {
		cfg.LendPort = func(_ context.Context, port int) bool {
			if webPort == 0 {
				webPort = port
			}
			return port == 0 || port != webPort
		}
	})
	b := r.NewBranch()
	address := netip.MustParseAddrPort(publishEcho(r, b).Address)
	if int(address.Port()) == webPort {
		t.Fatalf("the guest got the web page's port %d", webPort)
	}
	webAddress := netip.AddrPortFrom(address.Addr(), uint16(webPort)).String()
	_, err := r.Ports.Publish(r.Ctx, b, 80, api.PublishRequest{Address: webAddress})
	faulttest.WantRefusal(t, err, api.CodePortUnavailable, "web page")
}

func TestATunnelResumesASuspendedBranchAndEndsWhenItHibernates(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		conn, err := r.Tunnels.Dial(r.Ctx, b, "LocalHost", EchoPort)
		Must(t, err)
		defer conn.Close()
		r.Ask(b, branch.Suspend)
		wantEcho(t, conn)
		Equal(t, "the state", r.Show(b).State, api.StateRunning)
		r.Ask(b, branch.Hibernate)
		wantEnded(t, conn)
	})
}

func TestOnlyATunnelThatCarriesBytesKeepsItsBranchAwake(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		_, err := r.Branches.Update(r.Ctx, b, api.Policies{IdleMS: new(time.Minute.Milliseconds())})
		Must(t, err)
		conn, err := r.Tunnels.Dial(r.Ctx, b, "", EchoPort)
		Must(t, err)
		defer conn.Close()
		for range 10 {
			time.Sleep(30 * time.Second)
			Equal(t, "the state while it is used", r.Show(b).State, api.StateRunning)
			wantEcho(t, conn)
		}
		time.Sleep(time.Hour)
		Equal(t, "the state once it is silent", r.Show(b).State, api.StateHibernated)
	})
}

func TestATunnelThatCannotBeOpenedSaysWhy(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		_, err := r.Tunnels.Dial(r.Ctx, b, "", 80)
		faulttest.WantRefusal(t, err, api.CodePortUnavailable, "cannot reach port 80 in "+b)
		_, err = r.Tunnels.Dial(r.Ctx, b, "nowhere.invalid", EchoPort)
		WantCode(t, "a name that does not resolve", err, api.CodePortUnavailable)
		_, err = r.Tunnels.Dial(r.Ctx, b, "", 1<<16+EchoPort)
		WantCode(t, "a port past 65535", err, api.CodeInvalidRequest)
		r.Ask(b, branch.Release)
		_, err = r.Tunnels.Dial(r.Ctx, b, "", EchoPort)
		WantCode(t, "a released branch", err, api.CodeBranchReleased)
	})
}
