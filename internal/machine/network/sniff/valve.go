// Package sniff finds out which site a client is talking to, from the bytes that it sends: the name
// in a TLS hello, or the host of each HTTP request. It changes no byte, and knows no egress rule.
//
// Start with Valve, which holds a message back from the server until its caller has checked it.
package sniff

import (
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
)

// maxHeld is the most that a valve holds back, and so the longest hello or request head that it
// understands. docs/reference/limits.md states it.
const maxHeld = 256 << 10

// readSize is the least room that a valve offers to a read.
const readSize = 4 << 10

var (
	// ErrUnclear means that the client speaks TLS or HTTP, but that the site cannot be told for
	// certain. The message is malformed, too long, or could be read in two ways.
	ErrUnclear = errors.New("the site is unclear")
	// ErrServerStopped is in every error that came from writing to the server.
	ErrServerStopped = errors.New("the server stopped reading")
)

// Valve sits between a client and a server. Its methods either look at the client's next message,
// or pass it on. It is not safe for concurrent use.
type Valve struct {
	client io.Reader
	server io.Writer
	strict func() bool

	// held is what has been read from the client, from the start of the current message on.
	held []byte
	// sent is how much of held the server already has. Bytes that cannot complete a message are sent
	// early, since the client may be waiting for an answer to them in a protocol that is not known.
	sent int
	// readErr is the error that ended the client's bytes, or nil.
	readErr error
}

// NewValve returns a valve. While strict reports false, it sends the server all that it has before
// it waits for more, so that no protocol can be held up.
func NewValve(client io.Reader, server io.Writer, strict func() bool) *Valve {
	return &Valve{client: client, server: server, strict: strict}
}

// read adds the client's next bytes to held.
func (v *Valve) read() error {
	v.held = slices.Grow(v.held, readSize)
	n, err := v.client.Read(v.held[len(v.held):cap(v.held)])
	v.held = v.held[:len(v.held)+n]
	if n > 0 {
		return nil
	}
	return err
}

// fill reads more of the current message. It fails with ErrUnclear if the message is too long, or
// if the client ends within it.
func (v *Valve) fill() error {
	if !v.strict() {
		if err := v.send(len(v.held)); err != nil {
			return err
		}
	}
	if len(v.held) >= maxHeld {
		return ErrUnclear
	}
	if v.readErr == nil {
		v.readErr = v.read()
	}
	if errors.Is(v.readErr, io.EOF) {
		return ErrUnclear
	}
	return v.readErr
}

// peek returns the first n bytes of the current message.
func (v *Valve) peek(n int) ([]byte, error) {
	for len(v.held) < n {
		if err := v.fill(); err != nil {
			return nil, err
		}
	}
	return v.held[:n], nil
}

// send makes sure that the server has the first n held bytes. They stay held.
func (v *Valve) send(n int) error {
	if n <= v.sent {
		return nil
	}
	if _, err := v.server.Write(v.held[v.sent:n]); err != nil {
		return fmt.Errorf("%w: %w", ErrServerStopped, err)
	}
	v.sent = n
	return nil
}

// copySize is the size of the largest reads with which a valve passes a long run of bytes.
const copySize = 64 << 10

// pass gives the server the client's next n bytes, without looking at them. It returns io.EOF if the
// client ends first.
func (v *Valve) pass(n int64) error {
	for {
		part := int(min(n, int64(len(v.held))))
		if err := v.send(part); err != nil {
			return err
		}
		v.drop(part)
		n -= int64(part)
		if n == 0 {
			return nil
		}
		if v.readErr != nil {
			return v.readErr
		}
		// The buffer grows while reads fill it, so that only a busy connection has a large one.
		if part == cap(v.held) {
			v.held = slices.Grow(v.held, min(2*part, copySize))
		}
		v.readErr = v.read()
	}
}

// drop forgets the first n held bytes.
func (v *Valve) drop(n int) {
	if n == len(v.held) {
		// The buffer is used again from its start.
		v.held = v.held[:0]
	} else {
		v.held = v.held[n:]
	}
	v.sent = max(0, v.sent-n)
}

// PassRest passes all that the client sends from here on. At the client's end it returns io.EOF.
func (v *Valve) PassRest() error { return v.pass(math.MaxInt64) }

// Untouched reports whether the server has nothing of the current message.
func (v *Valve) Untouched() bool { return v.sent == 0 }

// Rewind makes the valve send the current message from its start, for a server that is new.
func (v *Valve) Rewind() { v.sent = 0 }

// Read gives the client's bytes, from the start of the current message on, to a caller that takes
// the server's place.
func (v *Valve) Read(p []byte) (int, error) {
	if len(v.held) == 0 {
		return v.client.Read(p)
	}
	n := copy(p, v.held)
	v.drop(n)
	return n, nil
}

// lookAhead lets a parser read the current message, which stays held.
type lookAhead struct {
	valve *Valve
	// offset is how many bytes the parser has read.
	offset int
	// err is why the valve could give no more, or nil.
	err error
}

func (l *lookAhead) Read(p []byte) (int, error) {
	if _, l.err = l.valve.peek(l.offset + 1); l.err != nil {
		return 0, l.err
	}
	n := copy(p, l.valve.held[l.offset:])
	l.offset += n
	return n, nil
}

// failure returns the error for a parser that has failed.
func (l *lookAhead) failure() error {
	if l.err != nil {
		return l.err
	}
	return ErrUnclear
}
