package guestproto

// A survey describes what a guest has beside its disk. The host takes one by running the agent's
// program with SurveyArgument, a user and a working folder. The program stops all other processes,
// prints the survey and seals the disk. It does so only if SurveyVariable is set, so that nobody
// can start a survey on a host by accident.
//
// The survey is a Job's messages: a Surveyed, any number of Mount, Process, Mapped and MemoryFile,
// and an End.
//
// SurveyWithinVariable may hold a clean, absolute path. The survey then has only the names on tmpfs
// that lead to that path or are under it, every file has a Digest, and the disk is not sealed.
const (
	SurveyArgument       = "survey"
	SurveyVariable       = "RAMET_SURVEY"
	SurveyWithinVariable = "RAMET_SURVEY_WITHIN"
)

// SurveyVersion is the first version of the protocol that has SurveyWithinVariable, Mount,
// Surveyed.Mounts and MemoryFile.Digest.
const SurveyVersion = 3

// Surveyed is the first message of a survey.
type Surveyed struct {
	// Cwd is where the user's relative paths start, and Home is what ~ stands for.
	Cwd, Home string
	// Mounts is an opaque value that changes with every new mount. If it is equal at a commit and
	// its ancestor, nothing was mounted between them.
	Mounts string
}

// Mount is a path at which a mount hides what the guest's disk has there.
type Mount struct {
	Path string
	// InMemory says that the mount is a tmpfs, whose files are in the survey.
	InMemory bool
	// Changed is the ctime of the root of a tmpfs, and 0 for other mounts.
	Changed int64
}

// Process describes a running program. The kernel's threads and the agent are left out.
type Process struct {
	PID     int64
	UID     uint32
	Started uint64 // clock ticks since the boot
	Command string
}

// Mapped names a file of the disk that a process has mapped shared. A write through such a mapping
// leaves no mark in the file's inode.
type Mapped struct{ Inode uint32 }

// MemoryFile describes a name on a tmpfs. The name's Entry is the next message.
type MemoryFile struct {
	Inode   uint64
	Changed int64 // the ctime, in Unix nanoseconds
	// Content says that the file's content follows its Entry.
	Content bool
	// Digest is a hash of a regular file's content, or 0 if the file was not read.
	Digest uint64
}

// TraceFolder has a file for each traced command, named for the command's handle in decimal. The
// file holds Calls and an End, which has a Failure if some calls were left out.
const TraceFolder = "/dev/.ramet-traces"

// Call records a system call. If Program is set, it records the start of that program instead.
type Call struct {
	At      int64 // nanoseconds since the command started
	PID     int64
	Program string
	// Number is the system call's number on x86-64, or in another ABI if it has the bit
	// ForeignCall.
	Number   uint64
	Args     []string
	Returned bool
	Result   int64
}

// ForeignCall is set in the Number of a Call that was not made through the x86-64 ABI.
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
