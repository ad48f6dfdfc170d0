package guestproto

import (
	"syscall"

	"github.com/ramet-vm/ramet/internal/sparse"
)

// Op is what a Request asks for.
type Op uint8

// The operations. The agent closes every answer with an End. If the host sends more after the
// Request, it closes that with an End too.
//
// A file's content is a run of Chunks and Holes. A tree is a run of Entries, in which each regular
// file's Entry is followed by its content.
const (
	OpStat   Op = iota // OpStat answers one Entry.
	OpList             // OpList answers an Entry for each name in a folder.
	OpRead             // OpRead answers a file's content.
	OpPack             // OpPack answers the tree at Path.
	OpWrite            // OpWrite takes an Entry and its content.
	OpUnpack           // OpUnpack takes a tree, and creates it in the folder Path.
	OpLayer            // OpLayer takes an image's layer as a tree, and applies it to the disk or to Path.
	OpMkdir            // OpMkdir makes a folder and its missing parents.
	OpMove             // OpMove moves Path to To.
	OpRemove           // OpRemove removes Path.
	OpGrow             // OpGrow puts added vCPUs, memory and disk space to use.
	OpSync             // OpSync flushes the guest's writes to its disk.
	OpUnused           // OpUnused answers an Unused for each run of free pages.
	OpWatch            // OpWatch answers Events until the host closes the stream.
	OpLoad             // OpLoad answers a Load.
)

// The operations of a sync, which lend.go describes.
const (
	OpLend         Op = 18 + iota // OpLend lends the folder Path.
	OpLendRecord                  // OpLendRecord lends the folder for the record of the sync of Path with the peer To.
	OpWatchFolders                // OpWatchFolders takes an Entry for each of some folders in Path, and is OpWatch for them.
)

// Request is the first message on a stream to ServiceJobs.
type Request struct {
	Op       Op
	Path, To string
	// Recursive makes OpRemove and OpWatch go into folders. For OpMove it means that To is the new
	// path even if a folder is there, and that the missing parents of To are made.
	Recursive bool

	// VCPU, Added and DiskBytes are the shape that OpGrow waits for. Added is the total of the
	// memory that was added since the boot.
	VCPU      int64
	Added     int64
	DiskBytes int64

	// Long asks for all the fields of each Entry. It also makes OpWrite, OpMkdir and OpMove answer
	// an Entry, and OpWatch send Entries with its Events.
	Long bool
	// Deeper is how many levels of subfolders OpList enters.
	Deeper int64
	// Slot is the slot of the disk that OpMountSlot, OpUnmountSlot and OpFreezeSlot work on.
	Slot int64
	// Holes lets both ends send Holes in a file's content. The link sets it if the agent knows them.
	Holes bool
}

// Unset, as an Entry's UID and GID, gives the file to the user of the job.
const Unset = ^uint32(0)

// Special marks an Entry that needs special treatment. It is 0 for an ordinary Entry.
type Special uint8

// The values of Special.
const (
	HardLink Special = 1 + iota // HardLink links Path to Target, the Path of an earlier Entry.
	Whiteout                    // Whiteout removes what earlier layers have at Path.
	Opaque                      // Opaque removes what earlier layers have inside the folder Path.
	KeepMode                    // KeepMode makes OpWrite keep the mode of an existing file.
)

// Entry describes one name in a file system.
type Entry struct {
	Path     string
	Special  Special
	Mode     uint32 // the type and permissions, as in st_mode
	UID, GID uint32
	Size     int64
	Modified int64 // Unix nanoseconds
	Target   string
	Device   uint64
	// Xattrs alternates names and values. The agent fills it only for a Long request, and only with
	// the attributes in the "user." namespace.
	Xattrs []string

	// The agent fills the remaining fields only for a Long request.
	Absolute, Owner, Group string
	// TargetMode is the mode of the file that a symlink leads to, or 0 if there is none.
	TargetMode uint32

	// Extents says ahead of a sparse file's content where it has data, as sparse.Extents does. Only
	// OpPack fills it.
	Extents []sparse.Extent
}

// HasContent reports whether chunks follow e in a tree.
func (e *Entry) HasContent() bool { return e.Special == 0 && e.Mode&syscall.S_IFMT == syscall.S_IFREG }

// Chunk is a part of a file's content. An empty Chunk ends the content.
type Chunk struct{ Data []byte }

// Unused is a run of 4 KiB pages that were free at some moment during the job.
type Unused struct {
	// Memory says that the pages are guest-physical memory. Otherwise they are on the disk.
	Memory       bool
	First, Count int64
}

// End closes a run of messages. If Failure is not empty the run failed, and the End is its error.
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
	number(c, &m.Slot)
	flag(c, &m.Holes)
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
	extents(c, &m.Extents)
}

func (m *Chunk) fields(c *codec) { text(c, &m.Data) }

func (m *End) fields(c *codec) {
	number(c, &m.Errno)
	text(c, &m.Failure)
}
