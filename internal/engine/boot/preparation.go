package boot

import (
	"context"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/image"
)

// templateSteps is how many steps follow an image's build: storing it, and booting it.
const templateSteps = 2

// preparation lets one slow task at a time make an org's templates, and shows that task's progress.
type preparation struct {
	builds   Builds
	turn     *semaphore.Weighted
	progress atomic.Pointer[api.Task] // Nil while no task runs.
}

// task is the slow work that has the turn. It must be ended.
type task struct {
	preparation *preparation
	images      builtImages
	buildSteps  int // The number of steps that building the images took.
}

// begin waits for the turn, and builds those of the named images that are not built yet.
func (p *preparation) begin(ctx context.Context, names ...string) (_ *task, err error) {
	if p.turn.Acquire(ctx, 1) != nil {
		return nil, context.Cause(ctx)
	}
	t := &task{preparation: p, images: builtImages{}}
	report := func(progress image.Progress) {
		t.buildSteps = progress.Total
		t.show(progress.Step, progress.Done, t.buildSteps+templateSteps)
	}
	for _, name := range names {
		t.images[name], err = p.builds.Build(ctx, name, report)
		if err != nil {
			t.end()
			return nil, err
		}
	}
	return t, nil
}

func (t *task) show(step string, done, total int) {
	t.preparation.progress.Store(&api.Task{Step: step, Done: done, Total: total})
}

// showTemplateStep shows one of the templateSteps, of which done are finished.
func (t *task) showTemplateStep(step string, done int) {
	t.show(step, t.buildSteps+done, t.buildSteps+templateSteps)
}

func (t *task) end() {
	t.preparation.progress.Store(nil)
	t.preparation.turn.Release(1)
}
