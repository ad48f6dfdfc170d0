package vm

import (
	"context"
	"io"

	"github.com/ramet-vm/ramet/api"
)

// StockSpec describes a VM as its VMM would run it without Ramet: with the same devices, but on
// ordinary RAM and ordinary files. The benchmark measures Ramet against such a VM.
type StockSpec struct {
	Shape api.Shape
	// Disk is the path of a raw disk.
	Disk string
	// Snapshot is the folder that Save writes, and that is loaded if Boot is nil.
	Snapshot string
	Boot     *Boot
}

// Stock is a VM that takes its VMM's own full snapshots. The methods other than Save behave as in
// VM.
type Stock interface {
	// Save writes all memory and devices of a paused VM to an empty folder. It
	// syncs only what the VMM itself does.
	Save(ctx context.Context) error
	Pause(ctx context.Context) error
	Resume(ctx context.Context) error
	Dial(ctx context.Context) (io.ReadWriteCloser, error)
	Kill()
}
