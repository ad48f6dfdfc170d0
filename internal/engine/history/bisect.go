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
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/validate"
)

// maxProbesAtOnce is how many checks run at the same time when every commit is checked.
const maxProbesAtOnce = 8

// Bisect finds the first commit, from the root up to a ref, at which a check fails. It blames a
// commit only if it saw the check pass just before that commit.
func (h *History) Bisect(ctx context.Context, ref string, req api.BisectRequest) (api.Bisection, error) {
	if err := validate.Trial(req.Check); err != nil {
		return api.Bisection{}, err
	}
	commits, warnings, err := h.candidates(ctx, ref, req.Each)
	if err != nil {
		return api.Bisection{}, err
	}
	var good *api.Commit
	if req.Good != "" {
		good, err = h.findGood(ctx, req.Good, commits[len(commits)-1])
		if err != nil {
			return api.Bisection{}, err
		}
		commits = slices.DeleteFunc(commits, func(c api.Commit) bool { return c.Depth <= good.Depth })
	}

	check := &checker{history: h, ref: ref, req: req}
	search := binarySearch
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
	b.Probes = probes
	b.Warnings = warnings
	if check.lackedNetwork.Load() {
		b.Warnings = append(b.Warnings, "the check failed on a machine that tried to use the network, and had none. "+
			"If the check needs it, run it again with --allow-network")
	}
	return b, nil
}

// candidates returns the commits at which a check may run, oldest first. The steps that a rollback
// undid are included only if includeUndone is set.
func (h *History) candidates(
	ctx context.Context, ref string, includeUndone bool,
) (commits []api.Commit, warnings []string, err error) {
	skip := func(c api.Commit) bool {
		// A sleep that was undone is never tried, since its guest hangs.
		return hasNoLastingEffect(c) && (!includeUndone || !c.Kind.IsStep())
	}
	commits, warnings, err = h.ancestry(ctx, ref, skip)
	return withoutMidCommand(commits), warnings, err
}

// findGood returns the commit that ref names, which must be part of the history before tip.
func (h *History) findGood(ctx context.Context, ref string, tip api.Commit) (*api.Commit, error) {
	named, err := h.cfg.Commits.Resolve(ctx, ref)
	if err != nil {
		return nil, err
	}
	history, err := h.cfg.Commits.Log(ctx, pinned(tip), "")
	if err != nil {
		return nil, err
	}
	at := slices.IndexFunc(history, func(c api.Commit) bool { return c.ID == named.Commit.ID })
	if at < 0 || named.Commit.ID == tip.ID {
		return nil, fault.Invalid("%s must be an earlier commit than %s, and its ancestor", ref, tip.ID).
			WithHint("`ramet log %s` lists them.", tip.ID)
	}
	if history[at].RolledBack {
		return nil, fault.Invalid("%s was rolled back, so the later commits did not grow from it", ref).
			WithHint("Name a commit that `ramet log %s` does not mark as undone.", tip.ID)
	}
	return &history[at], nil
}

// checker runs the check of one bisection. It is safe for concurrent use.
type checker struct {
	history *History
	ref     string
	req     api.BisectRequest
	// lackedNetwork says that a machine without a network tried to use one while its check failed.
	lackedNetwork atomic.Bool
}

// probe runs the check on a throwaway fork of a commit.
func (ch *checker) probe(ctx context.Context, c api.Commit) (api.Probe, error) {
	trial, err := ch.history.Probe(ctx, ch.ref, c.ID, ch.req)
	if code := api.CodeOf(err); code == api.CodeInvalidCwd || code == api.CodeInvalidUser {
		err = api.Errorf(code, "%v", err).WithHint("Name a commit that has it with --good, so that no earlier one is tried.")
	}
	if err != nil {
		return api.Probe{}, fmt.Errorf("check commit %s: %w", c.ID, err)
	}
	p := api.Probe{Commit: c, Outcome: trial.Commit.Outcome, Printed: trial.Printed}
	p.Score = score(p)
	if !passes(p) && !ch.req.AllowNetwork && len(trial.Commit.Connections) > 0 {
		ch.lackedNetwork.Store(true)
	}
	return p, nil
}

// probeFunc runs the check at one commit.
type probeFunc func(context.Context, api.Commit) (api.Probe, error)

func passes(p api.Probe) bool { return *p.ExitCode == 0 }

// score returns the number on the last line of a check's output. Without such a number, it returns
// 1 for a pass and 0 for a failure.
func score(p api.Probe) float64 {
	stdout := strings.TrimSpace(p.Stdout)
	lastLine := strings.TrimSpace(stdout[strings.LastIndexByte(stdout, '\n')+1:])
	// ParseFloat alone would also accept NaN, inf and hexadecimal numbers.
	isDecimal := strings.Trim(lastLine, "0123456789+-.eE") == ""
	if number, err := strconv.ParseFloat(lastLine, 64); err == nil && isDecimal {
		return number
	}
	if passes(p) {
		return 1
	}
	return 0
}

// conclude says what probes have shown, in whatever order they ran. A commit that was
// undone is neither to blame nor a proof that the check could pass.
func conclude(probes []api.Probe) api.Bisection {
	byDepth := func(a, b api.Probe) int { return cmp.Compare(a.Commit.Depth, b.Commit.Depth) }
	oldestFirst := slices.SortedFunc(slices.Values(probes), byDepth)
	var firstBad *api.Commit
	for _, p := range slices.Backward(oldestFirst) {
		switch {
		case p.Commit.RolledBack:
			continue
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

// binarySearch looks for two neighbouring commits of which the first passes and the second fails,
// and returns the probes that it ran. It does not assume that the oldest passes or the newest fails.
func binarySearch(ctx context.Context, commits []api.Commit, probe probeFunc) ([]api.Probe, error) {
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

// probeEach runs the check at every commit, several at a time, and returns the probes in the order
// of the commits.
func probeEach(ctx context.Context, commits []api.Commit, probe probeFunc) ([]api.Probe, error) {
	probes := make([]api.Probe, len(commits))
	if err := probeRemaining(ctx, commits, probe, probes, min(runtime.NumCPU(), maxProbesAtOnce)); err != nil {
		return nil, err
	}
	// The commits for which the host had no room are tried again, one at a time.
	if err := probeRemaining(ctx, commits, probe, probes, 1); err != nil {
		return nil, err
	}
	return probes, nil
}

// probeRemaining fills in each element of probes that has no outcome yet. If it runs several checks
// at once, it skips any that fails for lack of room.
func probeRemaining(ctx context.Context, commits []api.Commit, probe probeFunc, probes []api.Probe, atOnce int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for i, c := range commits {
		group.Go(func() error {
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if probes[i].ExitCode != nil {
				return nil
			}
			var err error
			probes[i], err = probe(ctx, c)
			if atOnce > 1 && lacksRoom(err) {
				return nil
			}
			return err
		})
	}
	return group.Wait()
}
