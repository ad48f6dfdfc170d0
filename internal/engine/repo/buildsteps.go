package repo

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/output"
)

// Each step of a build is a commit on a branch of its own, since a branch is what has the settings that a
// fork starts with, and the output. That branch is written with its commit, and is released from the
// start. So a step that does not end leaves no row, and nothing has to recover it.

// LockBuildStep waits until no other call on any host is making the step with a key.
func (r *Repo) LockBuildStep(ctx context.Context, key string) (unlock func(), err error) {
	unlockHere, err := r.runningSteps.LockContext(ctx, key)
	if err != nil {
		return nil, err
	}
	unlockElsewhere, err := r.sharing.Locks.Lock(ctx, stepLock+key)
	if err != nil {
		unlockHere()
		return nil, err
	}
	return func() {
		unlockElsewhere()
		unlockHere()
	}, nil
}

// HoldBuildStep says that a build is about to add to a step, or to store it as an image, until release.
func (r *Repo) HoldBuildStep(ctx context.Context, commit string) (release func(), err error) {
	return r.holdIfFree(ctx, &r.heldSteps, heldStepLock, commit)
}

// IsBuildStepHeld reports whether a build on any host holds a step.
func (r *Repo) IsBuildStepHeld(ctx context.Context, commit string) (bool, error) {
	return r.isHeld(ctx, &r.heldSteps, heldStepLock, commit)
}

// PendingStep is a step of a build that has no rows yet. It must be closed.
type PendingStep struct {
	// Log takes the step's output.
	Log *output.Log

	repo     *Repo
	parent   catalog.Commit
	branchID string
	// releases has what Close must give up.
	releases []func()
}

// BeginBuildStep starts a step that follows a commit. For a build's first step, parent is zero.
func (r *Repo) BeginBuildStep(ctx context.Context, parent catalog.Commit) (_ *PendingStep, err error) {
	s := &PendingStep{repo: r, parent: parent, branchID: catalog.BranchID.New()}
	defer func() {
		if err != nil {
			s.release()
		}
	}()
	releaseParent, err := r.HoldBuildStep(ctx, parent.ID)
	if err != nil {
		return nil, err
	}
	s.releases = append(s.releases, releaseParent)
	releaseLog, err := r.holdLogWithoutRow(ctx, s.branchID)
	if err != nil {
		return nil, err
	}
	s.releases = append(s.releases, releaseLog)
	s.Log, err = r.Logs.Log(s.branchID, parent.OutputSeq)
	return s, err
}

func (s *PendingStep) release() {
	for _, release := range s.releases {
		release()
	}
}

// StepResult is what a step has made.
type StepResult struct {
	// Key is what the build cache finds the step by.
	Key string
	// Detail's volumes must be durable and held.
	Detail catalog.CommitDetail
	// Settings has the image, the variables and the network that a fork of the step gets.
	Settings catalog.BranchDetail
	Used     catalog.Usage
}

// Record makes the step's commit durable, and readable on every host.
func (s *PendingStep) Record(ctx context.Context, result StepResult) (catalog.Commit, error) {
	now := time.Now().UTC()
	c := catalog.Commit{
		ID:           catalog.CommitID.New(),
		Branch:       s.branchID,
		Parent:       s.parent.ID,
		Kind:         api.KindBuild,
		OutputSeq:    s.Log.Head(),
		CreatedAt:    now,
		CommitDetail: result.Detail,
	}
	c.AfterSeq = s.parent.OutputSeq
	if c.Parent != "" {
		c.Depth = s.parent.Depth + 1
	}
	row := Target{Commit: s.parent, Via: catalog.Branch{BranchDetail: result.Settings}}.NewChild(api.BranchOptions{}, "")
	row.ID = s.branchID
	row.IsBuildStep = true
	row.State = api.StateReleased
	row.ReleasedAt = now
	row.Head = c.ID
	row.Shape = c.Shape

	if err := s.Log.CloseFile(); err != nil {
		return c, err
	}
	if err := s.repo.Flush(ctx); err != nil {
		return c, err
	}
	step := catalog.NewBuildStep{Key: result.Key, Branch: row, Commit: c, Used: result.Used}
	return c, fault.OfCommit(s.repo.Catalog.AddBuildStep(context.WithoutCancel(ctx), step), c.Parent)
}

// Close leaves the output and the pages of a step that was not recorded to the next collection.
func (s *PendingStep) Close() {
	// Nothing reads the log unless Record has closed it.
	_ = s.Log.CloseFile()
	s.release()
	s.repo.NoteGarbage()
}
