package guestproto

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrViolation means that the other end broke the protocol. A new connection will not help.
var ErrViolation = errors.New("guest protocol violated")

// codec encodes or decodes a message. Each message lists its fields once, in its fields method, and
// that list serves for both directions.
//
// The codec uses no reflection, because an emulator has to translate every line of code that the
// agent runs again in each fork.
type codec struct {
	// buf is the output so far when encoding, and the remaining input when decoding.
	buf      []byte
	decoding bool
	// zeroCopy lets decoded byte slices point into buf.
	zeroCopy  bool
	malformed bool
}

// encode returns a message's payload: its kind, and then its fields.
func encode(m Message) []byte {
	c := codec{buf: append(make([]byte, 0, 32), m.kind())}
	m.fields(&c)
	return c.buf
}

// decode parses a payload into a message that shares no memory with it. Missing fields are zero and
// extra fields are ignored, which lets a later version add fields at the end.
func decode(payload []byte) (Message, error) { return decodeWith(codec{decoding: true}, payload) }

func decodeWith(c codec, payload []byte) (Message, error) {
	if len(payload) == 0 || int(payload[0]) >= len(newMessage) || newMessage[payload[0]] == nil {
		return nil, fmt.Errorf("%w: unknown message %x", ErrViolation, payload[:min(len(payload), 1)])
	}
	m := newMessage[payload[0]]()
	c.buf = payload[1:]
	m.fields(&c)
	if c.malformed {
		return nil, fmt.Errorf("%w: malformed %T", ErrViolation, m)
	}
	return m, nil
}

// fail marks the input as malformed and drops the rest of it, so all later fields stay zero.
func (c *codec) fail() {
	c.malformed = true
	c.buf = nil
}

// number encodes or decodes an integer field as an unsigned varint.
func number[T ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int64](c *codec, field *T) {
	if !c.decoding {
		c.buf = binary.AppendUvarint(c.buf, uint64(*field))
		return
	}
	if len(c.buf) == 0 {
		return
	}
	value, size := binary.Uvarint(c.buf)
	if size <= 0 {
		c.fail()
		return
	}
	*field = T(value)
	c.buf = c.buf[size:]
}

// flag encodes or decodes a boolean field as the number 0 or 1.
func flag(c *codec, field *bool) {
	var n uint8
	if *field {
		n = 1
	}
	number(c, &n)
	if c.decoding {
		*field = n != 0
	}
}

// length encodes or decodes the number of items that follow. Each item takes at least a byte, so a
// count beyond the remaining input is malformed. That check bounds what a sender can make us
// allocate.
func (c *codec) length(count int) int {
	n := uint64(count)
	number(c, &n)
	if c.decoding && n > uint64(len(c.buf)) {
		c.fail()
		return 0
	}
	return int(n)
}

// text encodes or decodes a field as a length and that many bytes.
func text[T string | []byte](c *codec, field *T) {
	n := c.length(len(*field))
	if !c.decoding {
		c.buf = append(c.buf, *field...)
		return
	}
	if n == 0 {
		return
	}
	data := c.buf[:n]
	if !c.zeroCopy {
		data = append([]byte(nil), data...)
	}
	*field = T(data)
	c.buf = c.buf[n:]
}

// list encodes or decodes a field as a count and that many texts.
func list(c *codec, field *[]string) {
	n := c.length(len(*field))
	if c.decoding && n > 0 {
		*field = make([]string, n)
	}
	for i := range *field {
		text(c, &(*field)[i])
	}
}
