package build

import (
	"context"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/build/dockerfile"
	"github.com/ramet-vm/ramet/internal/engine/build/tree"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// job is the state of one build. It takes one step at a time, and must be closed.
type job struct {
	cfg    Config
	req    api.BuildRequest
	folder tree.View
	report func(api.BuildProgress)

	// held keeps every disk that the build has found or made.
	held repo.Holds
	// bases has the images that the Dockerfile names.
	bases map[string]base
	// imageNetwork is the strictest of the bases' network rules.
	imageNetwork api.Egress
	// built has the last commit of each stage that is done.
	built map[*dockerfile.Stage]catalog.Commit
	bench bench
	// unlockLast gives up the lock of the last step that the build had to make. It may be nil.
	unlockLast func()

	// steps is the number of all steps, begun that of the present one, and cached how many needed no work.
	steps, begun, cached int
}

func newJob(cfg Config, req api.BuildRequest, folder tree.View, report func(api.BuildProgress)) *job {
	return &job{
		cfg:    cfg,
		req:    req,
		folder: folder,
		report: report,
		bases:  map[string]base{},
		built:  map[*dockerfile.Stage]catalog.Commit{},
		bench:  bench{machines: cfg.Machines},
	}
}

func (j *job) close() {
	j.unlockStep()
	j.closeBench()
	j.held.Release()
}

// closeBench ends the build's machine. What that has stored for no commit is garbage from then on.
func (j *job) closeBench() {
	if unclaimed := j.bench.close(); unclaimed > 0 {
		j.cfg.Collector.NoteShortLived(unclaimed)
	}
}

// plan finds the Dockerfile's steps, and pulls the images that they need.
func (j *job) plan(ctx context.Context, text string) ([]*dockerfile.Stage, error) {
	stages, err := dockerfile.Plan(text, dockerfile.Options{
		Target: j.req.Target,
		Args:   j.req.Args,
		Settings: func(image string) (catalog.Image, error) {
			found, err := j.base(ctx, image)
			return found.settings, explained(ctx, err)
		},
	})
	if err != nil {
		return nil, err
	}
	for _, stage := range stages {
		j.steps += len(stage.Steps)
		if stage.Parent == nil {
			j.steps++
		}
	}
	return stages, checkPlan(stages, j.req)
}

// run builds the stages, and stores the last as the image.
func (j *job) run(ctx context.Context, stages []*dockerfile.Stage) (api.Build, error) {
	for _, stage := range stages {
		if err := j.runStage(ctx, stage); err != nil {
			return api.Build{}, err
		}
	}
	// The service may need the machine's place on the host.
	j.closeBench()
	image, err := j.storeImage(ctx, stages)
	return api.Build{Image: image, Steps: j.steps, Cached: j.cached}, err
}

func (j *job) runStage(ctx context.Context, stage *dockerfile.Stage) (err error) {
	defer j.unlockStep()
	head := j.built[stage.Parent]
	if stage.Parent == nil {
		if head, err = j.take(ctx, catalog.Commit{}, j.fromStep(stage)); err != nil {
			return err
		}
	}
	for _, instruction := range stage.Steps {
		if head, err = j.take(ctx, head, j.stepOf(instruction)); err != nil {
			return err
		}
	}
	j.built[stage] = head
	return nil
}

func (j *job) storeImage(ctx context.Context, stages []*dockerfile.Stage) (api.Image, error) {
	target := stages[len(stages)-1]
	last := j.built[target]
	built := boot.Built{Name: j.req.Name, Settings: target.Settings, Network: j.imageNetwork, Commit: last}
	for _, stage := range stages[:len(stages)-1] {
		built.OtherStages = append(built.OtherStages, j.built[stage].ID)
	}
	release, err := j.cfg.Cache.keepForImage(ctx, last.ID)
	if err != nil {
		return api.Image{}, err
	}
	defer release()
	built.Settings.Started = built.Settings.Started || j.req.Start
	if built.Settings.Started {
		defer j.reportSlowWork(api.BuildProgress{State: api.BuildStarting})()
	}
	shape := j.req.Shape
	shape.DiskBytes = last.Disk.Size
	image, err := j.cfg.Images.AddBuilt(ctx, built, shape)
	if api.CodeOf(err) == api.CodeServiceFailed {
		failure := fault.Explain(err).WithHint("If it needs a variable, set that with ENV.")
		return image, withCommit(failure, last.ID)
	}
	return image, err
}

// reportSlowWork reports a state at once, and then as watchSlowWork does.
func (j *job) reportSlowWork(progress api.BuildProgress) (stop func()) {
	j.report(progress)
	return j.watchSlowWork(progress)
}

// watchSlowWork reports a state whenever the org's work on images moves on, until stop is called. Nothing
// else may report meanwhile.
func (j *job) watchSlowWork(progress api.BuildProgress) (stop func()) {
	const period = 250 * time.Millisecond
	return every(period, func() {
		if task := j.cfg.Images.Progress(); task != nil && task.Step != progress.Detail {
			progress.Detail = task.Step
			j.report(progress)
		}
	})
}

// every calls do at each period, until stop is called.
func every(period time.Duration, do func()) (stop func()) {
	stopped := make(chan struct{})
	var worker sync.WaitGroup
	worker.Go(func() {
		for ticks := time.Tick(period); ; {
			select {
			case <-stopped:
				return
			case <-ticks:
				do()
			}
		}
	})
	return func() {
		close(stopped)
		worker.Wait()
	}
}
