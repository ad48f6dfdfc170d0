package sshd

import (
	"context"
	"errors"
	"io"
	"sync"

	"golang.org/x/crypto/ssh"

	"github.com/ramet-vm/ramet/internal/relay"
)

// serveForward joins a channel of `ssh -L` to a TCP connection in the guest.
func (t target) serveForward(ctx context.Context, newChannel ssh.NewChannel) {
	guest, err := t.dial(ctx, newChannel.ExtraData())
	if err != nil {
		_ = newChannel.Reject(ssh.ConnectionFailed, err.Error())
		return
	}
	defer guest.Close()
	channel, requests, err := newChannel.Accept()
	if err != nil {
		return
	}
	join(ctx, channel, requests, guest)
}

// join copies between a channel and a connection in the guest, and then closes both.
func join(ctx context.Context, channel ssh.Channel, requests <-chan *ssh.Request, guest relay.Conn) {
	drained := make(chan struct{})
	var closer sync.WaitGroup
	defer closer.Wait()
	closer.Go(func() {
		// The requests end when the client closes the channel. The bytes that it sent before that
		// must still reach the guest.
		ssh.DiscardRequests(requests)
		select {
		case <-drained:
		case <-ctx.Done():
		}
		_ = guest.Close()
	})
	relay.Join(&drainWatcher{Channel: channel, onDrained: sync.OnceFunc(func() { close(drained) })}, guest)
}

// dial connects to the address in the payload of a direct-tcpip channel.
func (t target) dial(ctx context.Context, payload []byte) (relay.Conn, error) {
	var address forwardedPayload
	if err := ssh.Unmarshal(payload, &address); err != nil {
		return nil, err
	}
	return t.org.Tunnels.Dial(ctx, t.branch, address.Host, int(address.Port))
}

// drainWatcher is a channel that reports when nothing more will be read from it.
type drainWatcher struct {
	ssh.Channel
	// onDrained may be called more than once.
	onDrained func()
}

func (w *drainWatcher) Read(p []byte) (int, error) {
	n, err := w.Channel.Read(p)
	if errors.Is(err, io.EOF) {
		w.onDrained()
	}
	return n, err
}

func (w *drainWatcher) Close() error {
	w.onDrained()
	return w.Channel.Close()
}
