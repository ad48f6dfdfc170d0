package access

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/netip"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/relay"
)

// Tunnels opens byte streams into an org's branches. It is safe for concurrent use.
type Tunnels struct{ runner *runner.Runner }

// NewTunnels returns the Tunnels of a Runner.
func NewTunnels(r *runner.Runner) *Tunnels { return &Tunnels{runner: r} }

// Dial wakes a branch, and connects from inside it to a TCP port. An empty host is the guest itself.
// The connection fails when the branch sleeps.
func (t *Tunnels) Dial(ctx context.Context, ref, host string, port int) (relay.Conn, error) {
	if err := validate.Port(port); err != nil {
		return nil, err
	}
	v, err := t.runner.Visit(ctx, ref)
	if err != nil {
		return nil, err
	}
	defer v.Leave()
	open := guestproto.StreamOpen{Port: uint16(port)}
	if address, err := netip.ParseAddr(host); err == nil {
		open.Address = address.AsSlice()
	} else if host != "" && !strings.EqualFold(host, "localhost") {
		found, err := v.Machine.Network().Lookup(ctx, host)
		if err != nil {
			return nil, api.Errorf(api.CodePortUnavailable, "%v", err).
				WithHint("Check the name, and `ramet network %s`.", ref)
		}
		open.Address = found[0].AsSlice()
	}
	conn, err := v.Open(ctx, open)
	if reason, ok := errors.AsType[guestproto.ClosedError](err); ok {
		return nil, api.Errorf(api.CodePortUnavailable, "cannot reach port %d in %s: %v", port, ref, reason).
			WithHint("Start the server first. It may listen on any of the guest's addresses.")
	}
	return conn, err
}

// ServeSFTP joins a client to an SFTP server in the guest, and commits the branch at the end. An empty
// user is the image's.
func (t *Tunnels) ServeSFTP(ctx context.Context, ref, user string, client io.ReadWriter) error {
	v, err := t.runner.Visit(ctx, ref)
	if err != nil {
		return err
	}
	defer v.Leave()
	if err := v.BeginStep(ctx); err != nil {
		return err
	}
	server, err := v.Open(
		ctx,
		guestproto.StreamOpen{Service: guestproto.ServiceSFTP, User: cmp.Or(user, v.Image.User), WorkDir: v.Image.WorkDir},
	)
	if err != nil {
		return explainNoSFTP(err)
	}
	defer server.Close()
	stopWatching := context.AfterFunc(ctx, func() { _ = server.Close() })
	defer stopWatching()

	endWork := v.Machine.Link().BeginWork()
	// This goroutine ends when the caller closes the client.
	go func() { _ = relay.Copy(server, client) }()
	_, copyErr := io.Copy(client, server)
	endWork()
	// A session that broke off may have changed files too.
	if _, err := commitFiles(ctx, v, "sftp", nil); err != nil {
		return err
	}
	return copyErr
}

// explainNoSFTP gives a code to a guest's refusal to start an SFTP server. Other errors pass unchanged.
func explainNoSFTP(err error) error {
	reason, refused := errors.AsType[guestproto.ClosedError](err)
	switch {
	case !refused:
		return err
	case strings.HasPrefix(string(reason), guestproto.UnknownUserPrefix):
		return api.Errorf(api.CodeInvalidUser, "%v", reason).WithHint("Add the user first, with useradd, or give a number.")
	}
	return api.Errorf(api.CodeFileFailed, "the guest cannot start SFTP: %v", reason).
		WithHint("End some of its processes, or restore an earlier commit.")
}
