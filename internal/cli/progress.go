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
	progressDelay    = 300 * time.Millisecond
	progressInterval = 200 * time.Millisecond
)

// progress shows slow work on standard error: as a bar on a terminal, and
// otherwise as a line for each step.
type progress struct {
	app  *app
	step string
	bar  *progressbar.ProgressBar // nil unless one is on the screen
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
	// A bar that is full stops drawing for good, so only clear ends it.
	total := max(task.Total, 1)
	done := min(1000*task.Done/total, 999)
	if p.bar == nil {
		p.bar = newBar(p.app.stderr)
	}
	const barCells = 40 // all of the line but the step
	p.bar.Describe(clip(task.Step, max(size.Cols-barCells, 2)))
	_ = p.bar.Set(done) // the work matters more than its picture
}

// clear takes the bar off the screen.
func (p *progress) clear() {
	if p.bar != nil {
		_ = p.bar.Clear()
		p.bar = nil
	}
}

func newBar(w io.Writer) *progressbar.ProgressBar {
	return progressbar.NewOptions(1000,
		progressbar.OptionSetWriter(w),
		progressbar.OptionSetWidth(20),
		progressbar.OptionSetPredictTime(false),
		progressbar.OptionSetElapsedTime(true),
		progressbar.OptionShowDescriptionAtLineEnd(),
	)
}

// spawn makes a branch and, if that is slow, shows what the daemon is preparing.
func (a *app) spawn(ctx context.Context, c *ramet.Client, req api.SpawnRequest) (api.Branch, error) {
	defer a.showTasks(ctx, c)()
	if err := prepareImage(ctx, c, &req); err != nil {
		return api.Branch{}, err
	}
	return c.Spawn(ctx, req)
}

// showTasks shows what the daemon is preparing, until stop is called.
func (a *app) showTasks(ctx context.Context, c *ramet.Client) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watcher sync.WaitGroup
	watcher.Go(func() { a.watchTasks(ctx, c) })
	return func() {
		cancel()
		watcher.Wait()
	}
}

func (a *app) watchTasks(ctx context.Context, c *ramet.Client) {
	p := a.newProgress()
	defer p.clear()
	for wait := progressDelay; ; wait = progressInterval {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		// If the daemon is in trouble, the spawn says so.
		if status, err := c.Status(ctx); err == nil && status.Task != nil {
			p.show(*status.Task)
		}
	}
}
