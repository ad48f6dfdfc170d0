package guestproto

// OpGrowAt gives the file system that is mounted at Path the size DiskBytes.
const OpGrowAt Op = 21

// Step runs one program of a build in a container, whose root is a folder of the guest. It is the first
// message on a stream to ServiceStep. A Trust follows it, then a StepMount for each mount, and then an
// End. The agent answers with Outputs, an Exited and an End. Their handles are 0.
type Step struct {
	Root string
	Argv []string
	Env  []string
	// Cwd is absolute, and is made if it is missing.
	Cwd  string
	User string
	// Offline leaves the program no network but its own loopback.
	Offline bool
	// PrivateCA is as in Start.
	PrivateCA bool
}

// MountKind says what a StepMount shows.
type MountKind uint8

// The kinds of mount.
const (
	MountBind  MountKind = iota // MountBind shows the guest's Source.
	MountTmpfs                  // MountTmpfs shows an empty folder in memory, of at most Bytes.
	MountData                   // MountData shows a file in memory that has Data.
)

// StepMount is a mount in a Step's container. The mount points that it needs are removed afterwards.
type StepMount struct {
	Kind           MountKind
	Source, Target string
	ReadOnly       bool
	Bytes          int64
	Data           string
	// Mode, UID and GID are given to what is mounted, unless Mode is 0.
	Mode, UID, GID uint32
}

func (*Step) kind() byte      { return 46 }
func (*StepMount) kind() byte { return 47 }

func (m *Step) fields(c *codec) {
	text(c, &m.Root)
	list(c, &m.Argv)
	list(c, &m.Env)
	text(c, &m.Cwd)
	text(c, &m.User)
	flag(c, &m.Offline)
	flag(c, &m.PrivateCA)
}

func (m *StepMount) fields(c *codec) {
	number(c, &m.Kind)
	text(c, &m.Source)
	text(c, &m.Target)
	flag(c, &m.ReadOnly)
	number(c, &m.Bytes)
	text(c, &m.Data)
	number(c, &m.Mode)
	number(c, &m.UID)
	number(c, &m.GID)
}
