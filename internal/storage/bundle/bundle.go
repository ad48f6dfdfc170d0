// Package bundle is the file that an export writes: a line of commits with their
// pages and output. docs/format.md gives the format.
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
	// window is far, since a commit's pages are mostly like those of the one before.
	window = 64 << 20

	maxRecord = 16 << 20
	maxFrame  = 1 << 20
	// maxText bounds all the JSON of a file, which a reader keeps in memory.
	maxText = 256 << 20
)

// The kinds of record.
const (
	kindHeader = 'H'
	kindFrame  = 'F'
	kindCommit = 'C'
	kindPage   = 'P'
	kindZeros  = 'Z'
	kindEnd    = 'E'
)

type volumeSet = [catalog.CommitVolumes]store.Volume

var le = binary.LittleEndian

// ErrMalformed means that a file is no export, or not a whole one.
var ErrMalformed = errors.New("this is not a whole export")

// Header is the settings of the branch.
type Header struct {
	Name    string            `json:"name,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	Image   catalog.Image     `json:"image"`
	Env     map[string]string `json:"env,omitempty"`
	Network api.Egress        `json:"network,omitzero"`
	Idle    time.Duration     `json:"idle_ns,omitempty"`
}

// Commit is one of the line. In a file, its volumes have only their sizes.
type Commit struct {
	ID        string    `json:"id"`
	Kind      api.Kind  `json:"kind"`
	OutputSeq uint64    `json:"output_seq"`
	CreatedAt time.Time `json:"created_at"`
	Tags      []string  `json:"tags,omitempty"`
	catalog.CommitDetail
}
