package build

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/build/dockerfile"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/tenant"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// This file takes a step: it finds the step in the cache, or else has it done and commits it.

// step is one instruction, and the action that carries it out.
type step struct {
	dockerfile.Step
	action action
}

// action is what one kind of instruction does to the image's files.
type action interface {
	// inputs returns all that decides the result, beside the parent and the instruction, for encoding as JSON.
	inputs(context.Context) (any, error)
	// do changes the image, through w. It follows inputs.
	do(ctx context.Context, w *work) error
	// close frees what inputs has fetched.
	close()
}

func (j *job) stepOf(instruction dockerfile.Step) step {
	s := step{Step: instruction, action: noAction{}}
	switch {
	case s.Run != nil:
		s.action = &runAction{job: j, step: instruction}
	case s.Copy != nil:
		s.action = &copyAction{job: j, plan: *s.Copy}
	case s.Folder != "":
		s.action = folderAction{job: j, path: s.Folder, user: s.Settings.User}
	}
	return s
}

// noAction is that of an instruction which changes only settings. Other actions embed it for what they lack.
type noAction struct{}

func (noAction) inputs(context.Context) (any, error) { return nil, nil }
func (noAction) do(context.Context, *work) error     { return nil }
func (noAction) close()                              {}

// take returns the commit of a step that follows parent, which is zero for a FROM.
func (j *job) take(ctx context.Context, parent catalog.Commit, s step) (catalog.Commit, error) {
	defer s.action.close()
	j.begun++
	c, isCached, err := j.findOrMake(ctx, parent, s)
	switch {
	case err != nil:
		failure := dockerfile.AtLine(s.Line, explained(ctx, err))
		if failure.Commit == "" && parent.ID != "" && failure.Code == api.CodeBuildFailed {
			failure.Commit = parent.ID
		}
		j.reportStep(s, api.BuildProgress{State: api.BuildFailed, Commit: failure.Commit})
		return c, failure
	case isCached:
		j.cached++
		j.reportStep(s, api.BuildProgress{State: api.BuildCached, Commit: c.ID})
	default:
		j.reportStep(s, api.BuildProgress{State: api.BuildDone, Commit: c.ID})
	}
	return c, nil
}

func (j *job) reportStep(s step, progress api.BuildProgress) {
	progress.Step = j.begun
	progress.Steps = j.steps
	if progress.State != api.BuildOutput {
		progress.Line = s.Line
		progress.Instruction = s.Text
	}
	j.report(progress)
}

func (j *job) findOrMake(ctx context.Context, parent catalog.Commit, s step) (c catalog.Commit, isCached bool, err error) {
	inputs, err := s.action.inputs(ctx)
	if err != nil {
		return c, false, err
	}
	key := keyOf(parent.ID, s.Step, inputs)
	// A FROM only names its image, so there is nothing to do again.
	if j.req.NoCache && parent.ID != "" {
		c, err = j.make(ctx, parent, s, key)
		return c, false, err
	}
	if c, isCached, err = j.cfg.Cache.find(ctx, key, &j.held); isCached || err != nil {
		return c, isCached, err
	}
	if err := j.lockStep(ctx, s, key); err != nil {
		return c, false, err
	}
	if c, isCached, err = j.cfg.Cache.find(ctx, key, &j.held); isCached || err != nil {
		// Another build has made the step. Without the lock, this one cannot get ahead of that one.
		j.unlockStep()
		return c, isCached, err
	}
	c, err = j.make(ctx, parent, s, key)
	return c, false, err
}

func keyOf(parts ...any) string {
	// The parts have only strings and numbers, which can always be encoded.
	text, _ := json.Marshal(parts)
	return fmt.Sprintf("%x", sha256.Sum256(text))
}

// lockStep waits until no other build is making a step. It gives up the lock of the step before only
// then, so that an equal build stays behind this one, and never starts a machine.
func (j *job) lockStep(ctx context.Context, s step, key string) error {
	const patience = 200 * time.Millisecond
	reported := false
	stop := every(patience, func() {
		if !reported {
			j.reportStep(s, api.BuildProgress{State: api.BuildWaiting})
		}
		reported = true
	})
	defer stop()
	unlock, err := j.cfg.Repo.LockBuildStep(ctx, key)
	j.unlockStep()
	j.unlockLast = unlock
	return err
}

func (j *job) unlockStep() {
	if j.unlockLast != nil {
		j.unlockLast()
		j.unlockLast = nil
	}
}

// work is a step that is being made.
type work struct {
	job    *job
	step   step
	parent catalog.Commit
	rows   *repo.PendingStep

	// detail is that of the step's commit. It starts with the parent's disk.
	detail catalog.CommitDetail
	// env has the variables that a fork of the commit gets beside the image's.
	env map[string]string
	// failure is set for a step that has failed, but is committed all the same for its user to look into.
	failure *api.Error
	// openedAt is when the step began to use the workshop. It is zero if the step has not.
	openedAt time.Time
}

// open returns the workshop, with the step's disk as its image.
func (w *work) open(ctx context.Context) (Workshop, error) {
	w.openedAt = time.Now()
	return w.job.bench.open(ctx, w.detail.Disk, w.job.req.Shape, w.job.req.Network)
}

// make does a step, and commits it.
func (j *job) make(ctx context.Context, parent catalog.Commit, s step, key string) (catalog.Commit, error) {
	if err := j.cfg.Budget.CheckStorage(); err != nil {
		return catalog.Commit{}, err
	}
	j.reportStep(s, api.BuildProgress{State: api.BuildRunning})
	rows, err := j.cfg.Repo.BeginBuildStep(ctx, parent)
	if err != nil {
		return catalog.Commit{}, err
	}
	defer rows.Close()
	w := &work{job: j, step: s, parent: parent, rows: rows}
	w.detail.Invocation.Command = s.Text
	w.detail.Disk = parent.Disk
	if err := w.do(ctx); err != nil {
		return catalog.Commit{}, err
	}
	if w.failure != nil {
		// No build will ask for this key.
		key = rand.Text()
	}
	c, err := w.record(ctx, key)
	if err == nil && w.failure != nil {
		err = withCommit(w.failure, c.ID)
	}
	return c, err
}

// do carries out the action, and stores the disk if that has changed. It stops a step that uses up the
// host's disk or the org's quota.
func (w *work) do(ctx context.Context) (err error) {
	const checkPeriod = 500 * time.Millisecond
	j := w.job
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer every(checkPeriod, func() {
		if err := j.cfg.Budget.CheckRoomToGrow(); err != nil {
			cancel(err)
		}
	})()
	if err := w.step.action.do(ctx, w); err != nil || w.openedAt.IsZero() {
		return explained(ctx, err)
	}
	if w.detail.Disk, w.detail.StoredBytes, err = j.bench.store(ctx, &j.held); err != nil {
		return explained(ctx, err)
	}
	return w.eraseSecrets(ctx)
}

func (w *work) record(ctx context.Context, key string) (_ catalog.Commit, err error) {
	j := w.job
	if w.detail.Machine, err = j.machineOf(w.detail.Disk); err != nil {
		return catalog.Commit{}, err
	}
	result := repo.StepResult{
		Key:      key,
		Detail:   w.detail,
		Settings: catalog.BranchDetail{Image: w.step.Settings, Env: w.env, Network: j.req.Network},
	}
	if !w.openedAt.IsZero() {
		result.Used = tenant.UsageOf(j.req.Shape, time.Since(w.openedAt))
	}
	return w.rows.Record(ctx, result)
}

// machineOf returns a machine that boots from a disk, in the build's shape.
func (j *job) machineOf(disk store.Volume) (catalog.Machine, error) {
	shape := j.req.Shape
	shape.DiskBytes = disk.Size
	m, err := j.cfg.Booter.DiskOnly(shape, disk)
	m.Unbooted = true
	return m, err
}

// explained words a failure for the user. It returns nil for nil.
func explained(ctx context.Context, err error) error {
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return fault.Explain(context.Cause(ctx))
	}
	return fault.Explain(err)
}

// withCommit returns an error that leads its reader to a commit.
func withCommit(err error, commit string) error {
	coded, ok := errors.AsType[*api.Error](err)
	if !ok {
		return err
	}
	hinted := coded.WithHint("Look into it with `ramet fork %s --name debug && ramet shell debug`.", commit)
	if coded.Hint != "" {
		hinted.Hint = coded.Hint + " " + hinted.Hint
	}
	hinted.Commit = commit
	return hinted
}
