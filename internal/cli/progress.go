package cli

import (
	"context"
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const (
	// progressDelay is how long work may take before it is shown at all.
	progressDelay = 300 * time.Millisecond
	// progressInterval is the time between polls of the daemon's status.
	progressInterval = 200 * time.Millisecond

	// barSteps is the resolution of the bar, and barWidth is its width in columns.
	barSteps = 1000
	barWidth = 20
	// barLineWidth is what the bar's line takes without the step's description.
	barLineWidth = 40
)

// progress shows slow work on standard error: as a bar on a terminal, and
// otherwise as a line for each step.
type progress struct {
	app *app
	// step is the last step that got a line.
	step string
	// bar is nil unless a bar is on the screen.
	bar *progressbar.ProgressBar
}

func (a *app) newProgress() *progress { return &progress{app: a} }

func (p *progress) show(task api.Task) {
	size, onTerminal := terminalSize(p.app.stderr)
	if !onTerminal {
		if task.Step != p.step {
			p.app.note("%s...", escape(task.Step))
		}
		p.step = task.Step
		return
	}
	// A full bar never draws again, and another step may follow, so the bar is kept just short of full.
	total := max(task.Total, 1)
	done := min(barSteps*task.Done/total, barSteps-1)
	if p.bar == nil {
		p.bar = newBar(p.app.stderr)
	}
	p.bar.Describe(clip(task.Step, max(size.Cols-barLineWidth, 2)))
	// A bar that cannot be drawn is no reason to fail the work.
	_ = p.bar.Set(done)
}

// clear takes the bar off the screen.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}

func newBar(w io.Writer) *progressbar.ProgressBar {
	return progressbar.NewOptions(barSteps,
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetWidth(barWidth),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetElapsedTime(true),
		progressbar.OptionShowDescriptionAtLineEnd(),
	)
}

// showTasks shows the daemon's slow work, such as the build of an image, until stop is called. stop
// returns once the bar is off the screen.
func (a *app) showTasks(ctx context.Context, client *ramet.Client) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { a.watchTasks(ctx, client) })
	return func() {
		cancel()
		watcher.Wait()
	}
}

func (a *app) watchTasks(ctx context.Context, client *ramet.Client) {
	p := a.newProgress()
	defer p.clear()
	for wait := progressDelay; ; wait = progressInterval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		// An error is ignored. If the daemon is in trouble, the call that is being waited for says so.
		if status, err := client.Status(ctx); err == nil && status.Task != nil {
			p.show(*status.Task)
		}
	}
}
