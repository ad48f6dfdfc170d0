// Package x11 is as much of an X client as it takes to read a screen and to fake
// input. The server runs in a guest, so nothing that it says is trusted: no reply
// is read that is longer than the request can call for.
//
// Start with Conn, and its methods send and reply. screen.go and input.go build the requests on
// those two. Offsets into packets follow the encoding in the X Window System Protocol, version 11.
package x11

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"io"
)

// MaxWidth and MaxHeight limit the size of a screen, in pixels.
const (
	MaxWidth  = 3840
	MaxHeight = 2160
)

// packetSize is the size of an event, of an error, and of the fixed part of a reply.
const packetSize = 32

// The first byte of a packet gives its kind.
const (
	errorPacket   = 0
	replyPacket   = 1
	clientMessage = 33
)

// These are the opcodes of the core protocol's requests.
const (
	opChangeWindowAttributes = 2
	opGetGeometry            = 14
	opInternAtom             = 16
	opGetProperty            = 20
	opSendEvent              = 25
	opQueryPointer           = 38
	opGetInputFocus          = 43
	opGetImage               = 73
	opQueryExtension         = 98
	opChangeKeyboardMapping  = 100
	opGetKeyboardMapping     = 101
	opChangeKeyboardControl  = 102
)

var le = binary.LittleEndian

var (
	// ErrUnfit means that the server lacks something that this package needs, or breaks the protocol.
	ErrUnfit = errors.New("the display cannot be used")

	errRefused = fmt.Errorf("%w: it refused a request", ErrUnfit)
)

func unfit(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnfit, fmt.Sprintf(format, args...))
}

// Conn is a connection to an X server. It is not safe for concurrent use, and cannot be used again
// after an error. Requests that have no reply are buffered until the next request that has a reply.
type Conn struct {
	in  *bufio.Reader
	out *bufio.Writer
	// seq is the sequence number of the last request.
	seq uint16

	// root is the id of the root window.
	root uint32
	// minKey and maxKey are the lowest and highest key codes.
	minKey, maxKey byte
	// xtest is the opcode of the XTEST extension, which fakes input.
	xtest  byte
	damage damage
	ping   ping

	// pictures is a second connection, which reads the screen and asks for no events. X.Org sends
	// the start of a picture before it has composed the windows, and would put the damage events
	// from that work in the middle of the reply.
	pictures *Conn
}

func newConn(rw io.ReadWriter) *Conn { return &Conn{in: bufio.NewReader(rw), out: bufio.NewWriter(rw)} }

// Open connects to the X server at the other end of both streams, without credentials. The second
// stream is used only to read the screen.
func Open(rw, pictures io.ReadWriter) (*Conn, error) {
	c := newConn(rw)
	c.pictures = newConn(pictures)
	firstID, err := c.greet()
	if err != nil {
		return nil, err
	}
	if _, err := c.pictures.greet(); err != nil {
		return nil, err
	}
	if c.xtest, _, err = c.extension("XTEST"); err != nil {
		return nil, err
	}
	if err := c.watchDamage(firstID); err != nil {
		return nil, err
	}
	return c, nil
}

// greet sets the connection up, and returns the first id that the client may give to a resource.
func (c *Conn) greet() (firstID uint32, err error) {
	// The request asks for little-endian numbers and version 11.0, with no credentials. If the
	// write fails, so does Flush.
	_, _ = c.out.Write([]byte{'l', 0, 11, 0, 0, 0, 0, 0, 0, 0, 0, 0})
	if err := c.out.Flush(); err != nil {
		return 0, err
	}
	var head [8]byte
	if _, err := io.ReadFull(c.in, head[:]); err != nil {
		return 0, err
	}
	const failed, succeeded = 0, 1
	status := head[0]
	if status != failed && status != succeeded {
		return 0, unfit("no X server answers")
	}
	setup := make([]byte, 4*int(le.Uint16(head[6:])))
	if _, err := io.ReadFull(c.in, setup); err != nil {
		return 0, err
	}
	if status == failed || len(setup) < setupFixedSize {
		reasonLength := int(head[1])
		return 0, unfit("it said %.200q", setup[:min(reasonLength, len(setup))])
	}
	return c.parseSetup(setup)
}

// A server's setup has a fixed part, the vendor's name, a list of pixel formats, and then the
// screens.
const (
	setupFixedSize = 32
	formatSize     = 8
	screenSize     = 40
)

// parseSetup notes the root window and the range of key codes, and returns the first resource id.
// setup has at least setupFixedSize bytes.
func (c *Conn) parseSetup(setup []byte) (firstID uint32, err error) {
	const lowestKeyCode, lowByteFirst = 8, 0
	vendorSize := (int(le.Uint16(setup[16:])) + 3) &^ 3
	formats := int(setup[21])
	screen := setup[min(len(setup), setupFixedSize+vendorSize+formatSize*formats):]
	c.minKey, c.maxKey = setup[26], setup[27]
	if len(screen) < screenSize || c.minKey < lowestKeyCode || c.maxKey < c.minKey {
		return 0, unfit("its greeting is malformed")
	}
	if depth, byteOrder := screen[38], setup[22]; depth != 24 || byteOrder != lowByteFirst {
		return 0, unfit("its pixels are not of depth 24, with the low byte first")
	}
	c.root = le.Uint32(screen)
	return le.Uint32(setup[4:]), nil
}

// send buffers a request, whose fields are numbers of fixed size or slices of them.
func (c *Conn) send(opcode, detail byte, fields ...any) {
	request := []byte{opcode, detail, 0, 0}
	for _, field := range fields {
		// Append fails only for a field of another type.
		request, _ = binary.Append(request, le, field)
	}
	// A request is padded to a multiple of four bytes, and gives its length in that unit.
	request = append(request, make([]byte, -len(request)&3)...)
	le.PutUint16(request[2:], uint16(len(request)/4))
	c.seq++
	// If the write fails, so does the next Flush.
	_, _ = c.out.Write(request)
}

// reply flushes the buffered requests, and returns the reply to the last of them. The reply may
// have up to extra bytes after its fixed part. Events that come before the reply are noted.
func (c *Conn) reply(extra int) ([]byte, error) {
	if err := c.out.Flush(); err != nil {
		return nil, err
	}
	packet := make([]byte, packetSize)
	for {
		if _, err := io.ReadFull(c.in, packet); err != nil {
			return nil, err
		}
		answers := le.Uint16(packet[2:]) == c.seq
		// The high bit marks an event that a client sent.
		kind := packet[0] & 0x7f
		switch kind {
		case errorPacket:
			// An error for an earlier request is ignored. It comes from a window that has gone.
			if answers {
				return nil, fmt.Errorf("%w of type %d, with the error %d", errRefused, packet[10], packet[1])
			}
		case replyPacket:
			length := 4 * int64(le.Uint32(packet[4:]))
			if !answers || length > int64(extra) {
				return nil, unfit("it gave a reply that nothing asked for")
			}
			packet = append(packet, make([]byte, length)...)
			_, err := io.ReadFull(c.in, packet[packetSize:])
			return packet, err
		case clientMessage:
			c.ping.note(packet)
		case c.damage.event:
			c.damage.note(packet)
		}
	}
}

// Sync waits until the server has carried out every request so far.
func (c *Conn) Sync() error {
	c.send(opGetInputFocus, 0)
	_, err := c.reply(0)
	return err
}

// lookUp makes a request whose only argument is a name, and returns the reply.
func (c *Conn) lookUp(opcode byte, name string) ([]byte, error) {
	c.send(opcode, 0, uint32(len(name)), []byte(name))
	return c.reply(0)
}

// extension returns an extension's opcode and the code of its first event.
func (c *Conn) extension(name string) (opcode, firstEvent byte, err error) {
	r, err := c.lookUp(opQueryExtension, name)
	if err != nil {
		return 0, 0, err
	}
	if present := r[8] != 0; !present {
		return 0, 0, unfit("it lacks the extension %s", name)
	}
	return r[9], r[10], nil
}

// rectangle decodes X's RECTANGLE, which is a position and a size.
func rectangle(b []byte) image.Rectangle {
	x, y := int(int16(le.Uint16(b))), int(int16(le.Uint16(b[2:])))
	return image.Rect(x, y, x+int(le.Uint16(b[4:])), y+int(le.Uint16(b[6:])))
}
