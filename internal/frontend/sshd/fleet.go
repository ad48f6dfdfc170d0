package sshd

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/fleet"
)

// relayVersionPrefix and the client's address make the version text of a host that relays a client.
const relayVersionPrefix = "SSH-2.0-Ramet "

// relayToOwner opens a second SSH connection, to the host that owns the branch, and relays the
// client's requests and both ends' channels over it. It logs in there with the host key, which only
// the fleet's hosts have. hangUp must end the client's connection, and is called when the second
// connection ends.
func (t target) relayToOwner(
	ctx context.Context, owner *fleet.Peer, hostKey ssh.Signer, client ssh.Conn, fromClient incoming, hangUp func(),
) error {
	return owner.Tunnel(ctx, "/v1/branches/"+t.branch+"/ssh", func(conn net.Conn) error {
		upstream, ownerChannels, ownerRequests, err := ssh.NewClientConn(conn, "", &ssh.ClientConfig{
			User:            cmp.Or(t.user, api.SSHImageUser),
			Auth:            []ssh.AuthMethod{ssh.PublicKeys(hostKey)},
			HostKeyCallback: ssh.FixedHostKey(hostKey.PublicKey()),
			ClientVersion:   relayVersionPrefix + t.from.String(),
		})
		if err != nil {
			return err
		}
		var relays sync.WaitGroup
		defer relays.Wait()
		defer upstream.Close()
		// replying is held while a request of the client's waits for the owner's reply.
		var replying sync.Mutex
		relays.Go(func() { ssh.DiscardRequests(ownerRequests) })
		relays.Go(func() {
			defer hangUp()
			for newChannel := range ownerChannels {
				relays.Go(func() {
					// A connection to a port of -R must not overtake the reply that names the port.
					replying.Lock()
					replying.Unlock() //nolint:staticcheck // The lock is only waited for.
					relayChannel(client, newChannel)
				})
			}
		})
		fromClient.dispatch(
			func(request *ssh.Request) {
				replying.Lock()
				defer replying.Unlock()
				relayRequest(upstream, request)
			},
			func(newChannel ssh.NewChannel) { relays.Go(func() { relayChannel(upstream, newChannel) }) },
		)
		return nil
	})
}

// relayRequest passes a global request on, and its reply back. A failure counts as a refusal.
func relayRequest(to ssh.Conn, request *ssh.Request) {
	ok, reply, _ := to.SendRequest(request.Type, request.WantReply, request.Payload)
	_ = request.Reply(ok, reply)
}

// channelEnd is one of the two channels that a relay joins.
type channelEnd struct {
	ssh.Channel
	requests <-chan *ssh.Request
	// replying, unless it is nil, is held while a request from this end waits for its reply.
	// The channel is not closed meanwhile.
	replying *sync.Mutex
}

// relayChannel opens on one connection the channel that the other connection asks for, and joins the two.
func relayChannel(to ssh.Conn, newChannel ssh.NewChannel) {
	openedChannel, openedRequests, err := to.OpenChannel(newChannel.ChannelType(), newChannel.ExtraData())
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		_ = newChannel.Reject(refusal.Reason, refusal.Message)
		return
	}
	if err != nil {
		_ = newChannel.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	askerChannel, askerRequests, err := newChannel.Accept()
	if err != nil {
		_ = openedChannel.Close()
		return
	}
	opened := channelEnd{Channel: openedChannel, requests: openedRequests}
	// Without this lock, the end of a quick command could overtake the reply to its start.
	asker := channelEnd{Channel: askerChannel, requests: askerRequests, replying: new(sync.Mutex)}

	var onward sync.WaitGroup
	onward.Go(func() { asker.copyTo(opened) })
	opened.copyTo(asker)
	onward.Wait()
}

// copyTo passes on this end's data and requests until it is closed, and then closes the other end.
// It ignores errors, because each means that one of the two channels has ended.
func (e channelEnd) copyTo(other channelEnd) {
	var data sync.WaitGroup
	data.Go(func() {
		var stderr sync.WaitGroup
		stderr.Go(func() { _, _ = io.Copy(other.Stderr(), e.Stderr()) })
		_, _ = io.Copy(other.Channel, e.Channel)
		stderr.Wait()
		_ = other.CloseWrite()
	})
	for request := range e.requests {
		e.locked(func() {
			ok, _ := other.SendRequest(request.Type, request.WantReply, request.Payload)
			_ = request.Reply(ok, nil)
		})
	}
	data.Wait()
	other.locked(func() { _ = other.Close() })
}

// locked calls do while it holds e.replying, if this end has that lock.
func (e channelEnd) locked(do func()) {
	if e.replying != nil {
		e.replying.Lock()
		defer e.replying.Unlock()
	}
	do()
}
