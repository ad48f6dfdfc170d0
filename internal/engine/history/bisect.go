package history

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// maxProbesAtOnce is stated in docs/limits.md.
const maxProbesAtOnce = 8

// Bisect finds the first commit up to a ref at which a check fails. It names a commit
// only if it saw the check pass just before it.
func Bisect(ctx context.Context, o *engine.Org, ref string, req api.BisectRequest) (api.Bisection, error) {
	if err := engine.CheckTrial(req.Check); err != nil {
		return api.Bisection{}, err
	}
	// A sleep that was undone is never tried, since its guest hangs.
	skip := func(c api.Commit) bool { return undone(c) && (!req.Each || !c.Kind.IsStep()) }
	commits, warnings, err := line(ctx, o, ref, skip)
	if err != nil {
		return api.Bisection{}, err
	}
	commits = withoutHalfDone(commits)
	var good *api.Commit
	if req.Good != "" {
		good, err = findGood(ctx, o, req.Good, commits[len(commits)-1])
		if err != nil {
			return api.Bisection{}, err
		}
		commits = slices.DeleteFunc(commits, func(c api.Commit) bool { return c.Depth <= good.Depth })
	}

	check := &checker{org: o, ref: ref, req: req}
	search := halve
	if req.Each {
		search = probeEach
	}
	probes, err := search(ctx, commits, check.probe)
	if err != nil {
		return api.Bisection{}, err
	}
	b := conclude(probes)
	if b.Verdict == api.VerdictNoPass && good != nil && !good.Expired {
		// The caller's word is not enough to blame the commit after good: the check may be misspelt.
		atGood, err := check.probe(ctx, *good)
		if err != nil {
			return api.Bisection{}, err
		}
		b = conclude(append([]api.Probe{atGood}, probes...))
		b.GoodProbe = &atGood
	}
	b.Probes, b.Warnings = probes, warnings
	if check.lackedNetwork.Load() {
		b.Warnings = append(b.Warnings, "the check failed on a machine that tried to use the network, and had none. If the check needs it, run it again with --allow-network")
	}
	return b, nil
}

// findGood returns the commit that ref names, which must be part of the history before tip.
func findGood(ctx context.Context, o *engine.Org, ref string, tip api.Commit) (*api.Commit, error) {
	named, err := o.Resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	history, err := o.Log(ctx, tip.ID, "")
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(history, func(c api.Commit) bool { return c.ID == named.Commit.ID })
	if at < 0 || named.Commit.ID == tip.ID {
		return nil, api.Errorf(api.CodeInvalidRequest, "%s must be an earlier commit than %s, and its ancestor", ref, tip.ID).WithHint("`ramet log %s` lists them.", tip.ID)
	}
	if history[at].RolledBack {
		return nil, api.Errorf(api.CodeInvalidRequest, "%s was rolled back, so the later commits did not grow from it", ref).
			WithHint("Name a commit that `ramet log %s` does not mark as undone.", tip.ID)
	}
	return &history[at], nil
}

// checker runs the check of one bisection. It is safe for concurrent use.
type checker struct {
	org *engine.Org
	ref string
	req api.BisectRequest
	// lackedNetwork says that a machine without a network tried to use one while its check failed.
	lackedNetwork atomic.Bool
}

func (k *checker) probe(ctx context.Context, c api.Commit) (api.Probe, error) {
	trial, err := k.org.Probe(ctx, k.ref, c.ID, k.req)
	if code := api.CodeOf(err); code == api.CodeInvalidCwd || code == api.CodeInvalidUser {
		err = api.Errorf(code, "%v", err).WithHint("Name a commit that has it with --good, so that no earlier one is tried.")
	}
	if err != nil {
		return api.Probe{}, fmt.Errorf("check commit %s: %w", c.ID, err)
	}
	p := api.Probe{Commit: c, Outcome: trial.Commit.Outcome, Printed: trial.Printed}
	p.Score = score(p)
	if !passes(p) && !k.req.AllowNetwork && len(trial.Commit.Connections) > 0 {
		k.lackedNetwork.Store(true)
	}
	return p, nil
}

type prober func(context.Context, api.Commit) (api.Probe, error)

func passes(p api.Probe) bool { return *p.ExitCode == 0 }

func score(p api.Probe) float64 {
	out := strings.TrimSpace(p.Stdout)
	last := strings.TrimSpace(out[strings.LastIndexByte(out, '\n')+1:])
	if n, err := strconv.ParseFloat(last, 64); err == nil && strings.Trim(last, "0123456789+-.eE") == "" {
		return n
	} else if passes(p) {
		return 1
	}
	return 0
}

// conclude says what probes have shown, in whatever order they ran. A commit that was
// undone is neither to blame nor a proof that the check could pass.
func conclude(probes []api.Probe) api.Bisection {
	line := slices.SortedFunc(slices.Values(probes), func(a, b api.Probe) int { return cmp.Compare(a.Commit.Depth, b.Commit.Depth) })
	var firstBad *api.Commit
	for _, p := range slices.Backward(line) {
		switch {
		case p.Commit.RolledBack:
		case !passes(p):
			firstBad = &p.Commit
		case firstBad == nil:
			return api.Bisection{Verdict: api.VerdictPasses, LastGood: &p.Commit}
		default:
			return api.Bisection{Verdict: api.VerdictFound, LastGood: &p.Commit, FirstBad: firstBad}
		}
	}
	return api.Bisection{Verdict: api.VerdictNoPass}
}

// halve searches for two neighbours of which the first passes and the second fails.
// It assumes nothing of either end.
func halve(ctx context.Context, commits []api.Commit, probe prober) ([]api.Probe, error) {
	var probes []api.Probe
	low, high := 0, len(commits)
	for low < high {
		middle := (low + high) / 2
		p, err := probe(ctx, commits[middle])
		if err != nil {
			return nil, err
		}
		probes = append(probes, p)
		if passes(p) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	last := commits[len(commits)-1]
	if low > 0 || probes[0].Commit.ID == last.ID {
		return probes, nil
	}
	// Only the older half was tried, and a later step may have set up what the check needs.
	p, err := probe(ctx, last)
	return append(probes, p), err
}

// probeEach tries every commit, several at a time.
func probeEach(ctx context.Context, commits []api.Commit, probe prober) ([]api.Probe, error) {
	probes := make([]api.Probe, len(commits))
	for _, atOnce := range []int{min(runtime.NumCPU(), maxProbesAtOnce), 1} { // those that found no room go again, alone
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(atOnce)
		for i, c := range commits {
			group.Go(func() (err error) {
				if err = context.Cause(ctx); err == nil && probes[i].ExitCode == nil {
					probes[i], err = probe(ctx, c)
				}
				if atOnce > 1 && isCrowded(err) {
					return nil
				}
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
	}
	return probes, nil
}
