package admission

import (
	"cmp"
	"context"
	"math"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/storage/vfs"
)

// OtherHosts tells a Budget what its org uses elsewhere, since a quota is for all hosts together.
type OtherHosts interface {
	// UsedElsewhere returns the vCPUs and memory of the org's machines on other hosts.
	UsedElsewhere(context.Context) (api.Resources, error)
}

// SingleHost is the OtherHosts of a host that has none.
type SingleHost struct{}

// UsedElsewhere returns nothing.
func (SingleHost) UsedElsewhere(context.Context) (api.Resources, error) { return api.Resources{}, nil }

// Budget is one org's share of a Host: its quotas, and what it uses of them. It is safe for concurrent use.
type Budget struct {
	host        *Host
	otherHosts  OtherHosts
	storedBytes func() int64

	// Host.mu guards these.
	quota     api.Resources // A zero field is no limit.
	elsewhere api.Resources // What otherHosts last reported.
}

// NewBudget returns a Budget without quotas. storedBytes returns the size of the org's files.
func (h *Host) NewBudget(otherHosts OtherHosts, storedBytes func() int64) *Budget {
	return &Budget{host: h, otherHosts: otherHosts, storedBytes: storedBytes}
}

// Host returns the host that the budget is a share of.
func (b *Budget) Host() *Host { return b.host }

// SetQuota changes the quotas. It takes nothing away from machines that run.
func (b *Budget) SetQuota(quota api.Resources) {
	b.host.mu.Lock()
	defer b.host.mu.Unlock()
	b.quota = quota
}

// Quota returns the quotas, in which a zero field is no limit.
func (b *Budget) Quota() api.Resources {
	b.host.mu.Lock()
	defer b.host.mu.Unlock()
	return b.quota
}

// Reserve returns seats for count machines of a shape, or none. The caller must release each.
func (b *Budget) Reserve(ctx context.Context, shape api.Shape, count int) ([]*Seat, error) {
	if err := b.refreshForQuota(ctx); err != nil {
		return nil, err
	}
	return b.host.reserve(demand{budget: b, shape: shape, count: count})
}

// UsedHere returns the org's stored bytes, and the vCPUs and memory of its machines on this host.
func (b *Budget) UsedHere() api.Resources {
	used := api.Resources{StoredBytes: b.storedBytes()}
	b.host.mu.Lock()
	defer b.host.mu.Unlock()
	return b.addSeats(used, nil)
}

// Used is UsedHere for all hosts. If the others cannot be counted now, their last count stands.
func (b *Budget) Used(ctx context.Context) api.Resources {
	_ = b.refresh(ctx)
	stored := b.storedBytes()
	b.host.mu.Lock()
	defer b.host.mu.Unlock()
	used := b.addSeats(b.elsewhere, nil)
	used.StoredBytes = stored
	return used
}

// refresh counts the org's machines on other hosts.
func (b *Budget) refresh(ctx context.Context) error {
	elsewhere, err := b.otherHosts.UsedElsewhere(ctx)
	if err != nil {
		return err
	}
	b.host.mu.Lock()
	defer b.host.mu.Unlock()
	b.elsewhere = elsewhere
	return nil
}

// refreshForQuota is refresh, unless no quota depends on the count.
func (b *Budget) refreshForQuota(ctx context.Context) error {
	if quota := b.Quota(); quota.VCPU == 0 && quota.MemoryBytes == 0 {
		return nil
	}
	return b.refresh(ctx)
}

// addSeats adds the org's machines on this host to sum, without the seat except. The caller holds Host.mu.
func (b *Budget) addSeats(sum api.Resources, except *Seat) api.Resources {
	for s := range b.host.seats {
		if s.budget == b && s != except {
			sum.VCPU += s.shape.VCPU
			sum.MemoryBytes += s.shape.MemoryBytes
		}
	}
	return sum
}

// checkMachineQuota refuses a demand that would pass the quota of vCPUs or memory. The caller holds Host.mu.
func (b *Budget) checkMachineQuota(d demand) error {
	const hint = "Hibernate or release some branches, or ask the operator for more."
	used := b.addSeats(b.elsewhere, d.replaces)
	used.VCPU += d.count * d.shape.VCPU
	used.MemoryBytes += int64(d.count) * d.shape.MemoryBytes
	switch {
	case b.quota.VCPU > 0 && used.VCPU > b.quota.VCPU:
		return api.Errorf(api.CodeQuotaExceeded, "the org's machines would have %d vCPUs, and its quota is %d", used.VCPU, b.quota.VCPU).
			WithHint(hint)
	case b.quota.MemoryBytes > 0 && used.MemoryBytes > b.quota.MemoryBytes:
		return api.Errorf(api.CodeQuotaExceeded, "the org's machines would have %s of memory, and its quota is %s",
			sizing.Format(used.MemoryBytes), sizing.Format(b.quota.MemoryBytes)).WithHint(hint)
	}
	return nil
}

// CheckStorageQuota fails once the org's quota of stored bytes is used up.
func (b *Budget) CheckStorageQuota() error {
	if quota, used := b.Quota().StoredBytes, b.storedBytes(); quota > 0 && used >= quota {
		return api.Errorf(api.CodeQuotaExceeded, "the org stores %s, and its quota is %s", sizing.Format(used), sizing.Format(quota)).
			WithHint("Release branches and run `ramet gc`, or ask the operator for more.")
	}
	return nil
}

// CheckStorage refuses new work for which the disk or the quota has no room.
func (b *Budget) CheckStorage() error {
	if err := b.host.CheckDisk(); err != nil {
		return err
	}
	return b.CheckStorageQuota()
}

// QuotaRoom returns how many more bytes the org's quota lets it store.
func (b *Budget) QuotaRoom() int64 {
	return cmp.Or(b.Quota().StoredBytes, math.MaxInt64) - b.storedBytes()
}

// Room returns how many more bytes both the disk and the quota let the org store.
func (b *Budget) Room() int64 {
	return min(b.host.cfg.Space.Free()-b.host.cfg.MinFree.Disk, b.QuotaRoom())
}

// smallGrowth is what a machine may add to the disk before it can count as filling the disk.
const smallGrowth = 64 << 20

// CheckRoomToGrow is CheckStorage for a machine that cannot be put to sleep. It fails before the store
// refuses the machine's writes, since the guest would then wait for ever.
func (b *Budget) CheckRoomToGrow() error {
	if free := b.host.cfg.Space.Free(); free < vfs.ReserveBytes+smallGrowth {
		return api.Errorf(api.CodeDiskFull, "the host's disk has only %s free", sizing.Format(free)).
			WithHint("Release branches and run `ramet gc`, or free other space.")
	}
	return b.CheckStorage()
}

// CheckGrowth says why a running machine must be put to sleep. That is so once it has added more
// bytes to the disk than it leaves to the others, or once the quota is used up.
func (b *Budget) CheckGrowth(added int64) error {
	if added > smallGrowth {
		if free := b.host.cfg.Space.Free(); added > free-b.host.cfg.MinFree.Disk {
			return api.Errorf(api.CodeDiskFull, "the branch was hibernated: it had added %s of output and writes to the host's disk, which has %s left",
				sizing.Format(added), sizing.Format(free)).
				WithHint("Nothing is lost. End the command with `ramet kill`, or free space and `ramet resume` it.")
		}
	}
	return b.CheckStorageQuota()
}
