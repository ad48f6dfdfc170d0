package vm

import (
	"context"
	"io"

	"github.com/ramet-vm/ramet/api"
)

// StockSpec is a VM as its VMM runs it without Ramet: on ordinary RAM and
// ordinary files, with the same devices.
type StockSpec struct {
	Shape api.Shape
	Disk  string // the path of a raw disk
	// Snapshot is the folder that Save writes, and that is loaded if Boot is nil.
	Snapshot string
	Boot     *Boot
}

// Stock is a VM that takes its VMM's own full snapshots. Its other methods are
// those of VM.
type Stock interface {
	// Save writes all memory and devices of a paused VM to an empty folder. It
	// syncs only what the VMM itself does.
	Save(ctx context.Context) error
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	Dial(ctx context.Context) (io.ReadWriteCloser, error)
	Kill()
}
