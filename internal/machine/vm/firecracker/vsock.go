package firecracker

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

const (
	// A CONNECT may go unanswered, so each try has a time limit between these bounds. The first try
	// gets four times what the last successful CONNECT took, and each timeout doubles the limit.
	minConnectWait = 50 * time.Millisecond
	maxConnectWait = time.Minute
)

// link is the host's end of the vsock. A snapshot resets every vsock connection without telling the
// host's end, so the driver closes that end itself at each pause.
type link struct {
	gate vm.PauseGate
	// conn is the newest connection, or nil. It is set only through gate, and closed only while
	// gate is shut.
	conn net.Conn
	// lastConnect is how long the last successful CONNECT took. Only Dial uses it.
	lastConnect time.Duration
}

// pause closes the connection, and allows no new connection before resume.
func (l *link) pause() {
	l.gate.Pause()
	if l.conn != nil {
		// The guest protocol sends again whatever is lost with the connection.
		_ = l.conn.Close()
		l.conn = nil
	}
}

func (l *link) resume() { l.gate.Resume() }

// setConn makes conn the connection that the next pause closes, and returns nil. During a pause it
// changes nothing, and returns a channel that is closed at the resume.
func (l *link) setConn(conn net.Conn) (resumed <-chan struct{}) {
	return l.gate.IfRunning(func() { l.conn = conn })
}

// Dial implements vm.VM. It tries for as long as the VM lives, since the guest
// may be booting, or too busy to answer.
func (m *machine) Dial(ctx context.Context) (io.ReadWriteCloser, error) {
	wait := max(minConnectWait, 4*m.link.lastConnect)
	start := time.Now()
	for {
		if resumed := m.link.setConn(nil); resumed != nil {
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

// connect makes one try at a connection to the agent, which has wait to answer.
func (m *machine) connect(ctx context.Context, wait time.Duration) (net.Conn, error) {
	conn, err := m.Folder.Dial(ctx, vsockSocket)
	if err != nil {
		return nil, err
	}
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	start := time.Now()
	if paused := m.link.setConn(conn) != nil; paused {
		_ = conn.Close()
		return nil, net.ErrClosed
	}
	if err := handshake(conn, start.Add(wait)); err != nil {
		_ = conn.Close()
		return nil, err
	}
	m.link.lastConnect = min(time.Since(start), maxConnectWait/4)
	return conn, nil
}

// handshake asks Firecracker to join conn to the agent's vsock port.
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
