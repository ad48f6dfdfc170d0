// Package bench measures Ramet through its public API, beside the same VMM's
// stock full snapshots in the same run. docs/performance.md gives the method.
package bench

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"runtime"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/daemon"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// Config is one run.
type Config struct {
	Daemon daemon.Config // the run uses a new home inside this one's, and removes it
	Binary string        // the ramet program
	Depth  int           // how many commits are made, and the depth of the deep forks
	Rounds int           // how many times all else is measured
	Bytes  int64         // what each transfer moves, in whole MiB

	// Spawn makes the first branch, which may have to build the image.
	Spawn    func(context.Context, *ramet.Client, api.SpawnRequest) (api.Branch, error)
	Progress func(api.Task)
}

// run is a benchmark under way.
type run struct {
	Config
	samples
	dir    string
	client *ramet.Client
	branch api.Branch   // the one whose commits are measured
	line   []api.Commit // its commits, from depth 1
}

// Run measures, on a daemon of its own.
func Run(ctx context.Context, cfg Config) (report Report, err error) {
	r := &run{Config: cfg, samples: samples{}}
	if err := os.MkdirAll(cfg.Daemon.Home, 0o700); err != nil {
		return report, err
	}
	if r.dir, err = os.MkdirTemp(cfg.Daemon.Home, "bench-"); err != nil {
		return report, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(r.dir)) }()
	if r.client, err = ramet.NewWithConfig(ramet.Config{Home: r.home(), Binary: cfg.Binary}); err != nil {
		return report, err
	}
	defer func() {
		_, stopErr := r.client.Stop(context.WithoutCancel(ctx))
		err = errors.Join(err, stopErr)
	}()
	if r.branch, err = cfg.Spawn(ctx, r.client, api.SpawnRequest{}); err != nil {
		return report, err
	}
	root, err := r.client.Resolve(ctx, r.branch.Head)
	if err != nil {
		return report, err
	}
	for _, part := range []func(context.Context) error{r.commits, r.starts, r.memory, r.throughput, r.baseline} {
		if err := part(ctx); err != nil {
			return report, err
		}
	}
	return Report{
		Fingerprint: root.Commit.Fingerprint, Cores: runtime.NumCPU(), Shape: r.branch.Shape, Depth: cfg.Depth,
		Measures: r.measures(), Targets: r.targets(),
	}, nil
}

func (r *run) home() string { return filepath.Join(r.dir, "home") }

// repeat calls do n times, as one step of the progress.
func (r *run) repeat(step string, n int, do func() error) error {
	for i := range n {
		r.Progress(api.Task{Step: step, Done: i, Total: n})
		if err := do(); err != nil {
			return err
		}
	}
	return nil
}
