// Package folder lends a folder to the daemon, by answering simple requests about it. It makes no
// decision. The Go SDK lends a user's folder with it, and the agent a guest's, so it must stay small.
//
// This file has the messages, and Lender answers them. docs/reference/lending.md is the protocol.
package folder

import "time"

// Op is what a Request asks for.
type Op string

// These operations only read.
const (
	OpList      Op = "list"      // OpList answers the Entries of the folder at Path.
	OpSummarize Op = "summarize" // OpSummarize answers a Digest of the listings of Paths.
	OpDigest    Op = "digest"    // OpDigest answers the Digest of the file at Path.
	OpRead      Op = "read"      // OpRead answers the Pieces of the file at Path, and then its Size.
)

// These operations make a change.
const (
	OpStage   Op = "stage"   // OpStage starts a temporary file beside Path.
	OpPiece   Op = "piece"   // OpPiece adds a Piece to the staged file. It alone has no answer.
	OpWrite   Op = "write"   // OpWrite gives the staged file its Size and Mode, and moves it to Path.
	OpMkdir   Op = "mkdir"   // OpMkdir makes a folder with Mode.
	OpSymlink Op = "symlink" // OpSymlink makes a link to Target.
	OpChmod   Op = "chmod"   // OpChmod sets Mode.
	OpRemove  Op = "remove"  // OpRemove removes a file, a link or an empty folder.
)

// Request is one message from the daemon. Its paths are relative, and "" is the lent folder itself.
type Request struct {
	Op     Op
	Path   string
	Paths  []string
	Mode   uint32
	Size   int64
	Target string
	// Stamp and Digest are the condition of a change. The entry must have the Stamp, or be missing
	// if that is empty. It must also have the Digest, unless that is empty.
	Stamp, Digest string
	Piece         Piece
}

// MaxPiece is the most bytes that a Piece has.
const MaxPiece = 256 << 10

// Piece is a part of a file. A file's pieces come in order, and what none of them covers is a hole.
type Piece struct {
	Offset int64
	Data   []byte
}

// Answer is one message to the daemon. If its Piece has data, it has nothing else, and more follows
// for the same request.
type Answer struct {
	Piece   Piece
	Entries []Entry
	// Digest is a SHA-256 in hex.
	Digest string
	Size   int64
	// Stamp is that of a file that was written, if any later write is sure to change it.
	Stamp string
	// Failure is empty if the request succeeded.
	Failure string
	Reason  Reason
}

// IsPiece reports whether the answer is a part of a file's content.
func (a Answer) IsPiece() bool { return len(a.Piece.Data) > 0 }

// Reason names a failure that the daemon treats in a way of its own. It is empty for any other.
type Reason string

// The reasons.
const (
	Missing Reason = "missing" // The path does not exist.
	Changed Reason = "changed" // The condition of a change does not hold.
)

// Type is the kind of an entry.
type Type string

// The types, which are spelled as those of api.FileType.
const (
	File    Type = "file"
	Folder  Type = "folder"
	Symlink Type = "symlink"
	Other   Type = "other"
)

// FolderStamp is the stamp of every folder, since a change inside a folder is no change of the folder.
const FolderStamp = "folder"

// Entry describes one name, without following a symlink.
type Entry struct {
	Name string
	Type Type
	// Mode has the twelve permission bits.
	Mode uint32
	Size int64
	// Modified is in Unix nanoseconds.
	Modified int64
	Target   string
	// Stamp changes whenever the entry does, unless two changes fall in one tick of the file system's clock.
	Stamp string
	// Age is how long before the listing the entry last changed.
	Age time.Duration
}

// Bytes estimates the memory that an entry takes.
func (e Entry) Bytes() int {
	const perEntry = 128
	return perEntry + len(e.Name) + len(e.Type) + len(e.Target) + len(e.Stamp)
}

// coarsestTick is how far apart two changes of a file can be and still get the same times, as on FAT.
const coarsestTick = 2 * time.Second

// IsSettled reports whether any change after the listing is sure to change the entry's Stamp. Only
// then may the Stamp stand for a content that is read later.
func (e Entry) IsSettled() bool { return e.Age > coarsestTick }
