// Package bench measures Ramet through its public API, beside the same VMM's
// stock full snapshots in the same run. docs/performance.md gives the method.
package bench

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"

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

	Crowd int      // how many machines run at once
	Store int64    // the bytes of pages that are stored, in whole MiB
	Parts []string // some of Parts, or none for all
	// Spawn makes the first branch, which may have to build the image.
	Spawn    func(context.Context, *ramet.Client, api.SpawnRequest) (api.Branch, error)
	Progress func(api.Task)
}

// Parts names what a run measures, in order.
var Parts = []string{"commits", "starts", "load", "memory", "throughput", "diff", "crowd", "store", "fleet"}

func (cfg Config) has(parts ...string) bool {
	return len(cfg.Parts) == 0 || slices.ContainsFunc(parts, func(part string) bool { return slices.Contains(cfg.Parts, part) })
}

// run is a benchmark under way.
type run struct {
	Config
	samples
	dir    string
	client *ramet.Client
	stock  *baseline
	daemon int          // its pid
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
	if err := r.measure(ctx); err != nil {
		return report, err
	}
	return Report{
		Fingerprint: root.Commit.Fingerprint, Cores: runtime.NumCPU(), Shape: r.branch.Shape, Depth: cfg.Depth,
		Measures: r.measures(), Targets: r.targets(root.Commit.Fingerprint.Accelerator), Curves: r.curves(),
	}, nil
}

func (r *run) measure(ctx context.Context) error {
	status, err := r.client.Status(ctx)
	if r.daemon = status.PID; err == nil && r.has("commits", "starts") {
		err = r.commits(ctx)
	}
	if err == nil {
		_, err = r.client.Hibernate(ctx, r.branch.ID)
	}
	for _, part := range []struct {
		wanted bool
		run    func(context.Context) error
	}{
		{r.has("commits", "starts", "load", "throughput"), r.snapshotStock},
		{r.has("load"), r.load},
		{r.has("starts"), r.starts},
		{r.has("memory"), r.memory},
		{r.has("throughput"), r.throughput},
		{r.has("throughput"), r.stockThroughput},
		{r.has("diff"), r.diffs},
		{r.has("crowd"), r.crowd},
		{r.has("store"), r.store},
		{r.has("fleet") && r.Daemon.Fleet.Database != "", r.fleet},
	} {
		if err == nil && part.wanted {
			err = part.run(ctx)
		}
	}
	return err
}

// shell returns once a line has run and its commit is durable.
func (r *run) shell(ctx context.Context, branch, line string) (ramet.Result, error) {
	return shell(ctx, r.client, branch, line)
}

func shell(ctx context.Context, c *ramet.Client, branch, line string) (ramet.Result, error) {
	result, err := c.Run(ctx, branch, api.ExecRequest{Command: line})
	if err == nil && *result.ExitCode != 0 {
		err = fmt.Errorf("`%s` exited with %d: %s", line, *result.ExitCode, result.Stderr)
	}
	return result, err
}

// with calls use with a new branch, which it then releases.
func (r *run) with(ctx context.Context, shape api.Shape, use func(branch string) error) error {
	branch, err := r.client.Spawn(ctx, api.SpawnRequest{Shape: shape})
	if err == nil {
		err = use(branch.ID)
	}
	if err == nil {
		_, err = r.client.Release(ctx, branch.ID)
	}
	return err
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
