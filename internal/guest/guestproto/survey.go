package guestproto

// SurveyArgument, then a user and a working folder, has the agent's program stop
// all others, seal the disk, and print a survey: as a Job's messages, a Surveyed,
// any of the four that follow here, and an End.
// It does so only with SurveyVariable set, which no slip on a host would.
//
// With a clean, absolute path in SurveyWithinVariable, the survey has only the names on
// tmpfs that lead to that path or are under it, each file has a Digest, and the disk is left alone.
const (
	SurveyArgument       = "survey"
	SurveyVariable       = "RAMET_SURVEY"
	SurveyWithinVariable = "RAMET_SURVEY_WITHIN"
)

// SurveyVersion brought SurveyWithinVariable, Mount, and the fields Mounts and Digest.
const SurveyVersion = 3

// Surveyed starts a survey.
type Surveyed struct {
	Cwd, Home string // where a relative path starts, and one with ~
	// Mounts is the same at two commits of one line only if nothing was mounted between them.
	Mounts string
}

// Mount is a place at which the guest sees something else than its disk has there.
type Mount struct {
	Path     string
	InMemory bool  // it is a tmpfs, whose files the survey has
	Changed  int64 // the ctime of the root of a tmpfs
}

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
	Changed int64  // its ctime
	Content bool   // follows the Entry
	Digest  uint64 // of a plain file's content; 0 if it was not read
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
func (*Mount) kind() byte      { return 33 }

func (m *Surveyed) fields(c *codec) {
	text(c, &m.Cwd)
	text(c, &m.Home)
	text(c, &m.Mounts)
}

func (m *Mount) fields(c *codec) {
	text(c, &m.Path)
	flag(c, &m.InMemory)
	number(c, &m.Changed)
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
	number(c, &m.Digest)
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
