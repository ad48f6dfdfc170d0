package repo

import (
	"cmp"
	"maps"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/network"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// NewRow returns the row of a new branch in a new sandbox. It inherits its settings from parent,
// which is zero for a spawn.
func NewRow(opts api.BranchOptions, parent catalog.Branch) catalog.Branch {
	return catalog.Branch{
		ID:        catalog.BranchID.New(),
		Sandbox:   catalog.SandboxID.New(),
		Name:      opts.Name,
		State:     api.StateCreating,
		Labels:    Overlay(parent.Labels, opts.Labels),
		CreatedAt: time.Now().UTC(),
		BranchDetail: catalog.BranchDetail{
			Image:    parent.Image,
			Env:      Overlay(parent.Env, opts.Env),
			Region:   cmp.Or(strings.TrimSpace(opts.Region), parent.Region),
			Network:  parent.Network,
			Idle:     parent.Idle,
			KeepLast: parent.KeepLast,
			KeepFor:  parent.KeepFor,
		},
	}
}

// NewChild returns the row of a new branch whose head is the target's commit. origin is the event
// that will announce the branch.
func (t Target) NewChild(opts api.BranchOptions, origin api.EventType) catalog.Branch {
	row := NewRow(opts, t.Via)
	row.Origin = origin
	row.Head = t.Commit.ID
	row.Shape = t.Commit.Shape
	row.Attachments = t.Commit.Attachments
	row.Base = t.Commit.ID
	row.BaseBranch = t.Commit.Branch
	row.BaseSeq = t.Commit.OutputSeq
	return row
}

// ApplyPolicies sets in a row each policy that is not nil, and checks the row's network rules.
func ApplyPolicies(row *catalog.Branch, p api.Policies) (err error) {
	if p.IdleMS != nil {
		row.Idle = time.Duration(*p.IdleMS) * time.Millisecond
	}
	if p.ExpireMS != nil {
		row.ExpiresAt = time.Time{}
		if *p.ExpireMS > 0 {
			row.ExpiresAt = time.Now().UTC().Add(time.Duration(*p.ExpireMS) * time.Millisecond)
		}
	}
	if p.KeepLast != nil {
		row.KeepLast = *p.KeepLast
	}
	if p.KeepMS != nil {
		row.KeepFor = time.Duration(*p.KeepMS) * time.Millisecond
	}
	if p.Network != nil {
		row.Network = *p.Network
	}
	_, row.Network, err = network.Parse(row.Network)
	return err
}

// Overlay merges tables of labels or variables, of which the later win. It never returns nil.
func Overlay(tables ...map[string]string) map[string]string {
	merged := map[string]string{}
	for _, table := range tables {
		maps.Copy(merged, table)
	}
	return merged
}

// HasAll reports whether a table of labels or metadata has every pair of want.
func HasAll(have, want map[string]string) bool {
	for key, value := range want {
		if got, ok := have[key]; !ok || got != value {
			return false
		}
	}
	return true
}
