// Package guestproto is the protocol between the host and the guest's agent:
// messages, and a link that delivers each once and in order across any cut.
//
// Every commit freezes its agent for good, so nothing here may change meaning.
// A later version adds kinds of message, or fields at the end of one.
// docs/protocol.md describes the wire.
package guestproto

import "time"

// Version is the newest version of the protocol.
const Version = 3

// HistoryVersion brought Hold, Trace, Alone, PID, the survey, Long requests, OpWatch and OpLoad.
const HistoryVersion = 2

const (
	// PortName names the virtio-serial port that carries the link.
	PortName = "ramet.link"
	// VsockVariable, set on the kernel's command line, has the agent listen on
	// VsockPort instead. Only root can bind a port that low.
	VsockVariable = "RAMET_VSOCK"
	VsockPort     = 1000
	// InitVariable, set there too, has the agent hand process 1 to the image's init.
	InitVariable = "RAMET_INIT"
	// MaxData is the most bytes in one Output or Input.
	MaxData = 64 << 10
	// InputWindow is how far the host may run ahead of a command's InputTaken.
	InputWindow = 512 << 10
)

// Every guest has the same network, so that a clone keeps its address. The link
// has no ARP: each frame from the guest is for the host.
var (
	GuestMAC = [6]byte{0x02, 0x52, 0x41, 0x4d, 0x45, 0x54}
	Gateway  = [4]byte{192, 0, 0, 1} // also the name server
	GuestIP  = [4]byte{192, 0, 0, 2}
	HostIP   = [4]byte{192, 0, 0, 3} // stands for the host's loopback
)

// MTU is large, since a packet costs more than its bytes, and yet fits the
// contiguous memory that a busy guest can still find.
const MTU = 32000

// Message is a pointer to one of the types in this package.
type Message interface {
	kind() byte
	fields(*codec)
}

// Identify gives a machine that was just loaded its clock, its randomness and
// its name. The agent answers Ready.
type Identify struct {
	UnixNanos int64
	Seed      []byte
	Hostname  string
	Hold      bool // first stop every other process, for good
}

// Ready answers the Identify that had the same UnixNanos.
type Ready struct{ UnixNanos int64 }

// SetClock corrects the wall clock, which stands still during a pause.
type SetClock struct{ UnixNanos int64 }

// Start runs a command. The agent answers Started or Refused.
type Start struct {
	Handle     uint64 // names the command from here on; never 0
	Line       string // for the shell, if Argv is empty; without either, the shell itself runs
	Argv       []string
	Env        []string
	WorkDir    string // the image's; empty for the user's home
	Cwd        string // relative to WorkDir
	User       string
	Timeout    time.Duration // only agents before version 3 heed it, and the host now enforces timeouts itself
	Stdin      bool
	Rows, Cols uint16 // zero for no terminal
	Trust      string // a certificate, in PEM, that the command is to trust too
	Trace      bool
	Recorded   uint64 // the ends of all commands with lower handles are in commits
}

// Started says that Exited will follow.
type Started struct {
	Handle uint64
	Cwd    string
	PID    int64 // zero if the program cannot be run
}

// Refusal is why a command could not be started.
type Refusal uint8

// The refusals.
const (
	RefusedOther Refusal = iota
	RefusedCwd
	RefusedUser
)

// Refused says that nothing ran.
type Refused struct {
	Handle uint64
	Why    Refusal
	Detail string
}

// Input is bytes for a command's standard input, or its end.
type Input struct {
	Handle uint64
	Data   []byte
	EOF    bool
}

// InputTaken reports all the input that has left the agent's buffer so far.
type InputTaken struct {
	Handle uint64
	Total  int64
}

// Output is bytes that a command printed. Handle is 0 once it has exited.
type Output struct {
	Handle uint64
	Stderr bool
	Data   []byte
}

// Signal signals a command's process group or, with SIGKILL, all its processes.
type Signal struct {
	Handle uint64
	Number int64
}

// Resize changes the size of a command's terminal.
type Resize struct {
	Handle     uint64
	Rows, Cols uint16
}

// Exited follows a command's last Output.
type Exited struct {
	Handle      uint64
	Code        int64 // if Signal is 0
	Signal      int64
	TimedOut    bool
	OutOfMemory bool
	Duration    time.Duration
	Used        int64 // the bytes of all files, on the disk and in memory
	Alone       bool  // the agent is the only process left
}

// SealDisk asks the guest to write out all that it has not, and never to write
// its disk again. The agent answers DiskSealed.
type SealDisk struct{}

// DiskSealed says that the disk is whole without the memory, or why it is not.
type DiskSealed struct{ Failure string }

func (*Identify) kind() byte   { return 1 }
func (*Ready) kind() byte      { return 2 }
func (*SetClock) kind() byte   { return 3 }
func (*Start) kind() byte      { return 4 }
func (*Started) kind() byte    { return 5 }
func (*Refused) kind() byte    { return 6 }
func (*Input) kind() byte      { return 7 }
func (*InputTaken) kind() byte { return 8 }
func (*Output) kind() byte     { return 9 }
func (*Signal) kind() byte     { return 10 }
func (*Resize) kind() byte     { return 11 }
func (*Exited) kind() byte     { return 12 }
func (*SealDisk) kind() byte   { return 13 }
func (*DiskSealed) kind() byte { return 14 }

// blank makes an empty message of each kind.
var blank = [...]func() Message{
	1:  func() Message { return new(Identify) },
	2:  func() Message { return new(Ready) },
	3:  func() Message { return new(SetClock) },
	4:  func() Message { return new(Start) },
	5:  func() Message { return new(Started) },
	6:  func() Message { return new(Refused) },
	7:  func() Message { return new(Input) },
	8:  func() Message { return new(InputTaken) },
	9:  func() Message { return new(Output) },
	10: func() Message { return new(Signal) },
	11: func() Message { return new(Resize) },
	12: func() Message { return new(Exited) },
	13: func() Message { return new(SealDisk) },
	14: func() Message { return new(DiskSealed) },
	15: func() Message { return new(StreamOpen) },
	16: func() Message { return new(StreamData) },
	17: func() Message { return new(StreamTaken) },
	18: func() Message { return new(StreamClose) },
	19: func() Message { return new(Request) },
	20: func() Message { return new(Entry) },
	21: func() Message { return new(Chunk) },
	22: func() Message { return new(End) },
	23: func() Message { return new(Unused) },
	24: func() Message { return new(Surveyed) },
	25: func() Message { return new(Process) },
	26: func() Message { return new(Mapped) },
	27: func() Message { return new(MemoryFile) },
	28: func() Message { return new(Call) },
	29: func() Message { return new(Event) },
	30: func() Message { return new(Load) },
	31: func() Message { return new(Probe) },
	32: func() Message { return new(Probed) },
	33: func() Message { return new(Mount) },
}

func (m *Identify) fields(c *codec) {
	number(c, &m.UnixNanos)
	text(c, &m.Seed)
	text(c, &m.Hostname)
	flag(c, &m.Hold)
}

func (m *Ready) fields(c *codec)    { number(c, &m.UnixNanos) }
func (m *SetClock) fields(c *codec) { number(c, &m.UnixNanos) }

func (m *Start) fields(c *codec) {
	number(c, &m.Handle)
	text(c, &m.Line)
	list(c, &m.Argv)
	list(c, &m.Env)
	text(c, &m.WorkDir)
	text(c, &m.Cwd)
	text(c, &m.User)
	number(c, &m.Timeout)
	flag(c, &m.Stdin)
	number(c, &m.Rows)
	number(c, &m.Cols)
	text(c, &m.Trust)
	flag(c, &m.Trace)
	number(c, &m.Recorded)
}

func (m *Started) fields(c *codec) {
	number(c, &m.Handle)
	text(c, &m.Cwd)
	number(c, &m.PID)
}

func (m *Refused) fields(c *codec) {
	number(c, &m.Handle)
	number(c, &m.Why)
	text(c, &m.Detail)
}

func (m *Input) fields(c *codec) {
	number(c, &m.Handle)
	text(c, &m.Data)
	flag(c, &m.EOF)
}

func (m *InputTaken) fields(c *codec) {
	number(c, &m.Handle)
	number(c, &m.Total)
}

func (m *Output) fields(c *codec) {
	number(c, &m.Handle)
	flag(c, &m.Stderr)
	text(c, &m.Data)
}

func (m *Signal) fields(c *codec) {
	number(c, &m.Handle)
	number(c, &m.Number)
}

func (m *Resize) fields(c *codec) {
	number(c, &m.Handle)
	number(c, &m.Rows)
	number(c, &m.Cols)
}

func (m *Exited) fields(c *codec) {
	number(c, &m.Handle)
	number(c, &m.Code)
	number(c, &m.Signal)
	flag(c, &m.TimedOut)
	flag(c, &m.OutOfMemory)
	number(c, &m.Duration)
	number(c, &m.Used)
	flag(c, &m.Alone)
}

func (*SealDisk) fields(*codec)       {}
func (m *DiskSealed) fields(c *codec) { text(c, &m.Failure) }
