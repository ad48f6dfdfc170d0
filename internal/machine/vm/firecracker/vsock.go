package firecracker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

const (
	// A CONNECT may go unanswered. Each try gets twice the time of the last,
	// starting from a multiple of what the one before needed on this host.
	minConnectWait = 50 * time.Millisecond
	maxConnectWait = time.Minute
)

// link is the host's end of the vsock. A snapshot resets every connection and
// tells nobody, so the driver closes its own.
type link struct {
	mu      sync.Mutex
	conn    net.Conn      // the newest
	resumed chan struct{} // non-nil while paused

	took time.Duration // the last CONNECT; for Dial alone
}

func (l *link) cut() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != nil {
		_ = l.conn.Close() // the guest link resends what is lost
	}
	if l.conn = nil; l.resumed == nil {
		l.resumed = make(chan struct{})
	}
}

func (l *link) allow() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.resumed != nil {
		close(l.resumed)
		l.resumed = nil
	}
}

// adopt has the next cut close conn. In a pause it returns what to wait for instead.
func (l *link) adopt(conn net.Conn) (resumed <-chan struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.resumed == nil {
		l.conn = conn
	}
	return l.resumed
}

// Dial implements vm.VM. It tries for as long as the VM lives, since the guest
// may be booting, or too busy to answer.
func (m *machine) Dial(ctx context.Context) (io.ReadWriteCloser, error) {
	wait, start := max(minConnectWait, 4*m.link.took), time.Now()
	for {
		if resumed := m.link.adopt(nil); resumed != nil {
			select {
			case <-resumed:
				start = time.Now()
			case <-m.Done():
				return nil, m.Err()
			case <-ctx.Done():
				return nil, context.Cause(ctx)
			}
		}
		conn, err := m.connect(ctx, wait)
		if err == nil {
			return conn, nil
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			wait = min(2*wait, maxConnectWait)
		}
		if err := m.backOff(ctx, start); err != nil {
			return nil, err
		}
	}
}

func (m *machine) connect(ctx context.Context, wait time.Duration) (net.Conn, error) {
	conn, err := m.Folder.Dial(ctx, vsockSocket)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	start := time.Now()
	if err = net.ErrClosed; m.link.adopt(conn) == nil {
		err = handshake(conn, start.Add(wait))
	}
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	m.link.took = min(time.Since(start), maxConnectWait/4)
	return conn, nil
}

func handshake(conn net.Conn, deadline time.Time) error {
	_, err := fmt.Fprintf(conn, "CONNECT %d\n", guestproto.VsockPort)
	if err = errors.Join(err, conn.SetReadDeadline(deadline)); err != nil {
		return err
	}
	// The answer is one short write, and the agent says nothing before the host's hello.
	answer := make([]byte, 32)
	n, err := conn.Read(answer)
	if err != nil {
		return err
	}
	if !strings.HasPrefix(string(answer[:n]), "OK ") {
		return fmt.Errorf("vsock answered %q", answer[:n])
	}
	return conn.SetReadDeadline(time.Time{})
}
