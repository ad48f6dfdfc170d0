package scrub

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
)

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

const grpcHeaderSize = 5

// parseGRPCHeader reads a byte of flags, and a length of four bytes.
func parseGRPCHeader(header []byte) (length uint64, whole bool) {
	if len(header) < grpcHeaderSize {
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

// compressedMessages is a gRPC body in which each message may be compressed on its own. It gives the
// body unchanged, and fails with ErrCompressedValue at a compressed message that holds a value.
type compressedMessages struct {
	ctx        context.Context
	body       io.Reader
	swaps      Swaps
	newDecoder decoderMaker
	// current is the rest of the current message, or nil between two messages.
	current io.Reader
}

func (m *compressedMessages) Read(p []byte) (int, error) {
	if m.current == nil {
		header := make([]byte, grpcHeaderSize)
		if _, err := io.ReadFull(m.body, header); err != nil {
			return 0, err
		}
		length, _ := parseGRPCHeader(header)
		message := io.LimitReader(m.body, int64(length))
		if isCompressed := header[0]&1 != 0; isCompressed {
			message = newCompressed(m.ctx, message, m.swaps, m.newDecoder)
		}
		m.current = io.MultiReader(bytes.NewReader(header), message)
	}
	n, err := m.current.Read(p)
	if errors.Is(err, io.EOF) {
		m.current = nil
		return n, nil
	}
	return n, err
}
