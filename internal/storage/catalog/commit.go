package catalog

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// Commit is a row of commits.
type Commit struct {
	ID string
	// Branch is the id of the branch that made the commit.
	Branch string
	// Parent is empty for a root, which is the first commit of a history.
	Parent string
	Kind   api.Kind
	// Depth is the number of the commit's ancestors.
	Depth int64
	// OutputSeq is the number of the last frame of output that the commit holds.
	OutputSeq uint64
	CreatedAt time.Time
	// OnlyOn is the id of the host that has yet to upload the commit's files. It is empty once
	// they are uploaded, and outside a fleet.
	OnlyOn string
	CommitDetail
}

// CommitDetail is the sealed part of a Commit.
type CommitDetail struct {
	Machine
	Message string `json:"message,omitempty"`
	// StoredBytes is what the commit added to the store.
	StoredBytes int64 `json:"stored_bytes"`
	// Pause is how long the guest stood still for the commit.
	Pause time.Duration `json:"pause_ns"`
	// AfterSeq is the frame after which the commit's own output starts. That output is its
	// command's if it has one, and otherwise all that was printed since its parent.
	AfterSeq    uint64            `json:"after_seq"`
	ExecID      string            `json:"exec_id,omitempty"`
	Invocation  api.Invocation    `json:"invocation,omitzero"`
	Outcome     api.Outcome       `json:"outcome,omitzero"`
	Metadata    map[string]string `json:"metadata,omitempty"`
	Connections []api.Connection  `json:"connections,omitempty"`
	// Trace is the number that names the command's trace file in the guest. It is zero if the
	// command was not traced.
	Trace uint64 `json:"trace,omitempty"`
	// StartedAt is when the commit's command started. It is zero if the commit has no command,
	// and in the commits of the first release.
	StartedAt time.Time `json:"started_at,omitzero"`
	// RolledBack says that the command failed, and that the branch which ran it was rolled back.
	RolledBack bool `json:"rolled_back,omitempty"`
	// Undoes is set in a rollback, to the number of commits just before it that it undoes.
	Undoes int64 `json:"undoes,omitempty"`
	// Raced says that the command ran on a fork, as the winner of a race.
	Raced   bool             `json:"raced,omitempty"`
	Desktop *api.DesktopStep `json:"desktop,omitempty"`
	// Screen holds the screenshot that goes with Desktop, as a PNG.
	Screen store.Volume `json:"screen,omitzero"`
	// Interrupted lists the execs that were reported as interrupted but still run in the machine.
	// They are killed whenever a VM starts from the commit.
	Interrupted []string `json:"interrupted,omitempty"`
	// Unanswered marks the commit of a stop that could not wait to see whether the guest hangs.
	Unanswered bool `json:"unanswered,omitempty"`
	// Expired says that retention has dropped the commit's volumes.
	Expired bool `json:"expired,omitempty"`
}

// Machine is a whole machine at one instant.
type Machine struct {
	Memory store.Volume `json:"memory"`
	Disk   store.Volume `json:"disk"`
	// Devices holds the VMM's device state, in the VMM's own format.
	Devices store.Volume `json:"devices"`
	// Link holds the host's side of the link to the guest's agent.
	Link store.Volume `json:"link"`
	// Network holds the state of the VM's network stack. It is empty until the guest uses the network.
	Network store.Volume `json:"network,omitzero"`
	Shape   api.Shape    `json:"shape"`
	// Added has the size of each piece of memory that was added after the boot, in order.
	Added       []int64         `json:"added,omitempty"`
	Fingerprint api.Fingerprint `json:"fingerprint"`
	// Attachments are the named volumes in the slots of Disk, in the order in which they were mounted.
	Attachments []Attachment `json:"attachments,omitempty"`
	// Unbooted says that the guest has shut down, and has left only its disk.
	Unbooted bool `json:"unbooted,omitempty"`
}

// DiskOnly reports whether the machine has no saved memory, so that a VM must boot from its disk.
func (m Machine) DiskOnly() bool { return m.Unbooted || m.Shape.GPU }

// Volumes returns all that m keeps in the page store.
func (m Machine) Volumes() []store.Volume {
	return []store.Volume{m.Memory, m.Disk, m.Devices, m.Link, m.Network}
}

// CommitVolumes is the number of volumes in a commit.
const CommitVolumes = 6

// Volumes returns all that c keeps in the page store. Their order is part of the format of exports.
func (c CommitDetail) Volumes() []store.Volume { return append(c.Machine.Volumes(), c.Screen) }

// SetVolumes replaces the commit's volumes. It takes them in the order that Volumes returns.
func (c *CommitDetail) SetVolumes(volumes [CommitVolumes]store.Volume) {
	for i, field := range [CommitVolumes]*store.Volume{&c.Memory, &c.Disk, &c.Devices, &c.Link, &c.Network, &c.Screen} {
		*field = volumes[i]
	}
}

// sealedCommit is the content of a commit's detail column. Sum is a checksum of the columns that
// are in the clear, so that a change to them is noticed too.
type sealedCommit struct {
	*CommitDetail
	Sum uint32 `json:"sum,omitempty"`
}

func (c Commit) checksum() uint32 {
	return crc32.ChecksumIEEE(fmt.Appendln(nil, c.Parent, c.Branch, c.Kind, c.Depth, c.OutputSeq, c.CreatedAt.UnixNano()))
}

func (c Commit) purpose() string { return "commits/" + c.ID }

// sealCommit returns a commit's detail column.
func (o *Org) sealCommit(c Commit) []byte {
	return o.sealDetail(c.purpose(), sealedCommit{CommitDetail: &c.CommitDetail, Sum: c.checksum()})
}

// openCommit fills in c's detail from its column, and checks c's other fields against the checksum.
func (o *Org) openCommit(c *Commit, detail []byte) error {
	sealed := sealedCommit{CommitDetail: &c.CommitDetail}
	if err := o.openDetail(c.purpose(), detail, &sealed); err != nil {
		return err
	}
	switch sealed.Sum {
	case c.checksum():
		return nil
	case 0:
		return fmt.Errorf("read %s: %w: it has no checksum, so no release of Ramet wrote it", c.purpose(), seal.ErrDamaged)
	default:
		return fmt.Errorf("read %s: %w: its row has changed", c.purpose(), seal.ErrDamaged)
	}
}

const (
	selectCommits = `SELECT id, COALESCE(parent, ''), branch, kind, depth, output_seq, created_at, detail,
		COALESCE(only_on, '') FROM commits `
	selectCommitByID = selectCommits + `WHERE org = $1 AND id = $2`
)

// withAncestry defines the table line, which has the commit $2 and its ancestors down to the depth $3.
const withAncestry = `WITH RECURSIVE line (commit_id, above) AS (
	SELECT id, parent FROM commits WHERE org = $1 AND id = $2
	UNION ALL SELECT id, parent FROM line JOIN commits ON id = above WHERE depth >= $3
) `

// withFamily defines the table tree, which has every commit that shares a root with $2. $3 must be 0.
const withFamily = withAncestry + `, tree (member) AS (
	SELECT commit_id FROM line WHERE above IS NULL
	UNION ALL SELECT id FROM tree JOIN commits ON parent = member
) `

// scanCommit fails with seal.ErrDamaged for a damaged row, and then still returns the columns
// that are in the clear.
func (o *Org) scanCommit(rows *sql.Rows) (Commit, error) {
	var c Commit
	var detail []byte
	err := rows.Scan(&c.ID, &c.Parent, &c.Branch, &c.Kind, &c.Depth, &c.OutputSeq, unixNanos{&c.CreatedAt}, &detail, &c.OnlyOn)
	if err != nil {
		return c, err
	}
	err = o.openCommit(&c, detail)
	if err != nil && c.Parent != "" {
		// A log that includes the damaged commit fails, so only this error can tell the user what to restore.
		err = fmt.Errorf("%w (its parent is %s)", err, c.Parent)
	}
	return c, err
}

// Commit returns the commit with exactly this id, or fails with ErrNotFound.
func (o *Org) Commit(ctx context.Context, id string) (Commit, error) {
	return queryOne(o.reader(ctx), o.scanCommit, selectCommitByID, o.ID, id)
}

// Head returns the commit that b.Head names. Collection never takes a living branch's head, so if
// the commit is missing while the branch still lives and names it, Head fails with seal.ErrDamaged.
func (o *Org) Head(ctx context.Context, b Branch) (Commit, error) {
	c, err := o.Commit(ctx, b.Head)
	if !errors.Is(err, ErrNotFound) || b.Head == "" {
		return c, err
	}
	// b may be out of date. If its row cannot be read again, ErrNotFound stands.
	current, _ := o.Branch(ctx, b.ID)
	if current.Head == b.Head && current.State != api.StateReleased {
		return c, missingCommitError("branch", b.ID, b.Head)
	}
	return c, err
}

// missingCommitError is the damage that a branch, a tag or a commit names a commit without a row.
func missingCommitError(kind, name, commit string) error {
	return fmt.Errorf("%w: %s %s names the commit %q, which is missing", seal.ErrDamaged, kind, name, commit)
}

// CommitsByPrefix returns the first few commits whose ids start with prefix.
func (o *Org) CommitsByPrefix(ctx context.Context, prefix string) ([]Commit, error) {
	const query = selectCommits + `WHERE org = $1 AND id BETWEEN $2 AND $3 ORDER BY id` + limitPrefixMatches
	low, high := CommitID.bounds(prefix)
	return queryAll(o.reader(ctx), o.scanCommit, query, o.ID, low, high)
}

// Ancestor returns the commit at a depth in the history of id, or fails with ErrNotFound.
func (o *Org) Ancestor(ctx context.Context, id string, depth int64) (Commit, error) {
	const query = withAncestry + selectCommits + `JOIN line ON id = commit_id WHERE depth = $3`
	return queryOne(o.reader(ctx), o.scanCommit, query, o.ID, id, depth)
}

// History returns the commits from the root to id.
func (o *Org) History(ctx context.Context, id string) ([]Commit, error) {
	return o.HistoryFrom(ctx, id, 0)
}

// HistoryFrom returns the history of id from a depth on, oldest first. It reads no older commit.
func (o *Org) HistoryFrom(ctx context.Context, id string, depth int64) ([]Commit, error) {
	const query = withAncestry + selectCommits + `JOIN line ON id = commit_id ORDER BY depth`
	return queryAll(o.reader(ctx), o.scanCommit, query, o.ID, id, depth)
}

// Family returns the commits that share a root with id, parents first, and the living branches
// whose heads are among them. It leaves out the commits that were made before since.
func (o *Org) Family(ctx context.Context, id string, since time.Time) ([]Commit, []Branch, error) {
	const (
		branchQuery = withFamily + selectBranches +
			`AND state <> 'released' AND head IN (SELECT member FROM tree) ORDER BY created_at, id`
		commitQuery = withFamily + selectCommits +
			`JOIN tree ON id = member WHERE created_at >= $4 ORDER BY depth, created_at`
	)
	// The branches are read first, so that no head is newer than the list of commits.
	branches, err := queryAll(o.reader(ctx), o.scanBranch, branchQuery, o.ID, id, 0)
	if err != nil {
		return nil, nil, err
	}
	sinceNanos := int64(math.MinInt64)
	if unixEpoch := time.Unix(0, 0); since.After(unixEpoch) {
		// Sub saturates for a time in the far future, where UnixNano would overflow.
		sinceNanos = int64(since.Sub(unixEpoch))
	}
	commits, err := queryAll(o.reader(ctx), o.scanCommit, commitQuery, o.ID, id, 0, sinceNanos)
	return commits, branches, err
}

// checkCommitUsable fails with ErrNotFound if a commit was collected, and with ErrExpired if its machine was.
func (o *Org) checkCommitUsable(q querier, id string) error {
	c, err := queryOne(q, o.scanCommit, selectCommitByID, o.ID, id)
	if err != nil {
		return err
	}
	if c.Expired {
		return ErrExpired
	}
	return nil
}

func (o *Org) addCommit(q querier, c Commit) error {
	err := q.execOne(`INSERT INTO commits (org, id, parent, branch, kind, depth, output_seq, created_at, detail, only_on)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		o.ID, c.ID, nullIfEmpty(c.Parent), c.Branch, c.Kind, c.Depth, int64(c.OutputSeq),
		c.CreatedAt.UnixNano(), o.sealCommit(c), nullIfEmpty(c.OnlyOn))
	if err != nil {
		return err
	}
	return o.indexMetadata(q, c)
}

// LastCommittedSeq returns the last frame of output that any commit of a branch holds, or 0.
func (o *Org) LastCommittedSeq(ctx context.Context, branch string) (uint64, error) {
	const query = `SELECT COALESCE(MAX(output_seq), 0) FROM commits WHERE org = $1 AND branch = $2`
	return queryOne(o.reader(ctx), scanValue[uint64], query, o.ID, branch)
}
