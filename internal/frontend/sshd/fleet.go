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
	"github.com/ramet-vm/ramet/internal/engine"
)

// passOn joins a client's channels to those of a second connection, to the branch's
// owner. That one is opened with the host key, which only the fleet has.
func (c connection) passOn(ctx context.Context, owner *engine.Peer, hostKey ssh.Signer, opens <-chan ssh.NewChannel, hangUp func()) error {
	return owner.Tunnel(ctx, "/v1/branches/"+c.branch+"/ssh", func(conn net.Conn) error {
		inner, theirs, requests, err := ssh.NewClientConn(conn, "", &ssh.ClientConfig{
			User: cmp.Or(c.user, api.SSHImageUser), Auth: []ssh.AuthMethod{ssh.PublicKeys(hostKey)}, HostKeyCallback: ssh.FixedHostKey(hostKey.PublicKey()),
		})
		if err != nil {
			return err
		}
		var channels sync.WaitGroup
		defer channels.Wait()
		client := ssh.NewClient(inner, theirs, requests)
		defer client.Close()
		channels.Go(func() {
			_ = client.Wait()
			hangUp()
		})
		for open := range opens {
			channels.Go(func() { bridge(client, open) })
		}
		return nil
	})
}

func bridge(owner *ssh.Client, open ssh.NewChannel) {
	far, farRequests, err := owner.OpenChannel(open.ChannelType(), open.ExtraData())
	if refusal, ok := errors.AsType[*ssh.OpenChannelError](err); ok {
		_ = open.Reject(refusal.Reason, refusal.Message)
		return
	} else if err != nil {
		_ = open.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	near, nearRequests, err := open.Accept()
	if err != nil {
		_ = far.Close()
		return
	}
	var replying sync.Mutex // or a quick command's end could overtake the reply to its start
	var both sync.WaitGroup
	both.Go(func() { pass(far, near, nearRequests, &replying, new(sync.Mutex)) })
	pass(near, far, farRequests, new(sync.Mutex), &replying)
	both.Wait()
}

// pass carries one direction of a channel to its end. It holds own through each request,
// and closes only while it has other.
func pass(to, from ssh.Channel, requests <-chan *ssh.Request, own, other *sync.Mutex) {
	var data sync.WaitGroup
	data.Go(func() {
		var stderr sync.WaitGroup
		stderr.Go(func() { _, _ = io.Copy(to.Stderr(), from.Stderr()) })
		_, _ = io.Copy(to, from) // whose failure is the end of the channel
		stderr.Wait()
		_ = to.CloseWrite()
	})
	for r := range requests {
		own.Lock()
		ok, _ := to.SendRequest(r.Type, r.WantReply, r.Payload)
		_ = r.Reply(ok, nil)
		own.Unlock()
	}
	data.Wait()
	other.Lock()
	defer other.Unlock()
	_ = to.Close()
}
