package runner

import (
	"context"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/volumes"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Mounts serves users' calls about the volumes of a branch. Each call is one action of the branch, and
// ends in a commit. It is safe for concurrent use.
type Mounts struct{ runner *Runner }

// NewMounts returns the Mounts of a Runner.
func NewMounts(r *Runner) *Mounts { return &Mounts{runner: r} }

// volumeStep is one change to a branch's volumes.
type volumeStep struct {
	// check refuses a change that cannot succeed with the given attachments, so that the branch is not woken.
	check func([]catalog.Attachment) error
	// change runs in an action, and returns the commit's message.
	change func(context.Context, *actor) (string, error)
}

// Attach gives a branch its own copy of a volume.
func (ms *Mounts) Attach(ctx context.Context, ref string, want api.VolumeMount) (api.Commit, error) {
	if err := ms.runner.cfg.Budget.CheckStorage(); err != nil {
		return api.Commit{}, err
	}
	source, err := ms.runner.cfg.Volumes.Open(ctx, want)
	if err != nil {
		return api.Commit{}, err
	}
	defer source.Release()
	return ms.step(ctx, ref, volumeStep{
		check:  func(attached []catalog.Attachment) error { return volumes.CheckFits(attached, source) },
		change: func(ctx context.Context, a *actor) (string, error) { return a.attachVolume(ctx, source) },
	})
}

// Detach takes a volume from a branch. What the branch wrote to it stays only in the earlier commits.
func (ms *Mounts) Detach(ctx context.Context, ref, name string) (api.Commit, error) {
	return ms.step(ctx, ref, volumeStep{
		check:  checkAttached(name),
		change: func(ctx context.Context, a *actor) (string, error) { return volumes.Detach(ctx, a.machine, name) },
	})
}

// Save makes a branch's copy of a volume the volume's next version.
func (ms *Mounts) Save(ctx context.Context, ref, name string, req api.SaveVolumeRequest) (api.Commit, error) {
	if err := ms.runner.cfg.Budget.CheckStorageQuota(); err != nil {
		return api.Commit{}, err
	}
	return ms.step(ctx, ref, volumeStep{
		check: checkAttached(name),
		change: func(ctx context.Context, a *actor) (string, error) {
			return ms.runner.cfg.Volumes.Save(ctx, a.id, a.machine, name, req.Force)
		},
	})
}

func checkAttached(name string) func([]catalog.Attachment) error {
	return func(attached []catalog.Attachment) error {
		_, err := volumes.IndexOf(attached, name)
		return err
	}
}

func (ms *Mounts) step(ctx context.Context, ref string, step volumeStep) (api.Commit, error) {
	a, err := ms.runner.findLiving(ctx, ref)
	if err != nil {
		return api.Commit{}, err
	}
	defer a.done()
	if err := step.check(a.view().row.Attachments); err != nil {
		return api.Commit{}, err
	}
	var made catalog.Commit
	// A caller who leaves must not cut the step short, between the guest's change and its record.
	err = a.withMachine(context.WithoutCancel(ctx), func(action context.Context) error {
		if err := a.committer.checkpointBeforeStep(action); err != nil {
			return err
		}
		message, err := step.change(action, a)
		if err != nil {
			return err
		}
		err = a.commitVolumes(idempotency.WithCall(action, ctx), message)
		made = a.record.Head()
		return err
	})
	return a.repo.CommitView(made), err
}

// The actor's methods below run only in actions.

func (a *actor) attachVolume(ctx context.Context, source volumes.Source) (message string, err error) {
	return volumes.Attach(ctx, a.machine, source, a.record.Row().Image.User)
}

func (a *actor) commitVolumes(ctx context.Context, message string) error {
	c := catalog.Commit{Kind: api.KindVolume, CommitDetail: catalog.CommitDetail{Message: message}}
	return a.committer.commit(ctx, c, commitOptions{})
}

// attachFirstVolumes gives a new branch the volumes that its spawn asked for, in one commit. The branch
// is still being made, so it is removed if that fails or is cut short.
func (a *actor) attachFirstVolumes(ctx context.Context) error {
	sources := a.firstVolumes
	if len(sources) == 0 {
		return nil
	}
	a.firstVolumes = nil
	if err := a.machine.Ready(ctx); err != nil {
		return err
	}
	var messages []string
	for _, source := range sources {
		message, err := a.attachVolume(ctx, source)
		if err != nil {
			return err
		}
		messages = append(messages, message)
	}
	return a.commitVolumes(idempotency.WithoutKey(ctx), strings.Join(messages, ", "))
}

// openVolumes finds the volumes that a plan asks for. The caller must release them, even after an error.
func (r *Runner) openVolumes(ctx context.Context, plan creation) (sources []volumes.Source, err error) {
	for _, want := range plan.volumes {
		source, err := r.cfg.Volumes.Open(ctx, want)
		if err != nil {
			return sources, err
		}
		sources = append(sources, source)
		if err := volumes.CheckFits(plan.rows[0].Attachments, sources...); err != nil {
			return sources, err
		}
	}
	return sources, nil
}
