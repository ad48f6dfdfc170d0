package guestproto

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
)

// lengthSize is the size of the length that precedes each message of a job.
const lengthSize = 4

// Job carries messages on a byte stream, each preceded by its length. One goroutine may send while
// another receives.
type Job struct {
	in  *bufio.Reader
	out *bufio.Writer
	// Holes is that of the job's Request. Each end sets it before it sends or receives any content.
	Holes bool

	// These buffers are reused from one message to the next.
	receiveBuf []byte
	sendBuf    []byte
	contentBuf []byte
}

// NewJob returns one end of a job. The host and the agent use the same type.
func NewJob(stream io.ReadWriter) *Job {
	return &Job{in: bufio.NewReaderSize(stream, MaxData), out: bufio.NewWriterSize(stream, MaxData)}
}

// Send sends a message. A Request or an End is flushed at once, and any other message may wait in a
// buffer.
func (j *Job) Send(m Message) error {
	// The zeros are a placeholder for the length.
	c := codec{buf: append(j.sendBuf[:0], 0, 0, 0, 0, m.kind())}
	m.fields(&c)
	j.sendBuf = c.buf
	littleEndian.PutUint32(j.sendBuf, uint32(len(j.sendBuf)-lengthSize))
	if _, err := j.out.Write(j.sendBuf); err != nil {
		return err
	}
	switch m.(type) {
	case *Request, *End:
		return j.out.Flush()
	}
	return nil
}

// Flush sends the messages that wait in the buffer.
func (j *Job) Flush() error { return j.out.Flush() }

// receive returns the next message, whose byte slices are valid only until the next call.
func (j *Job) receive() (Message, error) {
	var length [lengthSize]byte
	if _, err := io.ReadFull(j.in, length[:]); err != nil {
		return nil, unexpectedEOF(err)
	}
	size := int(littleEndian.Uint32(length[:]))
	if size > maxPayload {
		return nil, fmt.Errorf("%w: a message of %d bytes", ErrViolation, size)
	}
	j.receiveBuf = slices.Grow(j.receiveBuf[:0], size)[:size]
	if _, err := io.ReadFull(j.in, j.receiveBuf); err != nil {
		return nil, unexpectedEOF(err)
	}
	return decodeWith(codec{decoding: true, zeroCopy: true}, j.receiveBuf)
}

// unexpectedEOF turns io.EOF into io.ErrUnexpectedEOF, for places where more input must follow.
func unexpectedEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}

// Next returns the job's next message, which must be a T or an End. For a successful End it returns
// io.EOF, and a failed End is itself the error. A Chunk's data is valid only until the next call.
func Next[T Message](j *Job) (T, error) {
	var none T
	m, err := j.receive()
	if err != nil {
		return none, err
	}
	switch m := m.(type) {
	case *End:
		if m.Failure != "" {
			return none, m
		}
		return none, io.EOF
	case T:
		return m, nil
	}
	return none, fmt.Errorf("%w: %T in place of %T", ErrViolation, m, none)
}

// EachEntry calls use for every Entry up to the End.
func (j *Job) EachEntry(use func(*Entry) error) error {
	for {
		entry, err := Next[*Entry](j)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := use(entry); err != nil {
			return err
		}
	}
}
