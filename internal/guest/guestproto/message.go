// Package guestproto is the protocol between the host and the guest's agent. It defines the
// messages, and a link that delivers each message once and in order even if the connection is cut.
//
// Start with the messages in message.go, and then read Link and Conn. Stream adds byte streams on
// top of a link, and Job carries one request, such as a file transfer, on a stream.
//
// A commit contains its agent, which can never be upgraded, so nothing here may change its meaning.
// A later version may only add kinds of message, or fields at the end of a message.
// docs/internals/protocol.md describes the bytes.
package guestproto

import "time"

// Version is the newest version of the protocol.
const Version = 3

// OldestVersion is the version of the first release, and so the oldest that a user's commit can
// hold. Only development builds spoke version 1, and the host refuses such an agent.
const OldestVersion = 2

const (
	// PortName names the virtio-serial port that carries the link.
	PortName = "ramet.link"
	// VsockVariable, if set on the kernel's command line, makes the agent listen on VsockPort
	// instead.
	VsockVariable = "RAMET_VSOCK"
	// VsockPort is low enough that only root can bind it.
	VsockPort = 1000
	// InitVariable, if set on the kernel's command line, makes the agent hand process 1 to the
	// image's init.
	InitVariable = "RAMET_INIT"
	// MaxData is the most bytes that one Output, Input or StreamData carries.
	MaxData = 64 << 10
	// InputWindow is how many bytes of input the host may send beyond a command's last InputTaken.
	InputWindow = 512 << 10
)

// Every guest has the same addresses, so that a fork keeps those of its parent. The network needs
// no ARP, because every frame from the guest is for the host.
var (
	GuestMAC = [6]byte{0x02, 0x52, 0x41, 0x4d, 0x45, 0x54}
	// Gateway is the guest's router and its name server.
	Gateway = [4]byte{192, 0, 0, 1}
	GuestIP = [4]byte{192, 0, 0, 2}
	// HostIP is the address at which the guest reaches the host's loopback.
	HostIP = [4]byte{192, 0, 0, 3}
)

// MTU is the guest's largest packet. It is large because the cost of a packet is mostly fixed, but
// small enough that a busy guest can still find that much contiguous memory.
const MTU = 32000

// Message is a pointer to one of the types in this package.
type Message interface {
	kind() byte
	fields(*codec)
}

// Identify gives a machine that was just booted or loaded its time, fresh randomness and its host
// name. The agent answers Ready.
type Identify struct {
	UnixNanos int64
	Seed      []byte
	Hostname  string
	// Hold makes the agent first stop every other process, permanently.
	Hold bool
}

// Ready answers the Identify that had the same UnixNanos.
type Ready struct{ UnixNanos int64 }

// SetClock corrects the wall clock, which stands still during a pause.
type SetClock struct{ UnixNanos int64 }

// Start runs a command. The agent answers Started or Refused.
type Start struct {
	// Handle names the command in all later messages. It is never 0.
	Handle uint64
	// Line is run by the shell if Argv is empty. If both are empty, the shell itself runs.
	Line string
	Argv []string
	Env  []string
	// WorkDir is the image's working folder. If it is empty, the user's home takes its place.
	WorkDir string
	// Cwd is where the command runs. It is absolute, or relative to WorkDir.
	Cwd  string
	User string
	// Timeout only keeps its place on the wire. A version 2 agent would obey it, but the host
	// enforces timeouts itself and sends 0.
	Timeout time.Duration
	// Stdin says that Input messages follow. Without it, the command's input is empty.
	Stdin bool
	// Rows and Cols are the size of the command's terminal. With 0 rows it gets pipes instead.
	Rows, Cols uint16
	// Trust has CA certificates, in PEM, that the command is to trust beside the image's own. Only a
	// version 2 agent reads it. Later ones get the message Trust.
	Trust string
	// Trace records the command's system calls in TraceFolder.
	Trace bool
	// Recorded says that every command with a lower handle has its end in a commit, so the agent
	// may delete those commands' traces.
	Recorded uint64
	// PrivateCA says that the command may meet a CA that is not public: its org's, or one of its
	// host's. The agent then points more programs away from the certificates that they bring.
	PrivateCA bool
	// Service says that the command is its image's service. Its output goes to ServiceLog, and not to
	// the host.
	Service bool
	// Login runs Line, or the shell itself, as sshd would: in the account's own shell, and with the
	// variables of a login. A version 2 agent ignores it.
	Login bool
}

const (
	// ServiceLog is the file that has a service's standard output and error.
	ServiceLog = "/var/log/ramet-service.log"
	// MaxServiceLog is the size at which ServiceLog gets the suffix .1, and a new file begins.
	MaxServiceLog = 8 << 20
)

// Started answers Start, and promises that Exited will follow.
type Started struct {
	Handle uint64
	Cwd    string
	// PID is 0 if the program cannot be run.
	PID int64
}

// Refusal is why a command could not be started.
type Refusal uint8

// A command is refused for its working folder, for its user, or for any other reason.
const (
	RefusedOther Refusal = iota
	RefusedCwd
	RefusedUser
)

// Refused answers a Start for which nothing ran. No Exited follows.
type Refused struct {
	Handle uint64
	Why    Refusal
	Detail string
}

// Input carries bytes for a command's standard input. EOF closes that input after Data.
type Input struct {
	Handle uint64
	Data   []byte
	EOF    bool
}

// InputTaken reports the total bytes of a command's input that have left the agent's buffer, which
// lets the host send more.
type InputTaken struct {
	Handle uint64
	Total  int64
}

// Output carries bytes that a command printed. Handle is 0 for what the command's children print
// after it has exited.
type Output struct {
	Handle uint64
	Stderr bool
	Data   []byte
}

// Signal sends a signal to a command's process group. SIGKILL goes to every process that the
// command started, even those that left the group.
type Signal struct {
	Handle uint64
	Number int64
}

// Resize changes the size of a command's terminal.
type Resize struct {
	Handle     uint64
	Rows, Cols uint16
}

// Exited reports the end of a command. It follows the command's last Output.
type Exited struct {
	Handle uint64
	// Code is the exit status. It counts only if Signal is 0.
	Code   int64
	Signal int64
	// TimedOut is false in what the agent sends, since Start.Timeout is 0. The host sets it itself
	// when it has killed the command at its deadline.
	TimedOut    bool
	OutOfMemory bool
	Duration    time.Duration
	// Used is the size of all the guest's files, on the disk and in memory.
	Used int64
	// Alone says that the agent is the only process left.
	Alone bool
}

// SealDisk asks the guest to flush all its writes to the disk, and never to write the disk again.
// The agent answers DiskSealed.
type SealDisk struct{}

// DiskSealed answers SealDisk. If Failure is empty, the disk is consistent without the guest's
// memory.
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

// newMessage has, at the index of each kind, a function that makes an empty message of that kind.
var newMessage = [...]func() Message{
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
	34: func() Message { return new(Trust) },
	35: func() Message { return new(Listening) },
	36: func() Message { return new(Incoming) },
	41: func() Message { return new(FolderRequest) },
	42: func() Message { return new(FolderAnswer) },
	43: func() Message { return new(FolderEntry) },
	44: func() Message { return new(Hole) },
	46: func() Message { return new(Step) },
	47: func() Message { return new(StepMount) },
}

func (m *Identify) fields(c *codec) {
	number(c, &m.UnixNanos)
	text(c, &m.Seed)
	text(c, &m.Hostname)
	flag(c, &m.Hold)
}

func (m *Ready) fields(c *codec) { number(c, &m.UnixNanos) }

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
	flag(c, &m.PrivateCA)
	flag(c, &m.Service)
	flag(c, &m.Login)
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

func (*SealDisk) fields(*codec) {}

func (m *DiskSealed) fields(c *codec) { text(c, &m.Failure) }
