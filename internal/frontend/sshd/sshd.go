// Package sshd serves SSH for an org's branches. Connections end on the host, so
// a guest needs no server, and they last through its commits and sleeps.
package sshd

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/relay"
)

// handshakeLimit is how long a client has to prove itself.
const handshakeLimit = 2 * time.Minute

// connection is a client whose key is the org's.
type connection struct {
	org          *engine.Org
	branch, user string // an empty user is the image's
}

// Listen serves a listener's clients until ctx ends. Each logs in as [ORG=][USER@]BRANCH.
func Listen(ctx context.Context, e *engine.Engine, listener net.Listener) {
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()
	var clients sync.WaitGroup
	defer clients.Wait()
	relay.Accept(listener, func(conn net.Conn) {
		clients.Go(func() {
			serve(ctx, e, conn, "", func(login string) (org, rest string) {
				if org, rest, ok := strings.Cut(login, "="); ok {
					return org, rest
				}
				return api.DefaultOrg, login
			})
		})
	})
}

// Serve serves one client, who logs in as a user of a branch, and closes conn.
func Serve(ctx context.Context, org *engine.Org, conn net.Conn, branch string) {
	serve(ctx, org.Engine, conn, branch, func(login string) (string, string) { return org.ID(), login })
}

var errKey = errors.New("the key is not the org's")

func serve(ctx context.Context, e *engine.Engine, conn net.Conn, branch string, split func(login string) (org, rest string)) {
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	hostKey, err := e.HostKey(ctx)
	if err != nil {
		return
	}
	config := &ssh.ServerConfig{PublicKeyCallback: func(client ssh.ConnMetadata, key ssh.PublicKey) (*ssh.Permissions, error) {
		org, _ := split(client.User())
		ctx, leave, err := e.Enter(ctx, org)
		if err != nil {
			return nil, errKey
		}
		defer leave()
		if !bytes.Equal(key.Marshal(), hostKey.PublicKey().Marshal()) && !engine.CallerOf(ctx).Org.Authorized(ctx, key) { // as for passOn
			return nil, errKey
		}
		return nil, nil
	}}
	config.AddHostKey(hostKey)
	_ = conn.SetDeadline(time.Now().Add(handshakeLimit))
	client, opens, requests, err := ssh.NewServerConn(conn, config)
	if err != nil {
		return
	}
	_ = conn.SetDeadline(time.Time{})
	org, login := split(client.User())
	ctx, leave, err := e.Enter(ctx, org)
	if err != nil {
		return
	}
	defer leave()
	ctx, cancel := context.WithCancel(ctx)
	var channels sync.WaitGroup
	defer channels.Wait()
	defer cancel()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	channels.Go(func() { ssh.DiscardRequests(requests) })
	c := identify(ctx, engine.CallerOf(ctx).Org, branch, login)
	owner, err := c.org.Route(ctx, c.branch, true)
	if owner != nil {
		err = c.passOn(ctx, owner, hostKey, opens, cancel)
	}
	for open := range opens {
		if err != nil {
			_ = open.Reject(ssh.ConnectionFailed, err.Error())
			continue
		}
		switch open.ChannelType() {
		case "session":
			channels.Go(func() { c.session(ctx, open) })
		case "direct-tcpip":
			channels.Go(func() { c.forward(ctx, open) })
		default:
			_ = open.Reject(ssh.UnknownChannelType, "Ramet serves sessions and local forwards")
		}
	}
}

func identify(ctx context.Context, org *engine.Org, branch, login string) connection {
	c := connection{org: org, branch: branch, user: login}
	if branch == "" {
		// A branch's name may have an @ too.
		c.branch, c.user = login, ""
		if _, err := org.Branch(ctx, login); err != nil && strings.Contains(login, "@") {
			c.user, c.branch, _ = strings.Cut(login, "@")
		}
	}
	if c.user == api.SSHImageUser {
		c.user = ""
	}
	// From here on it is this branch, whoever gets its name.
	if b, err := org.Branch(ctx, c.branch); err == nil {
		c.branch = b.ID
	}
	return c
}

// forward serves `ssh -L`.
func (c connection) forward(ctx context.Context, open ssh.NewChannel) {
	var to struct {
		Host       string
		Port       uint32
		Origin     string
		OriginPort uint32
	}
	var guest relay.Conn
	err := ssh.Unmarshal(open.ExtraData(), &to)
	if err == nil {
		guest, err = c.org.Dial(ctx, c.branch, to.Host, int(to.Port))
	}
	if err != nil {
		_ = open.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer guest.Close()
	channel, requests, err := open.Accept()
	if err != nil {
		return
	}
	// The requests end when the client has closed the channel. What it sent before
	// is still passed on.
	var watcher sync.WaitGroup
	defer watcher.Wait()
	drained := make(chan struct{})
	watcher.Go(func() {
		ssh.DiscardRequests(requests)
		select {
		case <-drained:
		case <-ctx.Done():
		}
		_ = guest.Close()
	})
	relay.Join(&endWatcher{channel, sync.OnceFunc(func() { close(drained) })}, guest)
}

// endWatcher is a channel that tells when its reading has ended.
type endWatcher struct {
	ssh.Channel
	ended func()
}

func (w *endWatcher) Read(p []byte) (int, error) {
	n, err := w.Channel.Read(p)
	if errors.Is(err, io.EOF) {
		w.ended()
	}
	return n, err
}

func (w *endWatcher) Close() error {
	w.ended()
	return w.Channel.Close()
}
