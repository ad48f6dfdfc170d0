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

// Branch is a row of branches. A branch is living until it is released.
type Branch struct {
	ID      string
	Sandbox string
	// Name is empty if the branch has none.
	Name string
	// State is never resuming: a branch that resumes is recorded as running.
	State api.State
	// Base is the commit that the branch started from, and Head is its latest. Both are empty
	// until a spawn has made its first commit.
	Base, Head string
	Labels     map[string]string
	// Active is the time for which the branch has had a VM.
	Active    time.Duration
	CreatedAt time.Time
	// Owner is the only lease under which the branch can change, and Host is the id of the host
	// that holds it. They are zero if no host owns the branch, as outside a fleet. Writes ignore both.
	Owner Epoch
	Host  string
	BranchDetail
}

// BranchDetail is the sealed part of a Branch.
type BranchDetail struct {
	Image  Image             `json:"image"`
	Shape  api.Shape         `json:"shape"`
	Env    map[string]string `json:"env,omitempty"`
	Region string            `json:"region,omitempty"`
	// Attachments are those of the head, as Shape is.
	Attachments []Attachment `json:"attachments,omitempty"`
	// Reason tells the user why the branch is in its state, such as that its VM died.
	Reason  string     `json:"reason,omitempty"`
	Network api.Egress `json:"network,omitzero"`
	Ports   []api.Port `json:"ports,omitempty"`
	// Idle is how long the branch may be unused before it sleeps, and ExpiresAt is when it is
	// released. For both, zero means never.
	Idle      time.Duration `json:"idle_ns,omitempty"`
	ExpiresAt time.Time     `json:"expires_at,omitzero"`
	// KeepLast and KeepFor are the retention policy: the branch keeps the machines of that many
	// steps, and of the commits that are younger than that. If both are zero, it keeps all.
	KeepLast   int64         `json:"keep_last,omitempty"`
	KeepFor    time.Duration `json:"keep_ns,omitempty"`
	ReleasedAt time.Time     `json:"released_at,omitzero"`
	// Damaged says that the rest of the detail was lost. Such a branch can still be forked and released.
	Damaged bool `json:"damaged,omitempty"`
	// The frames of the branch's output up to BaseSeq are read from the output of BaseBranch.
	BaseBranch string `json:"base_branch,omitempty"`
	BaseSeq    uint64 `json:"base_seq,omitempty"`
	// Origin is the type of the branch's first event, which says how the branch was made.
	Origin api.EventType `json:"origin,omitempty"`
	// Announced is the state that the branch's events last reported, and LastEvent is the number
	// of its latest event.
	Announced api.State `json:"announced,omitempty"`
	LastEvent uint64    `json:"last_event,omitempty"`
	// TrialOf is set only in a throwaway fork, to the sandbox that the fork was made for. Once
	// such a fork is released, its commits last for as long as the machine of its base does.
	TrialOf string `json:"trial_of,omitempty"`
	// IsBuildStep marks a branch that never ran, and only gives one step of a build its settings and its log.
	IsBuildStep bool `json:"build_step,omitempty"`
	// Offline cuts a throwaway fork off from the network, whatever its rules allow. Forks do not inherit it.
	Offline bool `json:"offline,omitempty"`
	// Note is a front end's own record of the branch, which the catalog does not interpret.
	// RetiredAt is when the front end was done with the branch.
	Note      json.RawMessage `json:"note,omitempty"`
	RetiredAt time.Time       `json:"retired_at,omitzero"`
	// Recovery is the machine as it was last saved. It is nil if nothing was saved after the head.
	Recovery *RecoveryPoint `json:"recovery,omitempty"`
	// PutToSleep says that the branch was hibernated on purpose, and not by a stop or a crash of its daemon.
	PutToSleep bool `json:"put_to_sleep,omitempty"`
	// AwaitsService says that the spawn which makes the branch has yet to get its service ready.
	AwaitsService bool `json:"awaits_service,omitempty"`
	// Key names the Receipt of the call that made the branch. It is empty if that call had no idempotency key.
	Key string `json:"key,omitempty"`
}

// RecoveryPoint is a saved machine that is in no commit. It becomes a commit if its branch's VM is lost.
type RecoveryPoint struct {
	Machine
	OutputSeq   uint64 `json:"output_seq"`
	StoredBytes int64  `json:"stored_bytes"`
	// Message is the message for that commit, if the machine is Unbooted.
	Message string `json:"message,omitempty"`
}

func (b Branch) purpose() string { return "branches/" + b.ID }

// labelsColumn returns the labels as JSON, which cannot fail for a map of strings.
func (b Branch) labelsColumn() string {
	text, _ := json.Marshal(b.Labels)
	return string(text)
}

const selectBranches = `SELECT id, sandbox, name, state, base, head, labels, active_ns, created_at, detail,
	COALESCE(owner, 0), COALESCE((SELECT hosts.id FROM hosts WHERE epoch = owner), '') FROM branches WHERE org = $1 `

// scanBranch does not fail for a damaged row. It returns a branch that is marked as Damaged and
// has no network, so that the user can still list, fork and release it.
func (o *Org) scanBranch(rows *sql.Rows) (Branch, error) {
	var b Branch
	var labels, detail []byte
	err := rows.Scan(&b.ID, &b.Sandbox, &b.Name, &b.State, &b.Base, &b.Head, &labels,
		&b.Active, unixNanos{&b.CreatedAt}, &detail, &b.Owner, &b.Host)
	if err != nil {
		return b, err
	}
	err = o.openDetail(b.purpose(), detail, &b.BranchDetail)
	if errors.Is(err, seal.ErrDamaged) || json.Unmarshal(labels, &b.Labels) != nil {
		b.BranchDetail = BranchDetail{Damaged: true, Reason: "its record is damaged", Network: api.Egress{Mode: api.EgressNone}}
		return b, nil
	}
	return b, err
}

// Branch returns the branch with exactly this id, or fails with ErrNotFound.
func (o *Org) Branch(ctx context.Context, id string) (Branch, error) {
	return queryOne(o.reader(ctx), o.scanBranch, selectBranches+`AND id = $2`, o.ID, id)
}

// BranchesByPrefix returns the first few branches whose ids start with prefix.
func (o *Org) BranchesByPrefix(ctx context.Context, prefix string) ([]Branch, error) {
	const query = selectBranches + `AND id BETWEEN $2 AND $3 ORDER BY id` + limitPrefixMatches
	low, high := BranchID.bounds(prefix)
	return queryAll(o.reader(ctx), o.scanBranch, query, o.ID, low, high)
}

// newestLivingFirst ends a query for the newest living branch, or else the newest released one.
const newestLivingFirst = ` ORDER BY state = 'released', created_at DESC LIMIT 1`

// BranchByName returns the living branch with a name, or else the last branch that had the name.
func (o *Org) BranchByName(ctx context.Context, name string) (Branch, error) {
	const query = selectBranches + `AND name = $2 AND name <> ''` + newestLivingFirst
	return queryOne(o.reader(ctx), o.scanBranch, query, o.ID, name)
}

// NewestInSandbox returns a sandbox's newest living branch, or else its newest released one.
// It passes over branches that are still being created.
func (o *Org) NewestInSandbox(ctx context.Context, sandbox string) (Branch, error) {
	const query = selectBranches + `AND sandbox = $2 AND state <> 'creating'` + newestLivingFirst
	return queryOne(o.reader(ctx), o.scanBranch, query, o.ID, sandbox)
}

// Branches returns either the released branches or the living ones, oldest first.
func (o *Org) Branches(ctx context.Context, released bool) ([]Branch, error) {
	const query = selectBranches + `AND (state = 'released') = $2 ORDER BY created_at, id`
	return queryAll(o.reader(ctx), o.scanBranch, query, o.ID, released)
}

// AddBranches adds all of branches and the receipt, or nothing. The receipt may be nil. In a fleet,
// this host owns the new branches. It fails with ErrNameTaken if a name is in use, with ErrNotFound
// if a base was collected, and with ErrExpired if a base has expired.
func (o *Org) AddBranches(ctx context.Context, receipt *Receipt, branches ...Branch) error {
	mode := lockShared
	if slices.ContainsFunc(branches, func(b Branch) bool { return b.Name != "" }) {
		// No other write may take the name between the check and the insert.
		mode = lockExclusive
	}
	return o.write(ctx, o.ID, mode, func(q querier) error {
		if err := o.checkNotRemoved(q); err != nil {
			return err
		}
		for _, b := range branches {
			if err := o.addBranch(q, b); err != nil {
				return err
			}
		}
		return o.putReceipt(q, receipt)
	})
}

func (o *Org) addBranch(q querier, b Branch) error {
	if err := o.checkNameFree(q, b.Name, true); err != nil {
		return err
	}
	if b.Base != "" {
		if err := o.checkCommitUsable(q, b.Base); err != nil {
			return err
		}
	}
	return q.execOne(`INSERT INTO branches
		(org, id, sandbox, name, state, base, head, labels, active_ns, created_at, detail, owner)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12)`,
		o.ID, b.ID, b.Sandbox, b.Name, b.State, b.Base, b.Head, b.labelsColumn(),
		int64(b.Active), b.CreatedAt.UnixNano(), o.sealDetail(b.purpose(), b.BranchDetail), o.Epoch().nullIfZero())
}

// CheckName fails with ErrNameTaken if a new branch could not have the name now.
func (o *Org) CheckName(ctx context.Context, name string) error {
	return o.checkNameFree(o.reader(ctx), name, true)
}

// checkNameFree fails with ErrNameTaken if a living branch has the name or, with includeTags, if a
// tag has it. Branches and tags share one set of names, since a ref may be either. The empty name is always free.
func (o *Org) checkNameFree(q querier, name string, includeTags bool) error {
	if name == "" {
		return nil
	}
	holders, err := queryAll(q, scanValue[string], `
		SELECT name FROM branches WHERE org = $1 AND name = $2 AND state <> 'released'
		UNION ALL SELECT name FROM tags WHERE org = $1 AND name = $2 AND $3`, o.ID, name, includeTags)
	if err != nil {
		return err
	}
	if len(holders) > 0 {
		return ErrNameTaken
	}
	return nil
}
