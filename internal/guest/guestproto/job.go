package guestproto

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"
)

// Op is what a Request asks for.
type Op uint8

// The operations. Every answer closes with an End, and so does what the host
// sends after a Request, if anything.
const (
	OpStat   Op = iota // answers an Entry
	OpList             // answers an Entry for each name in a folder
	OpRead             // answers a file's content
	OpPack             // answers a tree: entries, and after each plain file's its content
	OpWrite            // takes an Entry and its content
	OpUnpack           // takes a tree, for the folder Path
	OpLayer            // takes a tree with whiteouts, for the bare disk
	OpMkdir
	OpMove
	OpRemove
	OpGrow // takes up the vCPUs, memory and disk that were added
	OpSync
	OpUnused // answers an Unused for each run of free pages
	OpWatch  // answers Events, until the stream is closed
	OpLoad   // answers a Load
)

// Request is the first message on a stream to ServiceJobs.
type Request struct {
	Op        Op
	Path, To  string
	Recursive bool // for OpMove: To is the new path even if it is a folder, and those above it are made
	VCPU      int64
	Added     int64 // all the memory that came after the boot
	DiskBytes int64
	Long      bool  // entries are to be whole, and a write, mkdir or move is to answer one
	Deeper    int64 // how many levels of folders an OpList goes into
}

// Unset is an Entry's owner or group that is left to the agent.
const Unset = ^uint32(0)

// Special marks an Entry that is no file of its own.
type Special uint8

// The marks.
const (
	HardLink Special = 1 + iota // to Target, an earlier Path
	Whiteout                    // removes Path, as earlier layers have it
	Opaque                      // removes all that they have in Path
	KeepMode                    // a written file keeps the mode that it has
)

// Entry is one name in a file system.
type Entry struct {
	Path     string
	Special  Special
	Mode     uint32 // as st_mode
	UID, GID uint32
	Size     int64
	Modified int64
	Target   string
	Device   uint64
	Xattrs   []string // names and values in turn
	// These, and the Xattrs of user., are only in the answers to a Long request.
	Absolute, Owner, Group string
	TargetMode             uint32 // of what a symlink leads to, if anything
}

// HasContent reports whether chunks follow e in a tree.
func (e *Entry) HasContent() bool { return e.Special == 0 && e.Mode&syscall.S_IFMT == syscall.S_IFREG }

// Chunk is a part of a file's content, which an empty one ends.
type Chunk struct{ Data []byte }

// Unused is a run of 4 KiB pages whose content, at some time during the job, did not matter.
type Unused struct {
	Memory       bool // at guest-physical addresses, and not on the disk
	First, Count int64
}

// End closes a run of messages. It is the error of one that failed.
type End struct {
	Errno   int64
	Failure string
}

func (e *End) Error() string { return e.Failure }

func (*Request) kind() byte { return 19 }
func (*Entry) kind() byte   { return 20 }
func (*Chunk) kind() byte   { return 21 }
func (*End) kind() byte     { return 22 }
func (*Unused) kind() byte  { return 23 }

func (m *Unused) fields(c *codec) {
	flag(c, &m.Memory)
	number(c, &m.First)
	number(c, &m.Count)
}

func (m *Request) fields(c *codec) {
	number(c, &m.Op)
	text(c, &m.Path)
	text(c, &m.To)
	flag(c, &m.Recursive)
	number(c, &m.VCPU)
	number(c, &m.Added)
	number(c, &m.DiskBytes)
	flag(c, &m.Long)
	number(c, &m.Deeper)
}

func (m *Entry) fields(c *codec) {
	text(c, &m.Path)
	number(c, &m.Special)
	number(c, &m.Mode)
	number(c, &m.UID)
	number(c, &m.GID)
	number(c, &m.Size)
	number(c, &m.Modified)
	text(c, &m.Target)
	number(c, &m.Device)
	list(c, &m.Xattrs)
	text(c, &m.Absolute)
	text(c, &m.Owner)
	text(c, &m.Group)
	number(c, &m.TargetMode)
}

func (m *Chunk) fields(c *codec) { text(c, &m.Data) }

func (m *End) fields(c *codec) {
	number(c, &m.Errno)
	text(c, &m.Failure)
}

// Job carries messages on a stream, each after its length. One goroutine may
// send while another receives.
type Job struct {
	in                   *bufio.Reader
	out                  *bufio.Writer
	frame, sent, content []byte // reused
}

// NewJob returns either end of a job.
func NewJob(stream io.ReadWriter) *Job {
	return &Job{in: bufio.NewReaderSize(stream, MaxData), out: bufio.NewWriterSize(stream, MaxData)}
}

// Send sends a message. All but a Request and an End may wait in a buffer.
func (j *Job) Send(m Message) error {
	c := codec{buf: append(j.sent[:0], 0, 0, 0, 0, m.kind())}
	m.fields(&c)
	j.sent = c.buf
	le.PutUint32(j.sent, uint32(len(j.sent)-4))
	_, err := j.out.Write(j.sent)
	switch m.(type) {
	case *Request, *End:
		return j.out.Flush()
	}
	return err
}

// Flush sends what waits.
func (j *Job) Flush() error { return j.out.Flush() }

// SendContent sends all of r as one file's content, and returns its size.
func (j *Job) SendContent(r io.Reader) (size int64, err error) {
	j.content = slices.Grow(j.content, MaxData)[:MaxData]
	for {
		n, err := r.Read(j.content)
		if size += int64(n); n > 0 {
			if err := j.Send(&Chunk{j.content[:n]}); err != nil {
				return size, err
			}
		}
		if errors.Is(err, io.EOF) {
			return size, j.Send(&Chunk{})
		}
		if err != nil {
			return size, err
		}
	}
}

func (j *Job) receive() (Message, error) {
	var length [4]byte
	_, err := io.ReadFull(j.in, length[:])
	if size := int(le.Uint32(length[:])); err == nil && size > maxPayload {
		return nil, fmt.Errorf("%w: a message of %d bytes", ErrViolation, size)
	} else if err == nil {
		j.frame = slices.Grow(j.frame[:0], size)[:size]
		_, err = io.ReadFull(j.in, j.frame)
	}
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	if err != nil {
		return nil, err
	}
	return decodeAs(codec{reading: true, borrows: true}, j.frame)
}

// Next returns the next message, which must be a T. An End gives io.EOF, or is
// itself the error if it has a Failure. A Chunk is good until the next call.
func Next[T Message](j *Job) (none T, err error) {
	m, err := j.receive()
	switch m := m.(type) {
	case nil:
		return none, err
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

// ReceiveContent writes one file's content to w.
func (j *Job) ReceiveContent(w io.Writer) error {
	for {
		chunk, err := Next[*Chunk](j)
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		if err != nil || len(chunk.Data) == 0 {
			return err
		}
		if _, err := w.Write(chunk.Data); err != nil {
			return err
		}
	}
}

// EachEntry calls use for every Entry up to the End.
func (j *Job) EachEntry(use func(*Entry) error) error {
	for {
		e, err := Next[*Entry](j)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = use(e)
		}
		if err != nil {
			return err
		}
	}
}
