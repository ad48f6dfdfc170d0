package access

import (
	"context"
	"crypto/rand"
	"errors"
	"net/netip"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
)

// Listen wakes a branch, and listens inside it at a TCP port, or at a free one for 0. host is
// localhost, an IP address of the guest, or * or empty for all of them. The connections never enter
// the guest's network, so its egress rules do not apply. The caller must close the listener.
func (t *Tunnels) Listen(ctx context.Context, ref, host string, port int) (*runner.Listener, error) {
	if err := validate.Port(port); err != nil && port != 0 {
		return nil, err
	}
	where := guestproto.StreamOpen{Port: uint16(port)}
	switch address, err := netip.ParseAddr(host); {
	case err == nil:
		where.Address = address.Unmap().AsSlice()
	case host == "" || host == "*":
		where.Address = netip.IPv4Unspecified().AsSlice()
	case !strings.EqualFold(host, "localhost"):
		return nil, fault.Invalid("%.200q is not an address to listen on", host).
			WithHint("Give localhost, an IP address of the guest, or * for all of them.")
	}
	listener, err := t.runner.Listen(ctx, ref, where)
	if reason, refused := errors.AsType[guestproto.ClosedError](err); refused {
		return nil, api.Errorf(api.CodePortUnavailable, "cannot listen at port %d in %s: %v", port, ref, reason).
			WithHint("Choose another port, or 0 for a free one.")
	}
	return listener, explainOlderAgent(err, ref)
}

// ListenPrivately is like Listen, for a new Unix socket to which only one user and root can connect.
// An empty user is the image's. The socket is not on the disk, and no diff shows it.
func (t *Tunnels) ListenPrivately(ctx context.Context, ref, user string) (_ *runner.Listener, path string, _ error) {
	where := guestproto.StreamOpen{Socket: rand.Text(), User: user}
	listener, err := t.runner.Listen(ctx, ref, where)
	if reason, refused := errors.AsType[guestproto.ClosedError](err); refused {
		return nil, "", api.Errorf(api.CodePortUnavailable, "cannot make a socket in %s: %v", ref, reason).
			WithHint("Check that the user exists, and that /dev can be written.")
	}
	return listener, guestproto.SocketPrefix + where.Socket, explainOlderAgent(err, ref)
}

// explainOlderAgent gives a code to guestlink.ErrCannotListen. Other errors pass unchanged.
func explainOlderAgent(err error, ref string) error {
	if !errors.Is(err, guestlink.ErrCannotListen) {
		return err
	}
	return api.Errorf(api.CodePortUnavailable, "%s was booted by an earlier release, which cannot listen for a client", ref).
		WithHint("Run `ramet fork --cold %s`, and use that fork.", ref)
}
