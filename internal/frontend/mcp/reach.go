package mcp

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"sync"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// branchName and refName are a branch and a ref as the model wrote them. The SDK takes neither
// type, so a tool can use them only through reach, which checks them and gives ids in their place.
type (
	branchName string
	refName    string
)

// reach decides what the model may use: the branches that the server made or was given, and the
// commits in their history. It is safe for concurrent use.
type reach struct {
	client *ramet.Client
	// wholeOrg puts every branch and commit in reach.
	wholeOrg bool
	// given holds the ids of the branches that the user named.
	given []string
	// session is the name under which the server's branches outlast it. It is empty if they do not.
	session string

	// mu guards own and trials.
	mu sync.Mutex
	// own holds the ids of the branches that this server made, and of the session's earlier
	// branches that it has used.
	own []string
	// trials has the commits of dry runs and races, and for each the branch that it was tried for.
	trials map[string]string
}

// namePrefix starts the name of each branch of the session. A name marks them, and not a label,
// because the user's own forks of those branches would inherit a label.
func (r *reach) namePrefix() string { return "mcp/" + r.session + "/" }

// newName returns the name for a new branch, which is empty without a session.
func (r *reach) newName() string {
	if r.session == "" {
		return ""
	}
	const randomLength = 8
	return r.namePrefix() + strings.ToLower(rand.Text()[:randomLength])
}

func (r *reach) isOfSession(b api.Branch) bool {
	return r.session != "" && strings.HasPrefix(b.Name, r.namePrefix())
}

// add notes branches as the server's own.
func (r *reach) add(branches ...api.Branch) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, b := range branches {
		if !slices.Contains(r.own, b.ID) {
			r.own = append(r.own, b.ID)
		}
	}
}

// addTrial puts in reach the commit of a command that was tried for a branch.
func (r *reach) addTrial(commit, branch string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.trials[commit] = branch
}

func (r *reach) triedFor(commit string) (branch string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.trials[commit]
}

func (r *reach) ownBranches() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.own)
}

func (r *reach) has(b api.Branch) bool {
	return r.wholeOrg || r.isOfSession(b) || slices.Contains(r.given, b.ID) || slices.Contains(r.ownBranches(), b.ID)
}

// branches lists the living branches that are in reach, oldest first.
func (r *reach) branches(ctx context.Context) ([]api.Branch, error) {
	all, err := r.client.ListBranches(ctx, ramet.Filter{})
	return slices.DeleteFunc(all, func(b api.Branch) bool { return !r.has(b) }), err
}

// branch describes a branch, if that is in reach. It may have been released.
func (r *reach) branch(ctx context.Context, name branchName) (api.Branch, error) {
	b, err := r.client.GetBranch(ctx, string(name))
	if err != nil {
		return api.Branch{}, r.hideLookup(string(name), err)
	}
	if !r.has(b) {
		return api.Branch{}, outOfReach(string(name))
	}
	if r.isOfSession(b) {
		r.add(b)
	}
	return b, nil
}

// place is a ref that is in reach. It is made of ids, so it cannot come to name something else.
type place struct {
	// branch is the branch that the ref names, or else one that has the commit.
	branch string
	// commit is nil if the ref starts from a branch.
	commit *api.Commit
	// suffixes holds the ref's ~N and ^, which lead only to ancestors, and so stay in reach.
	suffixes string
}

// ref returns a ref for reading the place.
func (p place) ref() string {
	if p.commit == nil {
		return p.branch + p.suffixes
	}
	return p.commit.ID + p.suffixes
}

// refVia returns a ref for starting a machine at the place, with the settings of a branch.
// A place that starts from a branch keeps that branch's.
func (p place) refVia(branch string) string {
	if p.commit == nil {
		return p.ref()
	}
	return api.RefVia(branch, p.ref())
}

// locate returns the place that a ref names, if that is in reach.
func (r *reach) locate(ctx context.Context, ref refName) (place, error) {
	start, suffixes := strings.TrimSpace(string(ref)), ""
	if at := strings.IndexAny(start, "~^"); at >= 0 {
		start, suffixes = start[:at], start[at:]
	}
	if strings.Contains(start, "{") || strings.Trim(suffixes, "~^0123456789") != "" {
		return place{}, invalid("%.200q is not a commit, a tag or a branch, with any ~N or ^ after it", ref)
	}
	found, err := r.client.Resolve(ctx, start)
	if api.CodeOf(err) == api.CodeBranchReleased {
		if _, err := r.branch(ctx, branchName(start)); err != nil {
			return place{}, err
		}
	}
	if err != nil {
		return place{}, r.hideLookup(start, err)
	}
	if found.Branch != nil {
		if !r.has(*found.Branch) {
			return place{}, outOfReach(start)
		}
		return place{branch: found.Branch.ID, suffixes: suffixes}, nil
	}
	holder, err := r.holderOf(ctx, found.Commit)
	if err != nil {
		return place{}, err
	}
	if holder == "" {
		return place{}, outOfReach(start)
	}
	return place{branch: holder, commit: &found.Commit, suffixes: suffixes}, nil
}

// optionalRef is locate for a ref that is only read. An empty ref stays empty.
func (r *reach) optionalRef(ctx context.Context, ref refName) (string, error) {
	if ref == "" {
		return "", nil
	}
	p, err := r.locate(ctx, ref)
	return p.ref(), err
}

// holderOf returns the id of a branch in reach that made, tried or inherited a commit, or "" if
// there is none.
func (r *reach) holderOf(ctx context.Context, c api.Commit) (string, error) {
	maker, err := r.client.GetBranch(ctx, c.Branch)
	if err != nil {
		return "", err
	}
	if tried := r.triedFor(c.ID); tried != "" || r.has(maker) {
		return cmp.Or(tried, maker.ID), nil
	}
	branches, err := r.branches(ctx)
	if err != nil {
		return "", err
	}
	// Forks of one commit are neighbours in the list, and have inherited the same.
	for _, b := range slices.CompactFunc(branches, func(a, b api.Branch) bool { return a.Base == b.Base }) {
		inherited, err := r.inherits(ctx, b, c)
		if inherited || err != nil {
			return b.ID, err
		}
	}
	return "", nil
}

// inherits reports whether a commit is in the history that a branch started from.
func (r *reach) inherits(ctx context.Context, b api.Branch, c api.Commit) (bool, error) {
	if b.Base == "" {
		return false, nil
	}
	history, err := r.client.GetCommits(ctx, b.Base, c.Kind)
	return slices.ContainsFunc(history, func(ancestor api.Commit) bool { return ancestor.ID == c.ID }), err
}

// hideLookup replaces a failed lookup's error, which would tell the model what else the org has.
func (r *reach) hideLookup(name string, err error) error {
	code := api.CodeOf(err)
	if !r.wholeOrg && (code == api.CodeNotFound || code == api.CodeAmbiguousRef) {
		return outOfReach(name)
	}
	return err
}

func outOfReach(name string) error {
	return api.Errorf(api.CodeNotFound, "%.200q is none of the branches that this server made or was given, nor a commit of theirs", name).
		WithHint("Use a whole id from list_branches or history. The user can give a branch with `ramet mcp --branch BRANCH`, " +
			"or all with --all-branches. With --session NAME, a server keeps its branches when it restarts.")
}
