package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/bundle"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// maxStateBytes bounds the volumes of a commit that are read whole.
const maxStateBytes = 64 << 20

// Import makes a hibernated branch of what Export wrote, whole or not at all.
func (o *Org) Import(ctx context.Context, name string, file io.Reader) (api.Branch, error) {
	slot, err := o.imports.take(ctx)
	if err != nil {
		return api.Branch{}, err
	}
	defer slot.release()
	row, err := o.importHistory(ctx, strings.TrimSpace(name), slot.reader(file))
	switch {
	case err != nil && ctx.Err() != nil: // the file was not at fault for being cut short
		err = context.Cause(ctx)
	case errors.Is(err, bundle.ErrMalformed):
		err = invalid("%v", err).WithHint("Nothing was imported. Give a file as `ramet export` wrote it; a backup is unpacked with tar.")
	case errors.Is(err, seal.ErrNewer):
		err = invalid("%v", err).WithHint("Upgrade Ramet.")
	}
	return branchView(row), err
}

func (o *Org) importHistory(ctx context.Context, name string, file io.Reader) (row catalog.Branch, err error) {
	if err := cmp.Or(o.checkStorage(), explainNaming(o.catalog.CheckName(ctx, name), name, "")); err != nil {
		return row, err
	}
	r, err := bundle.NewReader(file)
	if err != nil {
		return row, err
	}
	defer r.Close()
	row = newRow(api.BranchOptions{Name: cmp.Or(name, r.Name), Labels: r.Labels, Env: r.Env}, catalog.Branch{})
	row.State, row.Image, row.Idle, row.Host = api.StateHibernated, r.Image, max(r.Idle, 0), o.HostID()
	if err := cmp.Or(checkBranch(row), applyPolicies(&row, api.Policies{Network: &r.Network})); err != nil {
		return row, err
	}
	unlock, err := o.lock(ctx, importLock+row.ID)
	if err != nil {
		return row, err
	}
	defer unlock()
	o.importing.Store(row.ID, true)
	defer o.importing.Delete(row.ID)
	if err := o.importOutput(r, row.ID); err != nil {
		return row, err
	}
	line, err := r.Commits(o.store, func(c bundle.Commit) error { return cmp.Or(context.Cause(ctx), o.checkStorage(), checkImported(c)) })
	for i := 0; i < len(line) && err == nil; i++ {
		err = o.checkImportedLink(line[i])
	}
	if err == nil {
		err = cmp.Or(finishUpload(ctx), o.flush(ctx))
	}
	if err != nil {
		return row, err
	}
	// Ids are unique across orgs, and the network's state says which addresses rules allow.
	trusted := CallerOf(ctx).Key.ID == "" || o.terms.Load().Trusted
	receipt := receiptFor(ctx, func(r *catalog.Receipt) { r.Branches = []string{row.ID} })
	for keepIDs := trusted; ; {
		commits, tags := adopt(&row, line, keepIDs, trusted)
		switch err := o.catalog.AddHistory(ctx, receipt, row, commits, tags); {
		case errors.Is(err, catalog.ErrIDTaken) && keepIDs:
			keepIDs = false
		case errors.Is(err, catalog.ErrNameTaken) && name == "" && row.Name != "":
			row.Name = ""
		default:
			return row, explainNaming(err, name, "")
		}
	}
}

// adopt makes a line of commits those of row.
func adopt(row *catalog.Branch, line []bundle.Commit, keepIDs, keepNetwork bool) (commits []catalog.Commit, tags []api.Tag) {
	row.Head = ""
	for depth, from := range line {
		c := catalog.Commit{ID: from.ID, Branch: row.ID, Parent: row.Head, Kind: from.Kind, Depth: int64(depth), OutputSeq: from.OutputSeq, CreatedAt: from.CreatedAt, CommitDetail: from.CommitDetail}
		if !keepIDs {
			c.ID = catalog.CommitID.New()
		}
		if !keepNetwork {
			c.Network = store.Volume{}
		}
		for _, name := range from.Tags {
			tags = append(tags, api.Tag{Name: name, Commit: c.ID, CreatedAt: time.Now().UTC()})
		}
		row.Head, row.Shape, commits = c.ID, c.Shape, append(commits, c)
	}
	row.Base = commits[0].ID
	return commits, tags
}

func (o *Org) importOutput(r *bundle.Reader, branch string) error {
	const syncBytes = 2 << 20
	log, err := o.logs.Log(branch, 0)
	if err != nil {
		return err
	}
	unsynced := 0
	err = r.Frames(func(f api.Frame) error {
		if f.ExecID != "" && !catalog.ExecID.Whole(f.ExecID) {
			return fmt.Errorf("%w: frame %d names no exec", bundle.ErrMalformed, f.Seq)
		}
		log.AppendFrame(f)
		if unsynced += len(f.Data) + 128; unsynced < syncBytes {
			return nil
		}
		unsynced = 0
		return cmp.Or(log.Sync(), o.checkStorage())
	})
	return cmp.Or(err, log.Rest())
}

// checkImported refuses a commit that this daemon could not have made.
func checkImported(c bundle.Commit) error {
	s := c.Shape
	booted, _ := vm.Room(s, c.Added)
	s.MaxMemoryBytes = max(s.MaxMemoryBytes, s.MemoryBytes) // growth is rounded up, even past the ceiling
	complete, err := completeShape(s)
	least := s.MemoryBytes
	if c.DiskOnly() {
		least = 0
	}
	var wrong string
	switch {
	case !catalog.CommitID.Whole(c.ID) || c.ExecID != "" && !catalog.ExecID.Whole(c.ExecID):
		wrong = "id"
	case checkName(string(c.Kind)) != nil || slices.ContainsFunc(c.Tags, func(tag string) bool { return tag == defaultImage || checkName(tag) != nil }):
		wrong = "kind or tag"
	case checkMetadata(c.Metadata) != nil:
		wrong = "piece of metadata"
	case c.Expired:
		return nil
	case err != nil || complete != s || booted < minMemory || len(c.Added) > vm.MemorySlots ||
		slices.ContainsFunc(c.Added, func(n int64) bool { return n <= 0 || n > maxMemory || n%vm.MemoryStep != 0 }):
		wrong = "shape"
	case c.Memory.Size < least || c.Memory.Size > s.MaxMemoryBytes+vm.MemoryStep || c.Disk.Size != s.DiskBytes || c.Memory.Size%store.PageSize != 0 ||
		max(c.Devices.Size, c.Link.Size, c.Network.Size, c.Screen.Size) > maxStateBytes:
		wrong = "size"
	default:
		return nil
	}
	return fmt.Errorf("%w: commit %.40q has an impossible %s", bundle.ErrMalformed, c.ID, wrong)
}

func (o *Org) checkImportedLink(c bundle.Commit) error {
	if c.Expired {
		return nil
	}
	state, err := o.linkOf(c.Machine)
	if errors.Is(err, seal.ErrDamaged) || slices.ContainsFunc(state.Commands, func(c *guestlink.Command) bool { return c == nil || !catalog.ExecID.Whole(c.ID) }) {
		return fmt.Errorf("%w: commit %s has an impossible link to its guest", bundle.ErrMalformed, c.ID)
	}
	return err
}
