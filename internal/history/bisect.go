package history

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
)

// maxProbesAtOnce is stated in docs/limits.md.
const maxProbesAtOnce = 8

// Bisect finds the first commit up to a ref at which a check fails.
func Bisect(ctx context.Context, o *engine.Org, ref string, req api.BisectRequest) (api.Bisection, error) {
	if err := engine.CheckTrial(req.Check); err != nil {
		return api.Bisection{}, err
	}
	commits, warnings, err := line(ctx, o, ref, func(c api.Commit) bool { return !req.Each && undone(c) })
	if err != nil {
		return api.Bisection{}, err
	}
	good, err := findAncestor(ctx, o, req.Good, commits[len(commits)-1])
	if err != nil {
		return api.Bisection{}, err
	}
	commits = slices.DeleteFunc(commits, func(c api.Commit) bool { return good != nil && c.Depth <= good.Depth })
	probe := func(ctx context.Context, c api.Commit) (p api.Probe, err error) {
		if p.Outcome, p.Printed, err = o.Probe(ctx, ref, c.ID, req.Check); err != nil {
			if code := api.CodeOf(err); code == api.CodeInvalidCwd || code == api.CodeInvalidUser {
				err = api.Errorf(code, "%v", err).WithHint("Name a commit that has it with --good, so that no earlier one is tried.")
			}
			return p, fmt.Errorf("check commit %s: %w", c.ID, err)
		}
		p.Commit, p.Score = c, score(p)
		return p, nil
	}
	search := bisect
	if req.Each {
		search = probeEach
	}
	b, err := search(ctx, good, commits, probe)
	b.Warnings = warnings
	return b, err
}

// findAncestor returns nil for no ref.
func findAncestor(ctx context.Context, o *engine.Org, ref string, of api.Commit) (*api.Commit, error) {
	if ref == "" {
		return nil, nil
	}
	named, err := o.Resolve(ctx, ref)
	inLine, _ := o.Descends(ctx, of, named.Commit)
	if err == nil && (named.Commit.ID == of.ID || !inLine) {
		err = api.Errorf(api.CodeInvalidRequest, "%s must be an earlier commit than %s, and its ancestor", ref, of.ID).WithHint("`ramet log %s` lists them.", of.ID)
	}
	return &named.Commit, err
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

// conclude takes the index of the first bad commit, or the length if there is none.
func conclude(good *api.Commit, commits []api.Commit, bad int, probes []api.Probe) api.Bisection {
	b := api.Bisection{LastGood: good, Probes: probes}
	if bad > 0 {
		b.LastGood = &commits[bad-1]
	}
	if bad < len(commits) {
		b.FirstBad = &commits[bad]
	}
	return b
}

// bisect assumes nothing of either end, so both of its answers were seen.
func bisect(ctx context.Context, good *api.Commit, commits []api.Commit, probe prober) (api.Bisection, error) {
	var probes []api.Probe
	low, high := 0, len(commits)
	for low < high {
		middle := (low + high) / 2
		p, err := probe(ctx, commits[middle])
		if err != nil {
			return api.Bisection{}, err
		}
		if probes = append(probes, p); passes(p) {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return conclude(good, commits, low, probes), nil
}

func probeEach(ctx context.Context, good *api.Commit, commits []api.Commit, probe prober) (api.Bisection, error) {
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
			return api.Bisection{}, err
		}
	}
	bad := len(probes)
	for bad > 0 && !passes(probes[bad-1]) {
		bad--
	}
	return conclude(good, commits, bad, probes), nil
}
