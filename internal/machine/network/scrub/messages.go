package scrub

import "encoding/binary"

// messages follows a body in which each message is preceded by its length.
//
// Nothing is held back at the end of a message. That keeps a conversation going, and a guest that has
// its own text echoed cannot learn from a delay that the text is the start of a value.
type messages struct {
	// parse returns the length of a message, once it is given the whole of the message's header.
	parse func(header []byte) (length uint64, whole bool)
	// header is what has been seen of the next message's header.
	header []byte
	// left is how many bytes of the current message are still to come.
	left uint64
}

// advance takes the body's next bytes, and reports whether they end with a whole message.
func (m *messages) advance(data []byte) bool {
	for len(data) > 0 {
		if m.left > 0 {
			n := min(m.left, uint64(len(data)))
			m.left -= n
			data = data[n:]
			continue
		}
		m.header = append(m.header, data[0])
		data = data[1:]
		if length, whole := m.parse(m.header); whole {
			m.left = length
			m.header = m.header[:0]
		}
	}
	return m.left == 0 && len(m.header) == 0
}

// parseGRPCHeader reads a byte of flags, and a length of four bytes.
func parseGRPCHeader(header []byte) (length uint64, whole bool) {
	if len(header) < 5 {
		return 0, false
	}
	return uint64(binary.BigEndian.Uint32(header[1:])), true
}

// parseWebSocketHeader reads the header of a frame from a server (RFC 6455, section 5.2).
func parseWebSocketHeader(header []byte) (length uint64, whole bool) {
	const twoBytesFollow = 126
	switch {
	case len(header) == 2 && header[1] < twoBytesFollow:
		return uint64(header[1]), true
	case len(header) == 4 && header[1] == twoBytesFollow:
		return uint64(binary.BigEndian.Uint16(header[2:])), true
	case len(header) == 10:
		return binary.BigEndian.Uint64(header[2:]), true
	default:
		return 0, false
	}
}
