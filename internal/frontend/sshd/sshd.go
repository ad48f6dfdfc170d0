// Package sshd serves SSH for an org's branches. The connections end on the host, so a guest needs
// no SSH server, and a connection survives the branch's commits and sleeps.
//
// Start at server.serve, which handles one connection. session.go runs a command, a shell or SFTP,
// forward.go serves `ssh -L`, and fleet.go relays a connection to the host that owns the branch.
package sshd

import (
	"bytes"
	"context"
	"errors"
	"net"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/relay"
)

// handshakeLimit is how long a client has to authenticate.
const handshakeLimit = 2 * time.Minute

var errUnknownKey = errors.New("the key is not the org's")

// Listen serves a listener's clients until ctx ends. Each logs in as [ORG=][USER@]BRANCH.
func Listen(ctx context.Context, e *engine.Engine, listener net.Listener) {
	stopWatching := context.AfterFunc(ctx, func() { _ = listener.Close() })
	defer stopWatching()
	var clients sync.WaitGroup
	defer clients.Wait()
	s := server{engine: e}
	relay.Accept(listener, func(conn net.Conn) {
		clients.Go(func() { s.serve(ctx, conn) })
	})
}

// Serve serves one client of a given branch, whose login is only a user's name. It closes conn.
func Serve(ctx context.Context, org *engine.Org, conn net.Conn, branch string) {
	server{engine: org.Engine, orgID: org.ID(), branch: branch}.serve(ctx, conn)
}

// server serves SSH connections.
type server struct {
	engine *engine.Engine
	// orgID and branch are empty if the client's login has to name them.
	orgID  string
	branch string
}

// target is the branch, and the user in it, that an authenticated client has logged in to.
type target struct {
	org    *engine.Org
	branch string
	// user is empty for the image's user.
	user string
}

// serve serves one connection until it or ctx ends, and closes it.
func (s server) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	hostKey, err := s.engine.HostKey(ctx)
	if err != nil {
		return
	}
	client, newChannels, requests, err := s.handshake(ctx, conn, hostKey)
	if err != nil {
		return
	}
	orgID, login := s.splitLogin(client.User())
	ctx, leave, err := s.engine.Enter(ctx, orgID)
	if err != nil {
		return
	}
	defer leave()

	ctx, hangUp := context.WithCancel(ctx)
	var channels sync.WaitGroup
	defer channels.Wait()
	defer hangUp()
	stopWatching := context.AfterFunc(ctx, func() { _ = conn.Close() })
	defer stopWatching()
	channels.Go(func() { ssh.DiscardRequests(requests) })

	t := s.findTarget(ctx, login)
	const wakes = true
	owner, err := t.org.Route(ctx, t.branch, wakes)
	if owner != nil {
		err = t.relayToOwner(ctx, owner, hostKey, newChannels, hangUp)
	}
	for newChannel := range newChannels {
		switch {
		case err != nil:
			// The client sees why its branch cannot be reached as the refusal of each channel.
			_ = newChannel.Reject(ssh.ConnectionFailed, err.Error())
		case newChannel.ChannelType() == "session":
			channels.Go(func() { t.serveSession(ctx, newChannel) })
		case newChannel.ChannelType() == "direct-tcpip":
			channels.Go(func() { t.serveForward(ctx, newChannel) })
		default:
			_ = newChannel.Reject(ssh.UnknownChannelType, "Ramet serves sessions and local forwards")
		}
	}
}

// handshake authenticates a client. It gives up after handshakeLimit, or when ctx ends.
func (s server) handshake(
	ctx context.Context, conn net.Conn, hostKey ssh.Signer,
) (*ssh.ServerConn, <-chan ssh.NewChannel, <-chan *ssh.Request, error) {
	config := &ssh.ServerConfig{
		PublicKeyCallback: func(client ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
			return nil, s.checkKey(ctx, client.User(), key, hostKey)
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

// checkKey returns errUnknownKey unless the login's org exists and accepts the key.
func (s server) checkKey(ctx context.Context, login string, key ssh.PublicKey, hostKey ssh.Signer) error {
	orgID, _ := s.splitLogin(login)
	ctx, leave, err := s.engine.Enter(ctx, orgID)
	if err != nil {
		return errUnknownKey
	}
	defer leave()
	// Another host of the fleet logs in with the host key when it relays a client.
	isPeer := bytes.Equal(key.Marshal(), hostKey.PublicKey().Marshal())
	if !isPeer && !engine.CallerOf(ctx).Org.Authorized(ctx, key) {
		return errUnknownKey
	}
	return nil
}

// splitLogin returns the org that a login is for, and the rest of the login.
func (s server) splitLogin(login string) (orgID, rest string) {
	if s.orgID != "" {
		return s.orgID, login
	}
	if orgID, rest, found := strings.Cut(login, "="); found {
		return orgID, rest
	}
	return api.DefaultOrg, login
}

// findTarget interprets a login from which the org has been removed. It does not fail if the branch
// is unknown: each channel then reports that to the client.
func (s server) findTarget(ctx context.Context, login string) target {
	org := engine.CallerOf(ctx).Org
	t := target{org: org, branch: s.branch, user: login}
	if s.branch == "" {
		t.user, t.branch = splitUserAndBranch(ctx, org, login)
	}
	if t.user == api.SSHImageUser {
		t.user = ""
	}
	// Using the id keeps the connection on this branch, even if another one later takes its name.
	if b, err := org.Branch(ctx, t.branch); err == nil {
		t.branch = b.ID
	}
	return t
}

// splitUserAndBranch splits [USER@]BRANCH. A branch's name may itself contain an @, so the whole
// login is first tried as a branch.
func splitUserAndBranch(ctx context.Context, org *engine.Org, login string) (user, branch string) {
	user, branch, found := strings.Cut(login, "@")
	if !found {
		return "", login
	}
	if _, err := org.Branch(ctx, login); err == nil {
		return "", login
	}
	return user, branch
}
