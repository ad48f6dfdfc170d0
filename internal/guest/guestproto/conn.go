package guestproto

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
)

// A frame is a header, a payload and the connection's nonce. The header has the payload's length,
// the message's sequence number and an acknowledgement.
const (
	frameSeqOffset = 4
	frameAckOffset = frameSeqOffset + 8
	frameHeader    = frameAckOffset + 8
	nonceSize      = 8
	frameOverhead  = frameHeader + nonceSize
	maxPayload     = 2 << 20
)

// The host opens a connection with a hello, and the agent answers with a welcome. A hello starts
// with zeros and a nonce has its top bit set, so the start of a hello can never be mistaken for the
// nonce of a frame that was cut.
const (
	helloMagic   = "\x00\x00\x00\x00\x00\x00\x00\x00RAMETHI?"
	helloSize    = len(helloMagic) + 4*8
	welcomeMagic = "RAMETHI!"
	welcomeSize  = len(welcomeMagic) + 3*8
	nonceBit     = 1 << 63
)

var littleEndian = binary.LittleEndian

// Conn carries a Link over one byte stream. A serial port has no connections, so on the agent's
// side the stream may be cut at any byte and continue with a new host's hello.
//
// One goroutine calls Receive, Consume and Close. The Conn writes from a goroutine of its own,
// which Close waits for.
type Conn struct {
	link   *Link
	stream io.ReadWriteCloser
	// helloNonce is the nonce that the host put in its hello. It is 0 on the agent's side.
	helloNonce uint64
	writerDone chan struct{}

	// The receiving goroutine owns these fields.
	buf           []byte // the bytes read from stream
	parsed        int    // how many bytes of buf have been dealt with
	lastFrameSize int    // the size of the frame that Receive returned last

	// link.mu guards these fields.
	nonce       uint64 // the nonce that ends each frame, or 0 until a handshake is complete
	greeting    []byte // a hello or welcome that must be written before any frame
	lastWritten uint64 // the sequence number of the last message written with this nonce
	closed      bool
}

// Dial connects the host's end of a link to a stream. Messages flow once the agent has answered.
func (l *Link) Dial(stream io.ReadWriteCloser) *Conn {
	c := &Conn{link: l, stream: stream, helloNonce: rand.Uint64() | nonceBit, writerDone: make(chan struct{})}
	state := l.State()
	c.greeting = appendNumbers([]byte(helloMagic), c.helloNonce, Version, state.Received, state.Key)
	go c.writeLoop()
	return c
}

// Accept connects the agent's end of a link to a stream. Messages flow once a hello has arrived.
func (l *Link) Accept(stream io.ReadWriteCloser) *Conn {
	c := &Conn{link: l, stream: stream, writerDone: make(chan struct{})}
	go c.writeLoop()
	return c
}

func (c *Conn) isHost() bool { return c.helloNonce != 0 }

func appendNumbers(dst []byte, numbers ...uint64) []byte {
	for _, n := range numbers {
		dst = littleEndian.AppendUint64(dst, n)
	}
	return dst
}

// Close closes the stream. The link keeps every unacknowledged message for its next connection.
func (c *Conn) Close() {
	c.link.mu.Lock()
	c.closed = true
	c.link.changed.Broadcast()
	c.link.mu.Unlock()
	_ = c.stream.Close()
	<-c.writerDone
}

// writeLoop writes the link's messages to the stream until Close is called or a write fails.
func (c *Conn) writeLoop() {
	defer close(c.writerDone)
	var out []byte
	for {
		out = c.nextWrite(out[:0])
		if len(out) == 0 {
			return
		}
		if _, err := c.stream.Write(out); err != nil {
			// Closing the stream makes Receive fail, which tells the Conn's owner.
			_ = c.stream.Close()
			return
		}
	}
}

// nextWrite waits until there are bytes to write, and appends them to out. It returns nil after
// Close.
func (c *Conn) nextWrite(out []byte) []byte {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	for !c.closed {
		out = append(out, c.greeting...)
		c.greeting = nil
		if c.nonce != 0 {
			out = c.appendPendingFrames(out)
		}
		if len(out) > 0 {
			return out
		}
		c.link.changed.Wait()
	}
	return nil
}

// appendPendingFrames appends a batch of the messages that this connection has not written yet, or
// a bare acknowledgement if one is due. The caller holds link.mu.
func (c *Conn) appendPendingFrames(out []byte) []byte {
	l := c.link
	c.lastWritten = max(c.lastWritten, l.state.Acked)
	for c.lastWritten < l.lastQueued() && len(out) < MaxData {
		payload := l.state.Unacked[c.lastWritten-l.state.Acked]
		c.lastWritten++
		out = c.appendFrame(out, c.lastWritten, payload)
	}
	if l.bytesToAck >= ackAfter {
		out = c.appendFrame(out, 0, nil)
	}
	return out
}

// appendFrame appends one frame, which also acknowledges all that this end has received. A seq of 0
// makes a bare acknowledgement. The caller holds link.mu.
func (c *Conn) appendFrame(out []byte, seq uint64, payload []byte) []byte {
	c.link.bytesToAck = 0
	out = littleEndian.AppendUint32(out, uint32(len(payload)))
	out = appendNumbers(out, seq, c.link.state.Received)
	out = append(out, payload...)
	return littleEndian.AppendUint64(out, c.nonce)
}

// Receive returns the next message. Until Consume is called for it, the link does not count the
// message as received, and a later connection would deliver it again.
func (c *Conn) Receive() (Message, error) {
	for {
		m, progressed, err := c.parse()
		if m != nil || err != nil {
			return m, err
		}
		if progressed {
			continue
		}
		if err := c.readMore(); err != nil {
			return nil, err
		}
	}
}

// readMore drops the parsed bytes from the buffer, and appends one read of the stream.
func (c *Conn) readMore() error {
	if c.parsed > 0 {
		kept := copy(c.buf, c.buf[c.parsed:])
		c.buf = c.buf[:kept]
		c.parsed = 0
	}
	c.buf = slices.Grow(c.buf, MaxData)
	n, err := c.stream.Read(c.buf[len(c.buf):cap(c.buf)])
	c.buf = c.buf[:len(c.buf)+n]
	if n > 0 {
		return nil
	}
	return err
}

// Consume records that the last message from Receive has taken effect.
func (c *Conn) Consume() {
	l := c.link
	l.mu.Lock()
	defer l.mu.Unlock()
	l.state.Received++
	l.bytesToAck += c.lastFrameSize
	if l.bytesToAck >= ackAfter {
		l.changed.Broadcast()
	}
}

// parse takes one frame, hello or welcome from the buffer, and reports whether it found one. The
// message is nil unless it found a frame with a payload.
func (c *Conn) parse() (m Message, progressed bool, err error) {
	c.link.mu.Lock()
	defer c.link.mu.Unlock()
	data := c.buf[c.parsed:]
	if c.nonce != 0 && len(data) >= frameHeader {
		size := frameOverhead + int(littleEndian.Uint32(data))
		switch {
		case size <= len(data) && littleEndian.Uint64(data[size-nonceSize:]) == c.nonce:
			c.parsed += size
			c.lastFrameSize = size
			m, err = c.takeFrame(data[:size])
			return m, true, err
		case size > len(data) && size <= frameOverhead+maxPayload:
			// The rest of the frame may still arrive.
		case c.isHost():
			return nil, false, fmt.Errorf("%w: a frame does not end as it should", ErrViolation)
		default:
			// The stream was cut inside this frame, and a hello is on its way.
			c.nonce = 0
		}
	}
	if c.isHost() {
		progressed, err = c.findWelcome(data)
	} else {
		progressed, err = c.findHello(data)
	}
	if c.nonce == 0 {
		// Only the last bytes can be the start of a greeting. The others are left over from an
		// earlier connection.
		c.parsed = max(c.parsed, len(c.buf)-helloSize)
	}
	return nil, progressed, err
}

// takeFrame applies a frame's acknowledgement and returns its message, which is nil for a bare
// acknowledgement. The caller holds link.mu.
func (c *Conn) takeFrame(frame []byte) (Message, error) {
	seq := littleEndian.Uint64(frame[frameSeqOffset:])
	ack := littleEndian.Uint64(frame[frameAckOffset:])
	if err := c.link.acknowledge(ack); err != nil || seq == 0 {
		return nil, err
	}
	if want := c.link.state.Received + 1; seq != want {
		return nil, fmt.Errorf("%w: message %d came in place of %d", ErrViolation, seq, want)
	}
	return decode(frame[frameHeader : len(frame)-nonceSize])
}

// findHello is the agent's half of the handshake. It looks only at the end of data, since a host
// sends nothing after its hello until it is answered. The caller holds link.mu.
func (c *Conn) findHello(data []byte) (found bool, err error) {
	if len(data) < helloSize {
		return false, nil
	}
	hello, ok := bytes.CutPrefix(data[len(data)-helloSize:], []byte(helloMagic))
	if !ok {
		return false, nil
	}
	nonce := littleEndian.Uint64(hello)
	version := littleEndian.Uint64(hello[8:])
	peerReceived := littleEndian.Uint64(hello[16:])
	key := littleEndian.Uint64(hello[24:])

	// The first hello sets the key. Bytes with another key are a user's data that resembles a
	// hello.
	state := &c.link.state
	if state.Key != 0 && state.Key != key {
		return false, nil
	}
	state.Key = key
	c.parsed = len(c.buf)
	c.greeting = appendNumbers([]byte(welcomeMagic), nonce, min(version, Version), state.Received)
	return true, c.establish(nonce, peerReceived)
}

// findWelcome is the host's half of the handshake. It skips everything before the welcome that
// repeats this connection's nonce. The caller holds link.mu.
func (c *Conn) findWelcome(data []byte) (found bool, err error) {
	if c.nonce != 0 {
		return false, nil
	}
	at := bytes.Index(data, littleEndian.AppendUint64([]byte(welcomeMagic), c.helloNonce))
	if at < 0 || at+welcomeSize > len(data) {
		return false, nil
	}
	c.parsed += at + welcomeSize
	welcome := data[at+len(welcomeMagic):]
	version := littleEndian.Uint64(welcome[8:])
	peerReceived := littleEndian.Uint64(welcome[16:])
	if version < OldestVersion || version > Version {
		return false, fmt.Errorf("%w: the agent speaks version %d", ErrViolation, version)
	}
	return true, c.establish(c.helloNonce, peerReceived)
}

// establish completes a handshake, so that writing starts at the first message that the other end
// lacks. The caller holds link.mu.
func (c *Conn) establish(nonce, peerReceived uint64) error {
	c.nonce = nonce
	c.lastWritten = peerReceived
	c.link.changed.Broadcast()
	return c.link.acknowledge(peerReceived)
}
