// Package sshd serves SSH for an org's branches. The connections end on the host, so a guest needs
// no SSH server, and a connection survives the branch's commits and sleeps.
//
// Start at connection.serve, which handles one connection. session.go runs a command, a shell or SFTP,
// forward.go serves `ssh -L`, reverse.go serves -R and -A, and fleet.go relays a connection to the host
// that owns the branch.
package sshd

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"log/slog"
	"net"
	"net/netip"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/access"
	"github.com/ramet-vm/ramet/internal/engine/runner"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/relay"
)

// handshakeLimit is how long a client has to authenticate.
const handshakeLimit = 2 * time.Minute

// clientKey is the name under which a connection's permissions hold the client's ssh.PublicKey.
type clientKey struct{}

// Router says which host has a branch. fleet.Router documents the method.
type Router interface {
	Route(ctx context.Context, ref string, wakes bool) (*fleet.Peer, error)
}

// Server serves SSH for all orgs. It is safe for concurrent use.
type Server struct {
	Gate   *engine.Gate
	Router Router
	Log    *slog.Logger
	// HostKey returns the key with which the server proves itself.
	HostKey func(context.Context) (ssh.Signer, error)
}

// Listen serves a listener's clients until ctx ends. Each logs in as [ORG=][USER@]BRANCH.
func (s *Server) Listen(ctx context.Context, listener net.Listener) {
	stopWatching := context.AfterFunc(ctx, func() { _ = listener.Close() })
	defer stopWatching()
	var clients sync.WaitGroup
	defer clients.Wait()
	relay.Accept(listener, func(conn net.Conn) {
		clients.Go(func() { connection{server: s}.serve(ctx, conn) })
	})
}

// Serve serves one client of a given branch, whose login is only a user's name. It closes conn.
func (s *Server) Serve(ctx context.Context, conn net.Conn, orgID, branch string) {
	connection{server: s, orgID: orgID, branch: branch}.serve(ctx, conn)
}

// connection is what is known of a client before it logs in.
type connection struct {
	server *Server
	// orgID and branch are empty if the client's login has to name them.
	orgID  string
	branch string
}

// orgParts is the parts of an org that a client who has logged in can use.
type orgParts struct {
	Branches *runner.Branches
	Execs    *runner.Execs
	Streams  *runner.Streams
	Tunnels  *access.Tunnels
}

// target is the branch, and the user in it, that an authenticated client has logged in to.
type target struct {
	org    orgParts
	branch string
	// user is empty for the image's user.
	user string
	// from is the client's address.
	from netip.AddrPort
	// log names the client and the target in each line.
	log *slog.Logger
}

// serve serves one connection until it or ctx ends, and closes it.
func (c connection) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	hostKey, err := c.server.HostKey(ctx)
	if err != nil {
		return
	}
	client, newChannels, requests, err := c.handshake(ctx, conn, hostKey)
	if err != nil {
		return
	}
	orgID, login := c.splitLogin(client.User())
	key := client.Permissions.ExtraData[clientKey{}].(ssh.PublicKey)
	admitted, leave, err := c.enter(ctx, orgID, key, hostKey)
	if err != nil {
		return
	}
	defer leave()

	ctx, hangUp := context.WithCancel(admitted)
	defer hangUp()
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stopWatching()

	t := c.findTarget(ctx, login)
	t.from = c.clientAddress(client, isHostKey(key, hostKey))
	t.log = c.server.Log.With("org", orgID, "branch", t.branch, "user", cmp.Or(t.user, api.SSHImageUser),
		"ssh_key", ssh.FingerprintSHA256(key), "from", t.from.String())
	t.log.Info("ssh login")
	defer func() {
		if why := context.Cause(admitted); why != nil && !errors.Is(why, context.Canceled) {
			t.log.Info("ssh connection cut off", "reason", why.Error())
		}
	}()

	fromClient := incoming{requests: requests, newChannels: newChannels}
	const wakes = true
	owner, err := c.server.Router.Route(ctx, t.branch, wakes)
	if owner != nil {
		err = t.relayToOwner(ctx, owner, hostKey, client, fromClient, hangUp)
	} else if err == nil {
		t.serveHere(ctx, client, fromClient)
	}
	if err != nil {
		fromClient.refuseAll(err)
	}
}

// serveHere serves a client of one of this host's branches, until the client's connection ends.
func (t target) serveHere(ctx context.Context, client ssh.Conn, fromClient incoming) {
	ctx, hangUp := context.WithCancel(ctx)
	reverse := newReverseForwards(ctx, t, client)
	defer reverse.goroutines.Wait()
	var channels sync.WaitGroup
	defer channels.Wait()
	defer hangUp()
	fromClient.dispatch(reverse.handle, func(newChannel ssh.NewChannel) {
		switch newChannel.ChannelType() {
		case "session":
			channels.Go(func() { t.serveSession(ctx, newChannel, reverse) })
		case "direct-tcpip":
			channels.Go(func() { t.serveForward(ctx, newChannel) })
		default:
			_ = newChannel.Reject(ssh.UnknownChannelType, "Ramet serves sessions, and forwards to TCP ports")
		}
	})
}

// clientAddress returns where a client connects from. One that comes through the API may have no IP
// address, or a proxy's, so it counts as the loopback. relayed says that another host passes the client on.
func (c connection) clientAddress(client ssh.ConnMetadata, relayed bool) netip.AddrPort {
	var text string
	switch {
	case relayed:
		text = strings.TrimPrefix(string(client.ClientVersion()), relayVersionPrefix)
	case c.branch == "":
		text = client.RemoteAddr().String()
	}
	if address, err := netip.ParseAddrPort(text); err == nil {
		return address
	}
	return netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 0)
}

func isHostKey(key ssh.PublicKey, hostKey ssh.Signer) bool {
	return bytes.Equal(key.Marshal(), hostKey.PublicKey().Marshal())
}

// handshake authenticates a client. It gives up after handshakeLimit, or when ctx ends.
func (c connection) handshake(
	ctx context.Context, conn net.Conn, hostKey ssh.Signer,
) (*ssh.ServerConn, <-chan ssh.NewChannel, <-chan *ssh.Request, error) {
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(client ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			orgID, _ := c.splitLogin(client.User())
			_, leave, err := c.enter(ctx, orgID, key, hostKey)
			if err != nil {
				return nil, err
			}
			leave()
			// A client may offer several keys. The connection gets the permissions of the key that it proves.
			return &ssh.Permissions{ExtraData: map[any]any{clientKey{}: key}}, nil
		},
	}
	config.AddHostKey(hostKey)

	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stopWatching()
	// Setting a deadline fails only on a closed connection, on which the handshake fails too.
	_ = conn.SetDeadline(time.Now().Add(handshakeLimit))
	client, newChannels, requests, err := ssh.NewServerConn(conn, config)
	_ = conn.SetDeadline(time.Time{})
	return client, newChannels, requests, err
}

// enter starts a call in an org, if that org exists and accepts the key. The context that it returns
// ends when the key or the org is removed. Unless it fails, leave must be called when the call is over.
func (c connection) enter(
	ctx context.Context, orgID string, key ssh.PublicKey, hostKey ssh.Signer,
) (_ context.Context, leave func(), _ error) {
	ctx, leaveOrg, err := c.server.Gate.Enter(ctx, orgID)
	if err != nil {
		return ctx, nil, err
	}
	// Another host of the fleet logs in with the host key when it relays a client. That host ends the
	// connection if the client's key is removed.
	if isHostKey(key, hostKey) {
		return ctx, leaveOrg, nil
	}
	ctx, logOut, err := engine.CallerOf(ctx).Org.SSHKeys.Logins.Begin(ctx, key)
	if err != nil {
		leaveOrg()
		return ctx, nil, err
	}
	return ctx, func() {
		logOut()
		leaveOrg()
	}, nil
}

// splitLogin returns the org that a login is for, and the rest of the login.
func (c connection) splitLogin(login string) (orgID, rest string) {
	if c.orgID != "" {
		return c.orgID, login
	}
	if orgID, rest, found := strings.Cut(login, "="); found {
		return orgID, rest
	}
	return api.DefaultOrg, login
}

// findTarget interprets a login from which the org has been removed. It does not fail if the branch
// is unknown: each channel then reports that to the client.
func (c connection) findTarget(ctx context.Context, login string) target {
	o := engine.CallerOf(ctx).Org
	org := orgParts{Branches: o.Branches, Execs: o.Execs, Streams: o.Streams, Tunnels: o.Tunnels}
	t := target{org: org, branch: c.branch, user: login}
	if c.branch == "" {
		t.user, t.branch = splitUserAndBranch(ctx, org.Branches, login)
	}
	if t.user == api.SSHImageUser {
		t.user = ""
	}
	// Using the id keeps the connection on this branch, even if another one later takes its name.
	if b, err := org.Branches.Get(ctx, t.branch); err == nil {
		t.branch = b.ID
	}
	return t
}

// splitUserAndBranch splits [USER@]BRANCH. A branch's name may itself contain an @, so the whole
// login is first tried as a branch.
func splitUserAndBranch(ctx context.Context, branches *runner.Branches, login string) (user, branch string) {
	user, branch, found := strings.Cut(login, "@")
	if !found {
		return "", login
	}
	if _, err := branches.Get(ctx, login); err == nil {
		return "", login
	}
	return user, branch
}
