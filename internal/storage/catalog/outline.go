package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Outline is an org's history at one instant.
type Outline struct {
	Commits  []*Node // children before parents
	Branches []Branch
	Tags     []api.Tag
	running  []Exec
	byID     map[string]*Node
}

// Node is what an Outline has of a commit.
type Node struct {
	ID, Branch, Parent  string
	AfterSeq, OutputSeq uint64 // its own frames are those past the one, up to the other
	Volumes             []store.Volume
	Err                 error // if its row is damaged
	// Owner is the one living branch that reaches it, or Shared, or empty if nothing does.
	Owner string

	kind      api.Kind
	createdAt time.Time
	startedAt time.Time // of its command, if it has one
	undoes    int64
	expired   bool
}

// Shared is the Owner of a commit that a tag reaches, or several living branches do.
const Shared = "*"

func (n *Node) claim(owner string) {
	if n != nil && n.Owner == "" {
		n.Owner = owner
	} else if n != nil && owner != "" && owner != n.Owner {
		n.Owner = Shared
	}
}

// Outline reads every commit, branch and tag. It holds up no writer.
func (o *Org) Outline(ctx context.Context) (out Outline, err error) {
	const commits, branches = selectCommits + `WHERE org = $1 ORDER BY depth DESC, created_at DESC`, selectBranches + `ORDER BY created_at, id`
	t := o.read(ctx)
	// Preparing takes a second connection, and the outlines of other orgs may hold all the rest.
	for _, query := range []string{commits, branches, selectTags, selectRunning} {
		if _, err := t.prepared(query); err != nil {
			return out, plain(err)
		}
	}
	if t.open, err = o.db.BeginTx(t.ctx, &sql.TxOptions{ReadOnly: true, Isolation: sql.LevelRepeatableRead}); err != nil {
		return out, plain(err)
	}
	defer func() { _ = t.open.Rollback() }() // it wrote nothing
	out.byID = map[string]*Node{}
	out.Commits, err = list(t, func(rows *sql.Rows) (*Node, error) {
		c, err := o.scanCommit(rows)
		n := &Node{
			ID: c.ID, Branch: c.Branch, Parent: c.Parent, AfterSeq: c.AfterSeq, OutputSeq: c.OutputSeq, Volumes: c.Volumes(),
			kind: c.Kind, createdAt: c.CreatedAt, startedAt: c.StartedAt, undoes: c.Undoes, expired: c.Expired,
		}
		if out.byID[c.ID] = n; errors.Is(err, seal.ErrDamaged) {
			n.Err, err = err, nil
		}
		return n, err
	}, commits, o.ID)
	if err == nil {
		out.Branches, err = list(t, o.scanBranch, branches, o.ID)
	}
	if err == nil {
		out.Tags, err = list(t, scanTag, selectTags, o.ID)
	}
	if err == nil {
		out.running, err = list(t, func(rows *sql.Rows) (Exec, error) {
			e, _ := o.scanExec(rows) // one that is damaged can never end
			return e, nil
		}, selectRunning, o.ID)
	}
	out.findOwners()
	return out, err
}

func (out Outline) findOwners() {
	trialBase := map[string]*Node{}
	for _, b := range out.Branches {
		if b.TrialOf != "" {
			trialBase[b.ID] = out.byID[b.Base]
		}
		if b.State != api.StateReleased {
			out.byID[b.Head].claim(b.ID)
		}
	}
	for _, tag := range out.Tags {
		out.byID[tag.Commit].claim(Shared)
	}
	for _, n := range out.Commits {
		out.byID[n.Parent].claim(n.Owner)
	}
	for _, n := range out.Commits {
		if base := trialBase[n.Branch]; base != nil && !base.expired {
			n.claim(base.Owner)
		}
	}
}

// Dangling returns an error for each living branch, tag or commit that names a missing commit.
func (out Outline) Dangling() (damage []error) {
	need := func(what, name, commit string) {
		if commit != "" && out.byID[commit] == nil {
			damage = append(damage, fmt.Errorf("%w: %s %s names the commit %q, which is missing", seal.ErrDamaged, what, name, commit))
		}
	}
	for _, b := range out.Branches {
		if b.State != api.StateReleased {
			need("branch", b.ID, b.Head)
		}
	}
	for _, tag := range out.Tags {
		need("tag", tag.Name, tag.Commit)
	}
	for _, n := range out.Commits {
		if n.Owner != "" {
			need("commit", n.ID, n.Parent)
		}
	}
	return damage
}
