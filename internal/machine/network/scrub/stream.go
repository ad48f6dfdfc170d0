package scrub

import (
	"errors"
	"io"
	"slices"
	"time"
)

const (
	// harmless is how many of a value's first bytes may be shown when a stream stalls on them. A
	// message often ends in so few by chance, and its sender may then wait for an answer.
	harmless = 3
	// stallTime is how long a stream must be quiet to have stalled.
	stallTime = 100 * time.Millisecond

	readSize = 32 << 10
)

// stream is a body with the values hidden. It holds back only what may be the start of a value.
type stream struct {
	from  io.Reader
	swaps Swaps
	// messages is nil unless the body is made of messages whose ends are known.
	messages *messages

	// buffer takes each read of from.
	buffer []byte
	// reading gives the result of a read that is running in the background. It is nil if none is.
	reading chan readResult
	// ready is safe to show, and has not been returned yet.
	ready []byte
	// tail may be the start of a value. The first shown bytes of it have been made ready already.
	tail  []byte
	shown int
	// err is the error that ended the body. Read returns it once ready is empty.
	err error
}

type readResult struct {
	n   int
	err error
}

func newStream(from io.Reader, swaps Swaps, messages *messages) *stream {
	return &stream{from: from, swaps: swaps, messages: messages, buffer: make([]byte, readSize)}
}

func (s *stream) Read(p []byte) (int, error) {
	for len(s.ready) == 0 && s.err == nil {
		if result, stalled := s.next(); stalled {
			s.ready = s.tail[s.shown:]
			s.shown = len(s.tail)
		} else {
			s.err = result.err
			s.accept(s.buffer[:result.n])
		}
	}
	if len(s.ready) == 0 {
		return 0, s.err
	}
	n := copy(p, s.ready)
	s.ready = s.ready[n:]
	return n, nil
}

// next reads into the buffer. If harmless bytes are being held back, it gives up when the body
// stalls. The read then goes on in the background, until it is done or the body is closed.
func (s *stream) next() (_ readResult, stalled bool) {
	read := func() readResult {
		n, err := s.from.Read(s.buffer)
		return readResult{n, err}
	}
	if s.reading != nil {
		result := <-s.reading
		s.reading = nil
		return result, false
	}
	if len(s.tail) == s.shown || len(s.tail) > harmless {
		return read(), false
	}
	reading := make(chan readResult, 1)
	go func() { reading <- read() }()
	select {
	case result := <-reading:
		return result, false
	case <-time.After(stallTime):
		s.reading = reading
		return readResult{}, true
	}
}

// accept hides the values in newly read bytes, and divides them between ready and tail.
func (s *stream) accept(data []byte) {
	messageEnded := s.messages != nil && s.messages.advance(data)
	if len(s.tail) > 0 {
		data = append(s.tail, data...)
	}
	data = s.swaps.hide(data)
	end := len(data)
	if !messageEnded && !errors.Is(s.err, io.EOF) {
		end -= s.swaps.undecided(data)
	}
	s.ready = data[min(s.shown, end):end]
	s.tail = slices.Clone(data[end:])
	s.shown = max(0, s.shown-end)
}
