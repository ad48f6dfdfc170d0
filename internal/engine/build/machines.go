package build

import (
	"context"
	"io"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/build/tree"
	"github.com/ramet-vm/ramet/internal/engine/build/workshop"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Machines is all of a build that knows what a disk holds. Tests have one that needs no VM.
type Machines interface {
	// Start returns a Workshop, which the caller must close.
	Start(ctx context.Context, shape api.Shape, network api.Egress) (Workshop, error)
	// Files returns the files of a disk that a Workshop has stored.
	Files(ctx context.Context, disk store.Volume) (tree.Tree, error)
}

// Workshop changes one image at a time. workshop.Workshop documents each method.
type Workshop interface {
	Load(ctx context.Context, disk store.Volume, bytes int64) error
	Add(ctx context.Context, write func(io.Writer) error) error
	Run(context.Context, workshop.Program) (workshop.Result, error)
	Store(context.Context, *repo.Holds) (store.Volume, error)
	StoredBytes() int64
	Close()
}

// RealMachines returns the Machines whose workshops are VMs, and whose disks are ext4.
func RealMachines(pool *workshop.Pool, r *repo.Repo) Machines {
	return realMachines{pool: pool, pages: r.Store}
}

type realMachines struct {
	pool  *workshop.Pool
	pages *store.Store
}

func (m realMachines) Start(ctx context.Context, shape api.Shape, network api.Egress) (Workshop, error) {
	w, err := m.pool.Start(ctx, shape, network)
	if err != nil {
		return nil, err
	}
	return w, nil
}

func (m realMachines) Files(ctx context.Context, disk store.Volume) (tree.Tree, error) {
	fs, err := ext4.Open(ctx, m.pages, disk)
	if err != nil {
		return nil, err
	}
	return tree.NewDisk(fs)
}
