package guestproto

// SurveyArgument, then a user and a working folder, has the agent's program stop
// all others, seal the disk, and print a survey: as a Job's messages, a Surveyed,
// any of the three that follow here, and an End.
// It does so only with SurveyVariable set, which no slip on a host would.
const (
	SurveyArgument = "survey"
	SurveyVariable = "RAMET_SURVEY"
)

// Surveyed says where a relative path starts, and one with ~.
type Surveyed struct{ Cwd, Home string }

// Process is a user's.
type Process struct {
	PID     int64
	UID     uint32
	Started uint64 // in ticks since the boot
	Command string
}

// Mapped is a file of the disk that a process can write with no trace in its inode.
type Mapped struct{ Inode uint32 }

// MemoryFile comes before the Entry of a name on a tmpfs.
type MemoryFile struct {
	Inode   uint64
	Changed int64 // its ctime
	Content bool  // follows the Entry
}

// TraceFolder has a file for each traced command, named for its handle in decimal.
// That holds Calls and an End, whose Failure says that some are left out.
const TraceFolder = "/dev/.ramet-traces"

// Call is a system call or, with a Program, the start of that.
type Call struct {
	At       int64 // nanoseconds since the command started
	PID      int64
	Program  string
	Number   uint64 // of x86-64, or with ForeignCall of another ABI
	Args     []string
	Returned bool
	Result   int64
}

// ForeignCall marks a Call's Number.
const ForeignCall = 1 << 32

func (*Surveyed) kind() byte   { return 24 }
func (*Process) kind() byte    { return 25 }
func (*Mapped) kind() byte     { return 26 }
func (*MemoryFile) kind() byte { return 27 }
func (*Call) kind() byte       { return 28 }

func (m *Surveyed) fields(c *codec) {
	text(c, &m.Cwd)
	text(c, &m.Home)
}

func (m *Process) fields(c *codec) {
	number(c, &m.PID)
	number(c, &m.UID)
	number(c, &m.Started)
	text(c, &m.Command)
}

func (m *Mapped) fields(c *codec) { number(c, &m.Inode) }

func (m *MemoryFile) fields(c *codec) {
	number(c, &m.Inode)
	number(c, &m.Changed)
	flag(c, &m.Content)
}

func (m *Call) fields(c *codec) {
	number(c, &m.At)
	number(c, &m.PID)
	text(c, &m.Program)
	number(c, &m.Number)
	list(c, &m.Args)
	flag(c, &m.Returned)
	number(c, &m.Result)
}
