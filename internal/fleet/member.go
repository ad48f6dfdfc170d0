package fleet

import (
	"context"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// member is one org on this host, as the fleet sees it. It is safe for concurrent use.
type member struct {
	host    *Host
	rows    *catalog.Org
	files   *orgFiles
	locks   *locks
	garbage *garbage

	// Opened sets these, before any call can enter the org.
	org  *engine.Org
	core engine.Core
}

func newMember(h *Host, rows *catalog.Org) *member {
	m := &member{
		host:  h,
		rows:  rows,
		files: newOrgFiles(h.cfg.Bucket, rows),
		locks: &locks{rows: rows, lease: h.cfg.Lease, users: map[string]int{}},
	}
	m.garbage = &garbage{member: m}
	return m
}

// backing returns the org's seams.
func (m *member) backing() engine.Backing {
	return engine.Backing{
		Files:          m.files,
		Dir:            OrgFolder(m.rows.ID),
		Sharing:        repo.Sharing{Uploads: uploads{m}, Locks: m.locks, Garbage: m.garbage},
		Ownership:      ownership{m},
		OtherUsage:     m,
		OtherTemplates: m,
		Lifecycle:      m,
	}
}

// Opened implements engine.Lifecycle. A host that joins owns no branch, so there is nothing to recover,
// and the org's background work is done as jobs.
func (m *member) Opened(_ context.Context, o *engine.Org, core engine.Core) error {
	m.org = o
	m.core = core
	core.Runner.Observe(moveReporter{m})
	m.host.mu.Lock()
	defer m.host.mu.Unlock()
	m.host.members[o] = m
	return nil
}

// Closed implements engine.Lifecycle.
func (m *member) Closed() {
	m.host.mu.Lock()
	defer m.host.mu.Unlock()
	delete(m.host.members, m.org)
}

// UsedElsewhere implements admission.OtherHosts.
func (m *member) UsedElsewhere(ctx context.Context) (used api.Resources, err error) {
	active, err := m.rows.ActiveElsewhere(ctx)
	for _, row := range active {
		used.VCPU += row.Shape.VCPU
		used.MemoryBytes += row.Shape.MemoryBytes
	}
	return used, err
}

// StaleElsewhere implements boot.OtherHosts.
func (m *member) StaleElsewhere(ctx context.Context) ([][]string, error) {
	others, err := m.host.peers.others(ctx)
	if err != nil {
		return nil, err
	}
	// A host that fails leaves an empty list, which keeps every template.
	stale, _ := CallAll(ctx, others, staleMethod, forOrg[none]{Org: m.rows.ID})
	return stale, nil
}
