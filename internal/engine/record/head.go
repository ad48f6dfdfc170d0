package record

import (
	"cmp"
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// Head returns the branch's newest commit. That is known once OpenLog has succeeded or a commit was
// written, and so whenever the branch has a VM.
func (r *Record) Head() catalog.Commit { return r.head }

// HasReadHead reports whether Head is the commit that the row names.
func (r *Record) HasReadHead() bool { return r.head.ID == r.row.Head }

// OpenLog returns the branch's log. It first reads the head, which says how much of the log is committed.
func (r *Record) OpenLog(ctx context.Context) (*output.Log, error) {
	if !r.HasReadHead() {
		head, err := r.repo.OpenHead(ctx, r.row)
		if err != nil {
			return nil, err
		}
		r.head = head
	}
	committed := r.head.OutputSeq
	if point := r.row.Recovery; point != nil {
		committed = max(committed, point.OutputSeq)
	}
	return r.repo.Logs.Log(r.id, committed)
}

// CloseLog closes the log's file, and returns the number of its last frame. A log that cannot be
// opened gives 0, and its readers are told why. Frames that cannot be written stay in memory.
func (r *Record) CloseLog(ctx context.Context) uint64 {
	log, err := r.OpenLog(ctx)
	if err != nil {
		return 0
	}
	_ = log.CloseFile()
	return log.Head()
}

// AppendCommit adds c to an update as the branch's new head, after any commit that the update already
// has. The caller has set what c is for, its machine and its output.
func (r *Record) AppendCommit(u *catalog.Update, c catalog.Commit) {
	parent := cmp.Or(u.Commit, &r.head)
	c.ID = catalog.CommitID.New()
	c.Branch = r.id
	c.Parent = parent.ID
	c.Depth = parent.Depth + 1
	c.CreatedAt = time.Now().UTC()
	if u.Commit == nil {
		u.Commit = &c
	} else {
		u.Rollback = &c
	}
	u.Branch.Head = c.ID
	u.Branch.Shape = c.Shape
	u.Branch.Attachments = c.Attachments
}

// WriteCommit appends one commit whose machine is already stored.
func (r *Record) WriteCommit(ctx context.Context, c catalog.Commit) error {
	u := r.NewUpdate()
	r.AppendCommit(&u, c)
	return r.Write(ctx, u)
}

// WriteFirstCommit is WriteCommit for a new branch whose head is still base, the commit that it forks.
func (r *Record) WriteFirstCommit(ctx context.Context, base, c catalog.Commit) error {
	r.head = base
	c.AfterSeq = base.OutputSeq
	c.OutputSeq = base.OutputSeq
	return r.WriteCommit(ctx, c)
}

// CommitRecoveryPoint makes the recovery point the head, if there is one.
func (r *Record) CommitRecoveryPoint(ctx context.Context) error {
	if r.row.Recovery == nil {
		return nil
	}
	return r.WriteCommit(ctx, r.NewRecoveredCommit())
}

// NewRecoveredCommit returns an unwritten commit, to follow the head, with the machine as it was last saved.
// That is the recovery point if there is one, and otherwise the head's own machine.
func (r *Record) NewRecoveredCommit() catalog.Commit {
	c := catalog.Commit{Kind: api.KindCheckpoint}
	c.Message = "recovered"
	c.AfterSeq = r.head.OutputSeq
	point := r.row.Recovery
	if point == nil {
		c.Machine = r.head.Machine
		c.Interrupted = r.head.Interrupted
		c.OutputSeq = r.head.OutputSeq
		return c
	}
	c.Machine = point.Machine
	c.OutputSeq = point.OutputSeq
	c.StoredBytes = point.StoredBytes
	if point.Unbooted {
		c.Kind = api.KindBoot
		c.Message = point.Message
	}
	return c
}
