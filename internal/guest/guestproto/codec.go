package guestproto

import (
	"encoding/binary"
	"errors"
	"fmt"
)

// ErrViolation means that the other end broke the protocol. A new connection
// will not help.
var ErrViolation = errors.New("guest protocol violated")

// codec writes or reads a message's fields in order. It uses no reflection:
// under emulation, every line of the agent is translated anew in each fork.
type codec struct {
	buf     []byte
	reading bool
	borrows bool // bytes that are read stay in buf
	bad     bool
}

func encode(m Message) []byte {
	c := codec{buf: append(make([]byte, 0, 32), m.kind())}
	m.fields(&c)
	return c.buf
}

// decode copies what it keeps. Missing fields are zero, and extra ones ignored.
func decode(payload []byte) (Message, error) { return decodeAs(codec{reading: true}, payload) }

func decodeAs(c codec, payload []byte) (Message, error) {
	if len(payload) == 0 || int(payload[0]) >= len(blank) || blank[payload[0]] == nil {
		return nil, fmt.Errorf("%w: unknown message %x", ErrViolation, payload[:min(len(payload), 1)])
	}
	m := blank[payload[0]]()
	c.buf = payload[1:]
	if m.fields(&c); c.bad {
		return nil, fmt.Errorf("%w: malformed %T", ErrViolation, m)
	}
	return m, nil
}

func (c *codec) fail() { c.bad, c.buf = true, nil }

func number[T ~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int64](c *codec, v *T) {
	if !c.reading {
		c.buf = binary.AppendUvarint(c.buf, uint64(*v))
	} else if u, n := binary.Uvarint(c.buf); n > 0 {
		*v, c.buf = T(u), c.buf[n:]
	} else if len(c.buf) > 0 {
		c.fail()
	}
}

func flag(c *codec, v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	if number(c, &n); c.reading {
		*v = n != 0
	}
}

// length writes or reads the count of what follows, which takes at least a
// byte for each item.
func (c *codec) length(have int) int {
	n := uint64(have)
	if number(c, &n); c.reading && n > uint64(len(c.buf)) {
		c.fail()
		return 0
	}
	return int(n)
}

func text[T string | []byte](c *codec, v *T) {
	if n := c.length(len(*v)); !c.reading {
		c.buf = append(c.buf, *v...)
	} else if n > 0 && c.borrows {
		*v, c.buf = T(c.buf[:n]), c.buf[n:]
	} else if n > 0 {
		*v, c.buf = T(append([]byte(nil), c.buf[:n]...)), c.buf[n:]
	}
}

func list(c *codec, v *[]string) {
	if n := c.length(len(*v)); c.reading && n > 0 {
		*v = make([]string, n)
	}
	for i := range *v {
		text(c, &(*v)[i])
	}
}
