package guestproto

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
)

const (
	frameHeader   = 4 + 8 + 8
	frameOverhead = frameHeader + 8
	maxPayload    = 2 << 20

	// A hello starts with zeros, and a nonce has its top bit set, so the start
	// of a hello can never complete a frame that was cut.
	helloMagic   = "\x00\x00\x00\x00\x00\x00\x00\x00RAMETHI?"
	helloSize    = len(helloMagic) + 4*8
	welcomeMagic = "RAMETHI!"
	welcomeSize  = len(welcomeMagic) + 3*8
	nonceBit     = 1 << 63
)

var le = binary.LittleEndian

// Conn carries a Link over one byte stream. A serial port has no connections,
// so on the agent's side the stream may be cut, and carry on with a new host's
// hello, at any byte. One goroutine calls Receive, Consume and Close.
type Conn struct {
	link    *Link
	stream  io.ReadWriteCloser
	offered uint64 // the nonce of this end's hello; 0 on the agent's side
	buf     []byte // buf[used:] was read and not yet parsed
	used    int
	current int // the size of the frame that Receive returned last
	stopped chan struct{}

	// Guarded by link.mu.
	nonce    uint64 // 0 while no hello is in force
	greeting []byte // to be written before any frame
	written  uint64 // the last message written under this nonce
	closed   bool
}

// Dial is the host's end. Messages flow once the agent has answered.
func (l *Link) Dial(stream io.ReadWriteCloser) *Conn {
	c := &Conn{link: l, stream: stream, offered: rand.Uint64() | nonceBit, stopped: make(chan struct{})}
	state := l.State()
	c.greeting = appendNumbers([]byte(helloMagic), c.offered, Version, state.Received, state.Key)
	go c.write()
	return c
}

// Accept is the agent's end.
func (l *Link) Accept(stream io.ReadWriteCloser) *Conn {
	c := &Conn{link: l, stream: stream, stopped: make(chan struct{})}
	go c.write()
	return c
}

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = le.AppendUint64(dst, n)
	}
	return dst
}

// Close closes the stream. The link keeps all that was not acknowledged.
func (c *Conn) Close() {
	c.link.mu.Lock()
	c.closed = true
	c.link.changed.Broadcast()
	c.link.mu.Unlock()
	_ = c.stream.Close() // nothing written needs to arrive
	<-c.stopped
}

func (c *Conn) write() {
	defer close(c.stopped)
	var out []byte
	for {
		if out = c.nextWrite(out[:0]); len(out) == 0 {
			return
		}
		if _, err := c.stream.Write(out); err != nil {
			_ = c.stream.Close() // so that Receive fails too
			return
		}
	}
}

// nextWrite waits for something to write. It returns nothing after Close.
func (c *Conn) nextWrite(out []byte) []byte {
	l := c.link
	l.mu.Lock()
	defer l.mu.Unlock()
	frame := func(seq uint64, payload []byte) {
		out = appendNumbers(le.AppendUint32(out, uint32(len(payload))), seq, l.state.Received)
		out = le.AppendUint64(append(out, payload...), c.nonce)
		l.owed = 0
	}
	for ; !c.closed; l.changed.Wait() {
		out, c.greeting = append(out, c.greeting...), nil
		if c.nonce != 0 {
			for c.written = max(c.written, l.state.Acked); c.written < l.sent() && len(out) < MaxData; c.written++ {
				frame(c.written+1, l.state.Unacked[c.written-l.state.Acked])
			}
			if l.owed >= ackAfter {
				frame(0, nil)
			}
		}
		if len(out) > 0 {
			return out
		}
	}
	return nil
}

// Receive returns the next message. Until Consume is called for it, the link
// does not count it as received, and a later connection would bring it again.
func (c *Conn) Receive() (Message, error) {
	for {
		m, progressed, err := c.parse()
		if m != nil || err != nil {
			return m, err
		}
		if progressed {
			continue
		}
		if c.used > 0 {
			c.buf, c.used = c.buf[:copy(c.buf, c.buf[c.used:])], 0
		}
		c.buf = slices.Grow(c.buf, MaxData)
		n, err := c.stream.Read(c.buf[len(c.buf):cap(c.buf)])
		if c.buf = c.buf[:len(c.buf)+n]; n == 0 && err != nil {
			return nil, err
		}
	}
}

// Consume counts the message from Receive as having taken effect.
func (c *Conn) Consume() {
	l := c.link
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.Received++
	if l.owed += c.current; l.owed >= ackAfter {
		l.changed.Broadcast()
	}
}

// parse takes one frame or greeting from the buffer, if it holds one.
func (c *Conn) parse() (m Message, progressed bool, err error) {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	data := c.buf[c.used:]
	if c.nonce != 0 && len(data) >= frameHeader {
		size := frameOverhead + int(le.Uint32(data))
		switch {
		case size <= len(data) && le.Uint64(data[size-8:]) == c.nonce:
			c.used, c.current = c.used+size, size
			m, err = c.takeFrame(data[:size])
			return m, true, err
		case size > len(data) && size <= frameOverhead+maxPayload: // not all here yet
		case c.offered != 0:
			return nil, false, fmt.Errorf("%w: a frame does not end as it should", ErrViolation)
		default: // the stream was cut, and a hello is on its way
			c.nonce = 0
		}
	}
	if c.offered != 0 {
		progressed, err = c.findWelcome(data)
	} else {
		progressed, err = c.findHello(data)
	}
	if c.nonce == 0 {
		c.used = max(c.used, len(c.buf)-helloSize) // the rest is from an earlier connection
	}
	return nil, progressed, err
}

func (c *Conn) takeFrame(frame []byte) (Message, error) {
	seq, ack := le.Uint64(frame[4:]), le.Uint64(frame[12:])
	if err := c.link.acknowledge(ack); err != nil || seq == 0 {
		return nil, err
	}
	if want := c.link.state.Received + 1; seq != want {
		return nil, fmt.Errorf("%w: message %d came in place of %d", ErrViolation, seq, want)
	}
	return decode(frame[frameHeader : len(frame)-8])
}

// findHello looks only at the end of data, since a host sends nothing after
// its hello until it is answered.
func (c *Conn) findHello(data []byte) (found bool, err error) {
	hello, ok := bytes.CutPrefix(data[max(0, len(data)-helloSize):], []byte(helloMagic))
	if !ok || len(data) < helloSize {
		return false, nil
	}
	nonce, version, received, key := le.Uint64(hello), le.Uint64(hello[8:]), le.Uint64(hello[16:]), le.Uint64(hello[24:])
	state := &c.link.state
	if state.Key != 0 && state.Key != key {
		return false, nil
	}
	state.Key, c.used = key, len(c.buf)
	c.greeting = appendNumbers([]byte(welcomeMagic), nonce, min(version, Version), state.Received)
	return true, c.establish(nonce, received)
}

func (c *Conn) findWelcome(data []byte) (found bool, err error) {
	if c.nonce != 0 {
		return false, nil
	}
	at := bytes.Index(data, le.AppendUint64([]byte(welcomeMagic), c.offered))
	if at < 0 || at+welcomeSize > len(data) {
		return false, nil
	}
	c.used += at + welcomeSize
	welcome := data[at+len(welcomeMagic):]
	if version := le.Uint64(welcome[8:]); version < 1 || version > Version {
		return false, fmt.Errorf("%w: the agent speaks version %d", ErrViolation, version)
	}
	return true, c.establish(c.offered, le.Uint64(welcome[16:]))
}

// establish starts to send from the first message that the other end lacks.
func (c *Conn) establish(nonce, theyReceived uint64) error {
	c.nonce, c.written = nonce, theyReceived
	c.link.changed.Broadcast()
	return c.link.acknowledge(theyReceived)
}
