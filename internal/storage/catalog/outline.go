package catalog

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Outline is the shape of an org's whole history at one instant. It has what a collection, a check
// for damage or a report of storage needs, and leaves out the rest of each commit.
type Outline struct {
	// Commits has children before their parents.
	Commits  []*Node
	Branches []Branch
	Tags     []api.Tag

	// buildSteps has the commits of the build cache, which keeps them as a tag would.
	buildSteps   []string
	runningExecs []Exec
	nodeByID     map[string]*Node
}

// Node is one commit of an Outline.
type Node struct {
	ID, Branch, Parent string
	// The commit's own output is the frames after AfterSeq, up to and including OutputSeq.
	AfterSeq, OutputSeq uint64
	Volumes             []store.Volume
	// Err is nil unless the commit's row is damaged.
	Err error
	// Owner is the id of the only living branch that reaches the commit. It is Shared if a tag or
	// several living branches reach it, and empty if nothing does.
	Owner string

	// These repeat the fields of the same names in Commit.
	kind      api.Kind
	createdAt time.Time
	startedAt time.Time
	undoes    int64
	expired   bool
}

// Shared is the Owner of a commit that a tag reaches, or that several living branches reach.
const Shared = "*"

// addOwner notes that owner reaches the commit. It does nothing for a nil Node or an empty owner.
func (n *Node) addOwner(owner string) {
	if n == nil || owner == "" || owner == n.Owner {
		return
	}
	if n.Owner == "" {
		n.Owner = owner
	} else {
		n.Owner = Shared
	}
}

// Outline reads every commit, branch and tag from one snapshot. It holds up no writer.
func (o *Org) Outline(ctx context.Context) (Outline, error) {
	const (
		commitQuery = selectCommits + `WHERE org = $1 ORDER BY depth DESC, created_at DESC`
		branchQuery = selectBranches + `ORDER BY created_at, id`
	)
	q := o.reader(ctx)
	// The queries are prepared before the transaction begins. Preparing one inside it would take a
	// second connection, and the outlines of other orgs may hold all the others.
	for _, query := range []string{commitQuery, branchQuery, selectTags, selectBuildStepCommits, selectRunningExecs} {
		if _, err := q.prepare(query); err != nil {
			return Outline{}, translateError(err)
		}
	}
	snapshot, err := o.db.BeginTx(q.ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead})
	if err != nil {
		return Outline{}, translateError(err)
	}
	defer func() { _ = snapshot.Rollback() }()
	q.tx = snapshot

	var out Outline
	if out.Commits, err = queryAll(q, o.scanNode, commitQuery, o.ID); err != nil {
		return Outline{}, err
	}
	if out.Branches, err = queryAll(q, o.scanBranch, branchQuery, o.ID); err != nil {
		return Outline{}, err
	}
	if out.Tags, err = queryAll(q, scanTag, selectTags, o.ID); err != nil {
		return Outline{}, err
	}
	if out.buildSteps, err = queryAll(q, scanValue[string], selectBuildStepCommits, o.ID); err != nil {
		return Outline{}, err
	}
	scanEvenIfDamaged := func(rows *sql.Rows) (Exec, error) {
		// A damaged exec can never end, so an error here would stop every collection for good.
		e, _ := o.scanExec(rows)
		return e, nil
	}
	if out.runningExecs, err = queryAll(q, scanEvenIfDamaged, selectRunningExecs, o.ID); err != nil {
		return Outline{}, err
	}
	out.nodeByID = make(map[string]*Node, len(out.Commits))
	for _, n := range out.Commits {
		out.nodeByID[n.ID] = n
	}
	out.findOwners()
	return out, nil
}

// scanNode puts the error of a damaged row in the Node, and does not fail for it.
func (o *Org) scanNode(rows *sql.Rows) (*Node, error) {
	c, err := o.scanCommit(rows)
	if err != nil && !errors.Is(err, seal.ErrDamaged) {
		return nil, err
	}
	return &Node{
		ID:        c.ID,
		Branch:    c.Branch,
		Parent:    c.Parent,
		AfterSeq:  c.AfterSeq,
		OutputSeq: c.OutputSeq,
		Volumes:   c.Volumes(),
		Err:       err,
		kind:      c.Kind,
		createdAt: c.CreatedAt,
		startedAt: c.StartedAt,
		undoes:    c.Undoes,
		expired:   c.Expired,
	}, nil
}

// findOwners sets the Owner of every commit.
func (out Outline) findOwners() {
	baseOfTrial := map[string]*Node{}
	for _, b := range out.Branches {
		if b.TrialOf != "" {
			baseOfTrial[b.ID] = out.nodeByID[b.Base]
		}
		if b.State != api.StateReleased {
			out.nodeByID[b.Head].addOwner(b.ID)
		}
	}
	for _, tag := range out.Tags {
		out.nodeByID[tag.Commit].addOwner(Shared)
	}
	for _, commit := range out.buildSteps {
		out.nodeByID[commit].addOwner(Shared)
	}
	// Children come first, so one pass carries each owner all the way to the root.
	for _, n := range out.Commits {
		out.nodeByID[n.Parent].addOwner(n.Owner)
	}
	// Whoever keeps the base of a throwaway fork also keeps the fork's commits.
	for _, n := range out.Commits {
		if base := baseOfTrial[n.Branch]; base != nil && !base.expired {
			n.addOwner(base.Owner)
		}
	}
}

// Dangling returns an error for each living branch, tag or reachable commit that names a missing commit.
func (out Outline) Dangling() []error {
	var damage []error
	require := func(kind, name, commit string) {
		if commit != "" && out.nodeByID[commit] == nil {
			damage = append(damage, missingCommitError(kind, name, commit))
		}
	}
	for _, b := range out.Branches {
		if b.State != api.StateReleased {
			require("branch", b.ID, b.Head)
		}
	}
	for _, tag := range out.Tags {
		require("tag", tag.Name, tag.Commit)
	}
	for _, n := range out.Commits {
		if n.Owner != "" {
			require("commit", n.ID, n.Parent)
		}
	}
	return damage
}
