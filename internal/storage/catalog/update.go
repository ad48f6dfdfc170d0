package catalog

import (
	"context"
	"errors"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// Update is one change to a branch, with all the rows that must be written together with it.
// Every field but Branch may be left zero.
type Update struct {
	// Branch is the branch's new row. Its state, base, head, active time and detail are written.
	Branch Branch
	// Commit is a new commit. The caller must have made its pages and output durable.
	Commit *Commit
	// Rollback is a new commit that follows Commit, and restores an earlier machine.
	Rollback *Commit
	// Execs are the execs that are new or have changed.
	Execs []Exec
	// Used is what the branch has used since its last update.
	Used Usage
	// Events are new events. Each also gets a delivery for every webhook that subscribes to it.
	Events []api.Event
	// Receipt records the call that made the commit.
	Receipt *Receipt
}

// Commits returns the update's new commits, parent first.
func (u Update) Commits() []*Commit {
	return slices.DeleteFunc([]*Commit{u.Commit, u.Rollback}, func(c *Commit) bool { return c == nil })
}

// Apply writes all of u in one transaction, or nothing. This is the moment at which a commit comes
// to exist: once Apply returns nil, its row and the branch's new head are durable.
// In a fleet, Apply fails with ErrNotOwner unless this host owns the branch.
func (o *Org) Apply(ctx context.Context, u Update) error {
	return o.writeShared(ctx, func(q querier) error {
		if err := o.updateBranch(q, u.Branch); err != nil {
			return err
		}
		for _, c := range u.Commits() {
			if err := o.addCommit(q, *c); err != nil {
				return err
			}
		}
		for _, e := range u.Execs {
			if err := o.putExec(q, e); err != nil {
				return err
			}
		}
		if err := o.addEvents(q, u.Events); err != nil {
			return err
		}
		if err := o.putReceipt(q, u.Receipt); err != nil {
			return err
		}
		return o.addUsage(q, u.Branch, u.Used)
	})
}

func (o *Org) updateBranch(q querier, b Branch) error {
	err := q.execOne(`UPDATE branches SET state = $3, base = $4, head = $5, active_ns = $6, detail = $7
		WHERE org = $1 AND id = $2 AND COALESCE(owner, 0) = $8`,
		o.ID, b.ID, b.State, b.Base, b.Head, int64(b.Active), o.sealDetail(b.purpose(), b.BranchDetail), o.Epoch())
	if errors.Is(err, ErrNotFound) && o.Epoch() != 0 {
		return ErrNotOwner
	}
	return err
}
