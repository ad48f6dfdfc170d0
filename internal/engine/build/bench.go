package build

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// bench is a build's Workshop, which is started only once a step needs it, and the disk that it works on.
type bench struct {
	machines Machines
	// shop is nil until the first open, and after close.
	shop Workshop
	// loaded is the stored disk that the workshop's image equals. It is zero while a step changes the image.
	loaded store.Volume
	// claimed is how many of the workshop's stored bytes belong to commits.
	claimed int64
}

// open returns the workshop with a disk as its image, which is grown to the shape's size if it is smaller.
func (b *bench) open(ctx context.Context, disk store.Volume, shape api.Shape, network api.Egress) (_ Workshop, err error) {
	size := max(disk.Size, shape.DiskBytes)
	if b.shop == nil {
		if b.shop, err = b.machines.Start(ctx, shape, network); err != nil {
			return nil, err
		}
	}
	if b.loaded != disk {
		err = b.shop.Load(ctx, disk, size)
	}
	b.loaded = store.Volume{}
	return b.shop, err
}

// store returns the image's disk, and the bytes that the workshop has stored since the last call.
func (b *bench) store(ctx context.Context, held *repo.Holds) (disk store.Volume, storedBytes int64, err error) {
	if disk, err = b.shop.Store(ctx, held); err != nil {
		return disk, 0, err
	}
	b.loaded = disk
	storedBytes = b.shop.StoredBytes() - b.claimed
	b.claimed += storedBytes
	return disk, storedBytes, nil
}

// close ends the workshop, and returns the bytes that it has stored for no commit.
func (b *bench) close() (unclaimed int64) {
	if b.shop == nil {
		return 0
	}
	b.shop.Close()
	unclaimed = b.shop.StoredBytes() - b.claimed
	*b = bench{machines: b.machines}
	return unclaimed
}
