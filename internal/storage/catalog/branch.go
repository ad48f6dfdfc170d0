package catalog

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// Branch is a row of branches.
type Branch struct {
	ID, Sandbox, Name string
	// State is never resuming, which is recorded as running.
	State      api.State
	Base, Head string // empty until a spawn has its root
	Labels     map[string]string
	Active     time.Duration
	CreatedAt  time.Time
	// Owner is the lease under which alone it can change, and Host who has that. They are only read.
	Owner Epoch
	Host  string
	BranchDetail
}

// BranchDetail is the sealed part of a Branch.
type BranchDetail struct {
	Image      Image             `json:"image"`
	Shape      api.Shape         `json:"shape"`
	Env        map[string]string `json:"env,omitempty"`
	Region     string            `json:"region,omitempty"`
	Reason     string            `json:"reason,omitempty"`
	Network    api.Egress        `json:"network,omitzero"`
	Ports      []api.Port        `json:"ports,omitempty"`
	Idle       time.Duration     `json:"idle_ns,omitempty"`
	ExpiresAt  time.Time         `json:"expires_at,omitzero"`
	KeepLast   int64             `json:"keep_last,omitempty"`
	KeepFor    time.Duration     `json:"keep_ns,omitempty"`
	ReleasedAt time.Time         `json:"released_at,omitzero"`
	// Damaged says that the rest of the detail was lost. Such a branch can be forked and released.
	Damaged bool `json:"damaged,omitempty"`
	// The branch's output up to BaseSeq is that of BaseBranch.
	BaseBranch string `json:"base_branch,omitempty"`
	BaseSeq    uint64 `json:"base_seq,omitempty"`
	// Origin is the type of its first event, and Announced the state that its last one gave.
	Origin    api.EventType `json:"origin,omitempty"`
	Announced api.State     `json:"announced,omitempty"`
	LastEvent uint64        `json:"last_event,omitempty"`
	// TrialOf is set in a throwaway fork, to the sandbox that it was made for. Once it is
	// released, its commits last as long as the machine of its base.
	TrialOf string `json:"trial_of,omitempty"`
	// Offline cuts a throwaway fork off from the network, whatever its rules allow. It is not inherited.
	Offline bool `json:"offline,omitempty"`
	// Note is a front end's record of the branch. RetiredAt is when that was done with it.
	Note      json.RawMessage `json:"note,omitempty"`
	RetiredAt time.Time       `json:"retired_at,omitzero"`
	// Recovery is the machine as it was last saved, if that was after the head.
	Recovery *RecoveryPoint `json:"recovery,omitempty"`
	// PutToSleep says that it was hibernated on purpose, and not by a stop of its daemon or a crash.
	PutToSleep bool `json:"put_to_sleep,omitempty"`

	// Key is that of the receipt of the call that made it, if that had one.
	Key string `json:"key,omitempty"`
}

// RecoveryPoint is a machine that is in no commit, and becomes one if its branch's VM is lost.
type RecoveryPoint struct {
	Machine
	OutputSeq   uint64 `json:"output_seq"`
	StoredBytes int64  `json:"stored_bytes"`
	Message     string `json:"message,omitempty"` // for the commit of a machine that is Unbooted
}

// Image is how an image runs commands unless they ask otherwise.
type Image struct {
	Name    string   `json:"name"`
	Env     []string `json:"env,omitempty"`
	WorkDir string   `json:"work_dir,omitempty"`
	User    string   `json:"user,omitempty"`
}

const selectBranches = `SELECT id, sandbox, name, state, base, head, labels, active_ns, created_at, detail,
	COALESCE(owner, 0), COALESCE((SELECT hosts.id FROM hosts WHERE epoch = owner), '') FROM branches WHERE org = $1 `

func (o *Org) scanBranch(rows *sql.Rows) (b Branch, err error) {
	var labels, detail []byte
	if err := rows.Scan(&b.ID, &b.Sandbox, &b.Name, &b.State, &b.Base, &b.Head, &labels, &b.Active, nanos{&b.CreatedAt}, &detail, &b.Owner, &b.Host); err != nil {
		return b, err
	}
	err = o.unbox("branches/"+b.ID, detail, &b.BranchDetail)
	if errors.Is(err, seal.ErrDamaged) || json.Unmarshal(labels, &b.Labels) != nil {
		b.BranchDetail, err = BranchDetail{Damaged: true, Reason: "its record is damaged", Network: api.Egress{Mode: api.EgressNone}}, nil
	}
	return b, err
}

// Branch returns the branch with exactly this id.
func (o *Org) Branch(ctx context.Context, id string) (Branch, error) {
	return first(list(o.read(ctx), o.scanBranch, selectBranches+`AND id = $2`, o.ID, id))
}

// BranchesByPrefix returns a few of the branches whose ids start with prefix.
func (o *Org) BranchesByPrefix(ctx context.Context, prefix string) ([]Branch, error) {
	low, high := BranchID.bounds(prefix)
	return list(o.read(ctx), o.scanBranch, selectBranches+`AND id BETWEEN $2 AND $3 ORDER BY id`+fewMatches, o.ID, low, high)
}

// BranchByName returns the living branch with a name, or else the last that had it.
func (o *Org) BranchByName(ctx context.Context, name string) (Branch, error) {
	return first(list(o.read(ctx), o.scanBranch, selectBranches+`AND name = $2 AND name <> '' ORDER BY state = 'released', created_at DESC LIMIT 1`, o.ID, name))
}

// NewestInSandbox returns a sandbox's newest living branch, or else its newest.
func (o *Org) NewestInSandbox(ctx context.Context, sandbox string) (Branch, error) {
	return first(list(o.read(ctx), o.scanBranch, selectBranches+`AND sandbox = $2 AND state <> 'creating' ORDER BY state = 'released', created_at DESC LIMIT 1`, o.ID, sandbox))
}

// Branches returns the living branches or the released ones, oldest first.
func (o *Org) Branches(ctx context.Context, released bool) ([]Branch, error) {
	return list(o.read(ctx), o.scanBranch, selectBranches+`AND (state = 'released') = $2 ORDER BY created_at, id`, o.ID, released)
}

// AddBranches adds all of branches or none, with a receipt that may be nil. It
// fails with ErrNotFound if a base was collected, and ErrExpired if it has expired.
func (o *Org) AddBranches(ctx context.Context, receipt *Receipt, branches ...Branch) error {
	named := slices.ContainsFunc(branches, func(b Branch) bool { return b.Name != "" })
	return o.Catalog.write(ctx, o.ID, turn(named), func(t tx) error {
		if err := o.checkLiving(t); err != nil {
			return err
		}
		for _, b := range branches {
			if err := o.addBranch(t, b); err != nil {
				return err
			}
		}
		return o.putReceipt(t, receipt)
	})
}

func (o *Org) addBranch(t tx, b Branch) error {
	if err := o.checkName(t, b.Name, true); err != nil {
		return err
	}
	if b.Base != "" {
		if err := o.checkCommit(t, b.Base); err != nil {
			return err
		}
	}
	labels, _ := json.Marshal(b.Labels) // strings always can be
	return t.execOne(`INSERT INTO branches (org, id, sandbox, name, state, base, head, labels, active_ns, created_at, detail, owner)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`,
		o.ID, b.ID, b.Sandbox, b.Name, b.State, b.Base, b.Head, string(labels), int64(b.Active), b.CreatedAt.UnixNano(), o.box("branches/"+b.ID, b.BranchDetail), o.Epoch().orNull())
}

// CheckName fails with ErrNameTaken if a new branch could not have a name now.
func (o *Org) CheckName(ctx context.Context, name string) error {
	return o.checkName(o.read(ctx), name, true)
}

// checkName fails if a living branch has a name or, with orTag, a tag. The two
// share their names, since a ref may be either.
func (o *Org) checkName(t tx, name string, orTag bool) error {
	if name == "" {
		return nil
	}
	taken, err := list(t, scanValue[string], `
		SELECT name FROM branches WHERE org = $1 AND name = $2 AND state <> 'released'
		UNION ALL SELECT name FROM tags WHERE org = $1 AND name = $2 AND $3`, o.ID, name, orTag)
	if len(taken) > 0 {
		return ErrNameTaken
	}
	return err
}

// Update is one step of a branch's life.
type Update struct {
	Branch  Branch      // all that can change of it is written
	Commit  *Commit     // a new one, if any
	Second  *Commit     // another after that, if any, whose machine is not the branch's VM
	Execs   []Exec      // new or changed ones
	Used    Usage       // since the last update
	Events  []api.Event // each also gets a delivery for every webhook that wants it
	Receipt *Receipt    // of the call that made the commit, if any
}

// Commits returns the new ones, in order.
func (u Update) Commits() []*Commit {
	return slices.DeleteFunc([]*Commit{u.Commit, u.Second}, func(c *Commit) bool { return c == nil })
}

// Apply writes all of u or nothing. In a fleet, it fails with ErrNotOwner for a branch that is not this host's.
func (o *Org) Apply(ctx context.Context, u Update) error {
	return o.writeBeside(ctx, func(t tx) error {
		b := u.Branch
		err := t.execOne(`UPDATE branches SET state = $3, base = $4, head = $5, active_ns = $6, detail = $7 WHERE org = $1 AND id = $2 AND COALESCE(owner, 0) = $8`,
			o.ID, b.ID, b.State, b.Base, b.Head, int64(b.Active), o.box("branches/"+b.ID, b.BranchDetail), o.Epoch())
		if errors.Is(err, ErrNotFound) && o.Epoch() != 0 {
			return ErrNotOwner
		} else if err != nil {
			return err
		}
		for _, c := range u.Commits() {
			if err := o.addCommit(t, *c); err != nil {
				return err
			}
		}
		for _, e := range u.Execs {
			if err := o.putExec(t, e); err != nil {
				return err
			}
		}
		if err := o.addEvents(t, u.Events); err != nil {
			return err
		}
		if err := o.putReceipt(t, u.Receipt); err != nil {
			return err
		}
		return o.addUsage(t, b, u.Used)
	})
}
