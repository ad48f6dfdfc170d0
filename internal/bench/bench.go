// Package bench measures Ramet through its public API, beside the same VMM's
// stock full snapshots in the same run. docs/reference/performance.md gives the method.
//
// Start with run.measure, which lists the parts. Each part adds samples of the quantities in
// quantities.go. report.go sums the samples up, and targets.go compares them with their limits.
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

// Config describes one run of the benchmark.
type Config struct {
	// Daemon configures the run's own daemon. The run makes a new home inside Daemon.Home, and
	// removes it at the end.
	Daemon daemon.Config
	// Binary is the path of the ramet program.
	Binary string
	// Depth is how many commits are made in a row, and so the depth of the deep forks.
	Depth int
	// Rounds is how many times everything else is measured.
	Rounds int
	// Bytes is how much each transfer moves. It must be a whole number of MiB.
	Bytes int64
	// SyncFiles is how many files the part "sync" has in its folder.
	SyncFiles int
	// Crowd is how many machines run at once in the part "crowd".
	Crowd int
	// Store is how many bytes of pages the part "store" stores. It must be a whole number of MiB.
	Store int64
	// Volume is the size of the large volume in the part "volumes". It must be a whole number of MiB.
	Volume int64
	// Parts selects some of the package's Parts. If it is empty, all are run.
	Parts []string
	// Spawn makes the first branch, which may have to build the image.
	Spawn func(context.Context, *ramet.Client, api.SpawnRequest) (api.Branch, error)
	// Progress is called as each step begins. It must not be nil.
	Progress func(api.Task)
}

// Parts names what a run measures, in order.
var Parts = []string{"commits", "starts", "load", "memory", "build", "throughput", "diff", "sync", "volumes", "crowd", "store", "fleet"}

// wants reports whether any of the given parts was selected.
func (cfg Config) wants(parts ...string) bool {
	selected := func(part string) bool { return slices.Contains(cfg.Parts, part) }
	return len(cfg.Parts) == 0 || slices.ContainsFunc(parts, selected)
}

// run is a benchmark under way.
type run struct {
	Config
	samples
	// dir is the run's temporary folder.
	dir    string
	client *ramet.Client
	// stock is nil until snapshotStock has run.
	stock     *baseline
	daemonPID int
	// branch is the branch whose commits are measured, and history is those commits, from depth 1 on.
	branch  api.Branch
	history []api.Commit
}

// Run starts a daemon of its own, measures it, and stops it again.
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
		Fingerprint: root.Commit.Fingerprint,
		Cores:       runtime.NumCPU(),
		Shape:       r.branch.Shape,
		Depth:       cfg.Depth,
		Measures:    r.measures(),
		Targets:     r.targets(root.Commit.Fingerprint.Accelerator),
		Curves:      r.curves(),
	}, nil
}

// measure runs the selected parts, and the steps that they depend on, in order.
func (r *run) measure(ctx context.Context) error {
	status, err := r.client.Status(ctx)
	if err != nil {
		return err
	}
	r.daemonPID = status.PID
	for _, step := range []struct {
		wanted bool
		run    func(context.Context) error
	}{
		{r.wants("commits", "starts"), r.commits},
		{true, func(ctx context.Context) error { return r.hibernate(ctx, r.branch.ID) }},
		{r.wants("commits", "starts", "load", "throughput"), r.snapshotStock},
		{r.wants("load"), r.load},
		{r.wants("starts"), r.starts},
		{r.wants("memory"), r.memory},
		{r.wants("build"), r.builds},
		{r.wants("throughput"), r.throughput},
		{r.wants("throughput"), r.stockThroughput},
		{r.wants("diff"), r.diffs},
		{r.wants("sync"), r.syncs},
		{r.wants("volumes"), r.volumes},
		{r.wants("crowd"), r.crowd},
		{r.wants("store"), r.store},
		{r.wants("fleet") && r.Daemon.Fleet.Database != "", r.fleet},
	} {
		if !step.wanted {
			continue
		}
		if err := step.run(ctx); err != nil {
			return err
		}
	}
	return nil
}

// shell runs a shell line on the run's own daemon, and returns once the line's commit is durable.
func (r *run) shell(ctx context.Context, branch, line string) (ramet.Result, error) {
	return shell(ctx, r.client, branch, line)
}

// shell runs a shell line through any client. It returns an error unless the line exits with 0.
func shell(ctx context.Context, c *ramet.Client, branch, line string) (ramet.Result, error) {
	result, err := c.Run(ctx, branch, api.ExecRequest{Command: line})
	if err == nil && *result.ExitCode != 0 {
		err = fmt.Errorf("`%s` exited with %d: %s", line, *result.ExitCode, result.Stderr)
	}
	return result, err
}

func (r *run) hibernate(ctx context.Context, branch string) error {
	_, err := r.client.Hibernate(ctx, branch)
	return err
}

func (r *run) release(ctx context.Context, branch string) error {
	_, err := r.client.Release(ctx, branch)
	return err
}

// withBranch calls use with a new branch, and then releases the branch. A failure ends the whole
// run, so it needs no release.
func (r *run) withBranch(ctx context.Context, shape api.Shape, use func(branch string) error) error {
	branch, err := r.client.Spawn(ctx, api.SpawnRequest{Shape: shape})
	if err != nil {
		return err
	}
	if err := use(branch.ID); err != nil {
		return err
	}
	return r.release(ctx, branch.ID)
}

func (r *run) home() string { return filepath.Join(r.dir, "home") }

// slowRounds is how many times the slowest measurements are repeated.
func (r *run) slowRounds() int { return (r.Rounds + 3) / 4 }

// repeat calls do with each round from 0 to n-1, and reports those rounds as the progress of one
// step.
func (r *run) repeat(step string, n int, do func(round int) error) error {
	for i := range n {
		r.Progress(api.Task{Step: step, Done: i, Total: n})
		if err := do(i); err != nil {
			return err
		}
	}
	return nil
}
