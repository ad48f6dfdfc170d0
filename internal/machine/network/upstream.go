package network

import (
	"errors"
	"io"
	"os"
	"time"

	"github.com/ramet-vm/ramet/internal/machine/network/sniff"
	"github.com/ramet-vm/ramet/internal/relay"
)

// upstream is the server's side of a guest's connection. It connects when it is first needed, and
// from then on passes the server's bytes to the guest. Only one goroutine may call its methods.
type upstream struct {
	guest stream
	dial  func() (stream, error)
	// fail resets both sides.
	fail func(cause error)

	// server is nil while there is no connection.
	server stream
	// copied is closed when the server's bytes are no longer being passed to the guest.
	copied chan struct{}
}

// newUpstream returns an upstream that starts with the given server, which may be nil.
func newUpstream(guest, server stream, dial func() (stream, error), fail func(error)) *upstream {
	u := &upstream{guest: guest, dial: dial, fail: fail}
	if server != nil {
		u.startCopying(server)
	}
	return u
}

func (u *upstream) startCopying(server stream) {
	u.server = server
	u.copied = make(chan struct{})
	go func() {
		defer close(u.copied)
		// Only stopCopying sets a deadline.
		if err := relay.Copy(u.guest, server); err != nil && !errors.Is(err, os.ErrDeadlineExceeded) {
			u.fail(err)
		}
	}()
}

// stopCopying returns the server, or nil if there is none. The upstream then has no connection.
func (u *upstream) stopCopying() stream {
	server := u.server
	if server == nil {
		return nil
	}
	// These fail only if the connection is closed, which also ends the copy.
	_ = server.SetReadDeadline(time.Unix(0, 1))
	<-u.copied
	_ = server.SetReadDeadline(time.Time{})
	u.server = nil
	return server
}

// connect makes sure that there is a connection, or else resets the guest's.
func (u *upstream) connect() error {
	err := u.tryConnect()
	if err != nil {
		u.fail(err)
	}
	return err
}

// tryConnect is connect, except that the guest notices no failure.
func (u *upstream) tryConnect() error {
	if u.server != nil {
		return nil
	}
	server, err := u.dial()
	if err != nil {
		return err
	}
	u.startCopying(server)
	return nil
}

// disconnect drops the connection, unseen by the guest. The next write makes a new one.
func (u *upstream) disconnect() {
	if server := u.stopCopying(); server != nil {
		relay.Abort(server)
	}
}

// take returns a connection on which nothing has been sent, and which is now the caller's. The valve
// is rewound, so that its current message can still go to the upstream's next connection.
func (u *upstream) take(valve *sniff.Valve) (stream, error) {
	if !valve.Untouched() {
		u.disconnect()
		valve.Rewind()
	}
	if server := u.stopCopying(); server != nil {
		return server, nil
	}
	return u.dial()
}

func (u *upstream) Write(p []byte) (int, error) {
	if err := u.connect(); err != nil {
		return 0, err
	}
	return u.server.Write(p)
}

// finish returns when both directions have ended. err is how the checking of the guest's bytes ended.
// If it is nil, the rest of them are passed first.
func (u *upstream) finish(valve *sniff.Valve, err error) {
	if err == nil {
		err = valve.PassRest()
	}
	switch {
	case errors.Is(err, errServed):
	case errors.Is(err, sniff.ErrServerStopped):
		// A server that has stopped reading may still send an answer.
	case errors.Is(err, io.EOF) && u.connect() == nil:
		// If this fails, so does the copy.
		_ = u.server.CloseWrite()
	default:
		u.fail(err)
	}
	if u.server != nil {
		<-u.copied
		_ = u.server.Close()
	}
}
