package repo

import (
	"context"
	"errors"
	"regexp"
	"strconv"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// A suffix is one ~N or ^ of a ref. It goes back either by steps or by parents.
type suffix struct {
	base    string // The part of the ref that comes before the suffix.
	bySteps bool
	count   int64
}

var suffixPattern = regexp.MustCompile(`^([~^])(\d*)`)

// splitRef returns the name that a ref starts from, and the suffixes that follow it.
func splitRef(ref string) (name string, suffixes []suffix, err error) {
	start := strings.IndexAny(ref, "~^")
	if start < 0 {
		return ref, nil, nil
	}
	malformed := fault.Invalid("%.200q is not a ref", ref).
		WithHint("After ~, write how many steps to go back, as in main~2. main^ is the parent.")
	for at := start; at < len(ref); {
		match := suffixPattern.FindStringSubmatch(ref[at:])
		if match == nil {
			return "", nil, malformed
		}
		s := suffix{base: ref[:at], bySteps: match[1] == "~", count: 1}
		if digits := match[2]; digits != "" {
			s.count, err = strconv.ParseInt(digits, 10, 32)
			if err != nil {
				return "", nil, malformed
			}
		}
		if !s.bySteps && s.count > 1 { // In git, ^2 is a merge's second parent.
			return "", nil, fault.Invalid("%.200q is not a ref, since a commit has only one parent", ref).
				WithHint("Write ^^ for the parent's parent, or ~2 to go back two steps.")
		}
		suffixes = append(suffixes, s)
		at += len(match[0])
	}
	return ref[:start], suffixes, nil
}

// errAtRoot says that a walk tried to go back from the root.
var errAtRoot = errors.New("the root has no parent")

// walk goes back along a line of commits. It reads only the commits that it passes.
type walk struct {
	catalog *catalog.Org
	at      catalog.Commit
	// undone counts the commits, from at backwards, that a rollback which the walk has passed undid.
	undone int64
	// ahead is ancestors of at that were read together, oldest first.
	ahead []catalog.Commit
}

// maxReadAhead bounds the memory of a walk.
const maxReadAhead = 256

// follow goes back as a suffix says.
func (w *walk) follow(ctx context.Context, s suffix) error {
	for done := range s.count {
		var err error
		if s.bySteps {
			err = w.toBeforeLastStep(ctx, s.count-done)
		} else {
			err = w.toParent(ctx, 1)
		}
		if errors.Is(err, errAtRoot) {
			return s.pastRoot(done)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// pastRoot is the error of a suffix that reached the root after so many of its moves.
func (s suffix) pastRoot(done int64) error {
	cause := "is the root"
	switch {
	case !s.bySteps:
	case done == 0:
		cause = "has no step"
	case done == 1:
		cause = "has only 1 step"
	default:
		cause = "has only " + strconv.FormatInt(done, 10) + " steps"
	}
	return api.Errorf(api.CodeNotFound, "cannot go back past the root: %.200s %s", s.base, cause).
		WithHint("`ramet log %.200s` lists its commits. Sleeps and checkpoints are not steps.", s.base)
}

// toParent goes back one commit. The caller means to go back at least readAhead commits,
// which are read in one query.
func (w *walk) toParent(ctx context.Context, readAhead int64) error {
	if w.at.Parent == "" {
		return errAtRoot
	}
	if len(w.ahead) == 0 {
		var err error
		w.ahead, err = w.catalog.HistoryFrom(ctx, w.at.Parent, w.at.Depth-min(readAhead, maxReadAhead))
		if err != nil {
			return err
		}
		if len(w.ahead) == 0 { // The line was collected meanwhile.
			return catalog.ErrNotFound
		}
	}
	last := len(w.ahead) - 1
	w.undone = max(w.undone-1, w.at.Undoes)
	w.at, w.ahead = w.ahead[last], w.ahead[:last]
	return nil
}

// toLastStep goes back over sleeps and checkpoints. It stops at the root too.
func (w *walk) toLastStep(ctx context.Context, readAhead int64) error {
	for w.at.Parent != "" && !w.at.Kind.IsStep() {
		if err := w.toParent(ctx, readAhead); err != nil {
			return err
		}
	}
	return nil
}

// toBeforeLastStep goes to the machine just before the last step. The caller means to
// go back stepsLeft steps in all.
func (w *walk) toBeforeLastStep(ctx context.Context, stepsLeft int64) error {
	if err := w.toLastStep(ctx, stepsLeft); err != nil {
		return err
	}
	step := w.at
	// A rollback and the commits that it undid are one step.
	for commitsLeft := 1 + step.Undoes; commitsLeft > 0; commitsLeft-- {
		if err := w.toParent(ctx, commitsLeft+stepsLeft-1); err != nil {
			return err
		}
	}
	for w.at.Parent != "" && catalog.MidCommand(w.at.Kind, w.at.CreatedAt, step.StartedAt) {
		if err := w.toParent(ctx, stepsLeft); err != nil {
			return err
		}
	}
	return nil
}

// lastStep returns c, or if that is a sleep or a checkpoint, the last step before it.
func (r *Repo) lastStep(ctx context.Context, c catalog.Commit) (catalog.Commit, error) {
	w := walk{catalog: r.Catalog, at: c}
	err := w.toLastStep(ctx, 1)
	return w.at, err
}

// ResolveLastStep returns the last step up to a ref, or the root if there is no step.
func (r *Repo) ResolveLastStep(ctx context.Context, ref string) (catalog.Commit, error) {
	t, err := r.Resolve(ctx, ref)
	if err != nil {
		return catalog.Commit{}, err
	}
	return r.lastStep(ctx, t.Commit)
}
