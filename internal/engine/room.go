package engine

import (
	"cmp"

	"github.com/ramet-vm/ramet/api"
)

// MinFree is how much of the host's disk and memory must be free for new work to
// start. The rest is for work under way to end in.
type MinFree struct{ Disk, Memory int64 }

// DefaultMinFree is stated in docs/storage.md.
var DefaultMinFree = MinFree{Disk: 256 << 20, Memory: 128 << 20}

const (
	// CatalogRoom is the disk space that a transaction may need.
	CatalogRoom = 4 << 20
	// smallGrowth is what a machine may add to the disk before it counts as filling it.
	smallGrowth = 64 << 20
)

// checkQuota refuses what would store more, once the quota is used up.
func (o *Org) checkQuota() error {
	if quota, used := o.terms.Load().Quotas.StoredBytes, o.files.Bytes(); quota > 0 && used >= quota {
		return api.Errorf(api.CodeQuotaExceeded, "the org stores %s, and its quota is %s", size(used), size(quota)).
			WithHint("Release branches and run `ramet gc`, or ask the operator for more.")
	}
	return nil
}

// CheckDisk fails while the disk has too little room for new work.
func (e *Engine) CheckDisk() error {
	if free := e.cfg.Space.Free(); free < e.cfg.MinFree.Disk {
		return api.Errorf(api.CodeDiskFull, "the host's disk has %s free, and new work needs %s", size(free), size(e.cfg.MinFree.Disk)).
			WithHint("Release branches and run `ramet gc`, or free other space. Machines live on meanwhile.")
	}
	e.cfg.Space.Refill()
	return nil
}

// checkStorage refuses new work that the disk or the quota has no room for.
func (o *Org) checkStorage() error { return cmp.Or(o.CheckDisk(), o.checkQuota()) }

// checkGrowth stops a machine that has added more to the disk than it leaves to the others.
func (o *Org) checkGrowth(added int64) error {
	if added > smallGrowth {
		if free := o.cfg.Space.Free(); added > free-o.cfg.MinFree.Disk {
			return api.Errorf(api.CodeDiskFull, "the branch was hibernated: it had added %s of output and writes to the host's disk, which has %s left", size(added), size(free)).
				WithHint("Nothing is lost. End the command with `ramet kill`, or free space and `ramet resume` it.")
		}
	}
	return o.checkQuota()
}

// checkMemory refuses a command while the host is short of memory.
func (e *Engine) checkMemory() error {
	_, free, err := e.capacity.memory()
	if err == nil && free < e.cfg.MinFree.Memory {
		return api.Errorf(api.CodeInsufficientMemory, "the host has %s of memory free, and a new command needs %s", size(free), size(e.cfg.MinFree.Memory)).
			WithHint("Hibernate or release some branches. Machines live on meanwhile.")
	}
	return err
}
