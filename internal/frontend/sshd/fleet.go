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

// relayToOwner opens a second SSH connection, to the host that owns the branch, and relays each of
// the client's channels over it. It logs in there with the host key, which only the fleet's hosts
// have. hangUp must end the client's connection, and is called when the second connection ends.
func (t target) relayToOwner(
	ctx context.Context, owner *fleet.Peer, hostKey ssh.Signer, newChannels <-chan ssh.NewChannel, hangUp func(),
) error {
	return owner.Tunnel(ctx, "/v1/branches/"+t.branch+"/ssh", func(conn net.Conn) error {
		ownerConn, ownerChannels, ownerRequests, err := ssh.NewClientConn(conn, "", &ssh.ClientConfig{
			User:            cmp.Or(t.user, api.SSHImageUser),
			Auth:            []ssh.AuthMethod{ssh.PublicKeys(hostKey)},
			HostKeyCallback: ssh.FixedHostKey(hostKey.PublicKey()),
		})
		if err != nil {
			return err
		}
		var relays sync.WaitGroup
		defer relays.Wait()
		upstream := ssh.NewClient(ownerConn, ownerChannels, ownerRequests)
		defer upstream.Close()
		relays.Go(func() {
			_ = upstream.Wait()
			hangUp()
		})
		for newChannel := range newChannels {
			relays.Go(func() { relayChannel(upstream, newChannel) })
		}
		return nil
	})
}

// channelEnd is one of the two channels that a relay joins.
type channelEnd struct {
	ssh.Channel
	requests <-chan *ssh.Request
	// replying, unless it is nil, is held while a request from this end waits for its reply.
	// The channel is not closed meanwhile.
	replying *sync.Mutex
}

// relayChannel opens on the owner the channel that the client asks for, and joins the two.
func relayChannel(upstream *ssh.Client, newChannel ssh.NewChannel) {
	ownerChannel, ownerRequests, err := upstream.OpenChannel(newChannel.ChannelType(), newChannel.ExtraData())
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		_ = newChannel.Reject(refusal.Reason, refusal.Message)
		return
	}
	if err != nil {
		_ = newChannel.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	clientChannel, clientRequests, err := newChannel.Accept()
	if err != nil {
		_ = ownerChannel.Close()
		return
	}
	owner := channelEnd{Channel: ownerChannel, requests: ownerRequests}
	// Without this lock, the end of a quick command could overtake the reply to its start.
	client := channelEnd{Channel: clientChannel, requests: clientRequests, replying: new(sync.Mutex)}

	var toOwner sync.WaitGroup
	toOwner.Go(func() { client.copyTo(owner) })
	owner.copyTo(client)
	toOwner.Wait()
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
