package fleet

import (
	"context"
	"sync/atomic"

	"github.com/ramet-vm/ramet/internal/storage/bucket"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// orgFiles is an org's repo.Files: the bucket, with a count of the org's bytes in it. All hosts add to
// one total in the catalog.
type orgFiles struct {
	*bucket.Bucket
	total      atomic.Int64 // The org's bytes as the catalog last had them.
	unreported atomic.Int64 // What this host has written and not yet added to the catalog's total.
}

func newOrgFiles(b *bucket.Bucket, rows *catalog.Org) *orgFiles {
	files := &orgFiles{Bucket: b}
	files.total.Store(rows.StoredBytes)
	return files
}

func (f *orgFiles) Bytes() int64 { return f.total.Load() + f.unreported.Load() }

func (f *orgFiles) Create(name string) (vfs.File, error) {
	file, err := f.Bucket.Create(name)
	return countedFile{File: file, written: &f.unreported}, err
}

type countedFile struct {
	vfs.File
	written *atomic.Int64
}

func (f countedFile) Write(p []byte) (int, error) {
	n, err := f.File.Write(p)
	f.written.Add(int64(n))
	return n, err
}

// report adds this host's writes to the catalog's total, and takes the other hosts' from an org's row
// that was just read. Its calls must not overlap.
func (f *orgFiles) report(ctx context.Context, rows *catalog.Org) error {
	added := f.unreported.Load()
	if added != 0 {
		if err := rows.AddStored(ctx, added); err != nil {
			return err
		}
	}
	f.total.Store(rows.StoredBytes + added)
	f.unreported.Add(-added)
	return nil
}

// recount sets the total from a listing of the bucket, and returns it.
func (f *orgFiles) recount(ctx context.Context, rows *catalog.Org) (int64, error) {
	f.unreported.Store(0)
	total, err := f.Size(ctx, OrgFolder(rows.ID))
	if err != nil {
		return 0, err
	}
	f.total.Store(total)
	return total, rows.SetStored(ctx, total)
}
