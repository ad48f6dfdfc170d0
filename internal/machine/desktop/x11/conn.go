// Package x11 is as much of an X client as it takes to read a screen and to fake
// input. The server runs in a guest, so nothing that it says is trusted: no reply
// is read that is longer than the request can call for.
package x11

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"io"
)

// The largest screen.
const (
	MaxWidth  = 3840
	MaxHeight = 2160
)

// packetSize is that of an event, of an error, and of the start of a reply.
const packetSize = 32

// The first byte of a packet.
const (
	errorPacket   = 0
	replyPacket   = 1
	clientMessage = 33
)

// The core requests.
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
	// ErrUnfit means that a server is not one that this package can use.
	ErrUnfit = errors.New("the display cannot be used")

	errRefused = fmt.Errorf("%w: it refused a request", ErrUnfit)
)

func unfit(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrUnfit, fmt.Sprintf(format, args...))
}

// Conn is for one goroutine at a time. Requests without a reply are buffered until
// the next that has one. After an error it is of no more use.
type Conn struct {
	in  *bufio.Reader
	out *bufio.Writer
	seq uint16 // of the last request

	root           uint32
	minKey, maxKey byte
	xtest          byte // the extension's opcode
	damage         damage
	ping           ping

	// pictures is a second client, which asks for no events. X.Org sends the start of
	// a picture before it has composed the windows, and reports that damage in between.
	pictures *Conn
}

func newConn(rw io.ReadWriter) *Conn { return &Conn{in: bufio.NewReader(rw), out: bufio.NewWriter(rw)} }

// Open greets the server at the other end of two streams, without credentials.
func Open(rw, pictures io.ReadWriter) (*Conn, error) {
	c := newConn(rw)
	c.pictures = newConn(pictures)
	ids, err := c.greet()
	if err == nil {
		_, err = c.pictures.greet()
	}
	if err == nil {
		c.xtest, _, err = c.extension("XTEST")
	}
	if err == nil {
		err = c.watchDamage(ids)
	}
	return c, err
}

// greet returns the first id that the client may give to a resource.
func (c *Conn) greet() (ids uint32, err error) {
	_, _ = c.out.Write([]byte{'l', 0, 11, 0, 0, 0, 0, 0, 0, 0, 0, 0}) // Flush has the error
	if err := c.out.Flush(); err != nil {
		return 0, err
	}
	var head [8]byte
	if _, err := io.ReadFull(c.in, head[:]); err != nil {
		return 0, err
	}
	if head[0] > 1 {
		return 0, unfit("no X server answers")
	}
	setup := make([]byte, 4*int(le.Uint16(head[6:])))
	if _, err := io.ReadFull(c.in, setup); err != nil {
		return 0, err
	}
	const fixed, formatSize, screenSize = 32, 8, 40
	if head[0] == 0 || len(setup) < fixed {
		return 0, unfit("it said %.200q", setup[:min(int(head[1]), len(setup))])
	}
	screen := setup[min(len(setup), fixed+(int(le.Uint16(setup[16:]))+3)&^3+formatSize*int(setup[21])):]
	c.minKey, c.maxKey = setup[26], setup[27]
	switch {
	case len(screen) < screenSize || c.minKey < 8 || c.maxKey < c.minKey:
		return 0, unfit("its greeting is malformed")
	case screen[38] != 24 || setup[22] != 0:
		return 0, unfit("its pixels are not of depth 24, with the low byte first")
	}
	c.root = le.Uint32(screen)
	return le.Uint32(setup[4:]), nil
}

// send buffers a request, whose fields are numbers of fixed size or slices of them.
func (c *Conn) send(opcode, detail byte, fields ...any) {
	request := []byte{opcode, detail, 0, 0}
	for _, field := range fields {
		request, _ = binary.Append(request, le, field) // it fails only for other types
	}
	request = append(request, make([]byte, -len(request)&3)...)
	le.PutUint16(request[2:], uint16(len(request)/4))
	c.seq++
	_, _ = c.out.Write(request) // the next Flush has the error
}

// reply returns that to the last request, which may have up to extra bytes after its packet.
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
		switch kind := packet[0] & 0x7f; kind { // the high bit marks an event that a client sent
		case errorPacket:
			if answers { // another is of a request to a window that has gone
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

// Sync waits until the server has done all that was sent.
func (c *Conn) Sync() error {
	c.send(opGetInputFocus, 0)
	_, err := c.reply(0)
	return err
}

// lookUp makes a request that takes a name.
func (c *Conn) lookUp(opcode byte, name string) ([]byte, error) {
	c.send(opcode, 0, uint32(len(name)), []byte(name))
	return c.reply(0)
}

func (c *Conn) extension(name string) (opcode, firstEvent byte, err error) {
	r, err := c.lookUp(opQueryExtension, name)
	if err != nil {
		return 0, 0, err
	} else if r[8] == 0 {
		return 0, 0, unfit("it lacks the extension %s", name)
	}
	return r[9], r[10], nil
}

// rectangle reads a position and a size.
func rectangle(b []byte) image.Rectangle {
	x, y := int(int16(le.Uint16(b))), int(int16(le.Uint16(b[2:])))
	return image.Rect(x, y, x+int(le.Uint16(b[4:])), y+int(le.Uint16(b[6:])))
}
