// Package bundle reads and writes the file of an export, which holds one line of commits with
// their pages and output. The file is a compressed stream of records: a header, the frames of
// output, each commit followed by the pages that it changed, and a checksum.
//
// Start with Writer, which shows the order of the records. Reader checks all that it reads, because
// the file may come from anybody. docs/internals/formats.md gives the format.
package bundle

import (
	"encoding/binary"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	magic   = "RAMETEXP"
	version = 2
	// windowSize is how far back the compressor looks. It is large because a commit's pages are
	// mostly like those of the commit before.
	windowSize = 64 << 20

	maxRecordSize = 16 << 20
	maxFrameSize  = 1 << 20
	// maxJSONSize bounds all the JSON of a file together, since a reader keeps it in memory.
	maxJSONSize = 256 << 20
)

// A record is its kind in one byte, the length of its body in four, and the body.
const recordHeaderSize = 1 + 4

// These are the kinds of record.
const (
	kindHeader = 'H'
	kindFrame  = 'F'
	kindCommit = 'C'
	kindPage   = 'P'
	kindZeros  = 'Z'
	kindEnd    = 'E'
)

// These are the values of the first byte of a frame's record.
const (
	streamStdout = 1
	streamStderr = 2
)

// volumeSet is a commit's volumes, in the order of catalog.CommitDetail.Volumes.
type volumeSet = [catalog.CommitVolumes]store.Volume

var le = binary.LittleEndian

// ErrMalformed means that a file is not an export, or is one that is incomplete or damaged.
var ErrMalformed = errors.New("this is not a whole export")

// Header has the settings of the exported branch.
type Header struct {
	Name    string            `json:"name,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Image   catalog.Image     `json:"image"`
	Env     map[string]string `json:"env,omitempty"`
	Network api.Egress        `json:"network,omitzero"`
	Idle    time.Duration     `json:"idle_ns,omitempty"`
}

// Commit is one commit of an export. Its parent is the commit before it. In the file its volumes
// have only their sizes, because a root means nothing outside its own store.
type Commit struct {
	ID        string    `json:"id"`
	Kind      api.Kind  `json:"kind"`
	OutputSeq uint64    `json:"output_seq"`
	CreatedAt time.Time `json:"created_at"`
	Tags      []string  `json:"tags,omitempty"`
	catalog.CommitDetail
}

// baseFor returns the volume that a volume of the given size is written as a difference from.
// That is its previous version or, if it has shrunk since, the empty volume.
func baseFor(previous store.Volume, size int64) store.Volume {
	if size < previous.Size {
		return store.Volume{}
	}
	return previous
}
