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
	ID, Branch string
	Parent     string // empty for a root
	Kind       api.Kind
	Depth      int64
	OutputSeq  uint64
	CreatedAt  time.Time
	OnlyOn     string // the host that has yet to upload it, if one has
	CommitDetail
}

// CommitDetail is the sealed part of a Commit.
type CommitDetail struct {
	Machine
	Message     string        `json:"message,omitempty"`
	StoredBytes int64         `json:"stored_bytes"`
	Pause       time.Duration `json:"pause_ns"`
	// AfterSeq is the frame after which the commit's own output starts: its
	// command's, or else all since its parent.
	AfterSeq    uint64            `json:"after_seq"`
	ExecID      string            `json:"exec_id,omitempty"`
	Invocation  api.Invocation    `json:"invocation,omitzero"`
	Outcome     api.Outcome       `json:"outcome,omitzero"`
	Metadata    map[string]string `json:"metadata,omitempty"`
	Connections []api.Connection  `json:"connections,omitempty"`
	Trace       uint64            `json:"trace,omitempty"`       // names its file in the guest, if it has one
	StartedAt   time.Time         `json:"started_at,omitzero"`   // when its command started; older commits lack it
	RolledBack  bool              `json:"rolled_back,omitempty"` // its command failed, and its own branch went back
	Undoes      int64             `json:"undoes,omitempty"`      // of a rollback: how many commits before it
	Raced       bool              `json:"raced,omitempty"`       // its command ran on a fork
	Desktop     *api.DesktopStep  `json:"desktop,omitempty"`
	Screen      store.Volume      `json:"screen,omitzero"` // the PNG that goes with Desktop
	// Interrupted has the commands that still run in the machine, and are killed as it starts.
	Interrupted []string `json:"interrupted,omitempty"`
	// Unanswered marks the commit of a stop that could not wait to see whether the guest hangs.
	Unanswered bool `json:"unanswered,omitempty"`
	// Expired says that retention has dropped the machine's volumes.
	Expired bool `json:"expired,omitempty"`
}

// Machine is a whole machine at one instant.
type Machine struct {
	Memory      store.Volume    `json:"memory"`
	Disk        store.Volume    `json:"disk"`
	Devices     store.Volume    `json:"devices"`
	Link        store.Volume    `json:"link"`
	Network     store.Volume    `json:"network,omitzero"`
	Shape       api.Shape       `json:"shape"`
	Added       []int64         `json:"added,omitempty"` // the memory that came after the boot, in order
	Fingerprint api.Fingerprint `json:"fingerprint"`
	Unbooted    bool            `json:"unbooted,omitempty"` // its guest has shut down, and has left only the disk
}

// DiskOnly reports whether the machine has no memory, so that each of its VMs boots.
func (m Machine) DiskOnly() bool { return m.Unbooted || m.Shape.GPU }

// Volumes returns all that m keeps in the page store.
func (m Machine) Volumes() []store.Volume {
	return []store.Volume{m.Memory, m.Disk, m.Devices, m.Link, m.Network}
}

// CommitVolumes is how many volumes a commit has.
const CommitVolumes = 6

// Volumes returns all that c keeps in the page store.
func (c CommitDetail) Volumes() []store.Volume { return append(c.Machine.Volumes(), c.Screen) }

// SetVolumes is the reverse of Volumes.
func (c *CommitDetail) SetVolumes(v [CommitVolumes]store.Volume) {
	c.Memory, c.Disk, c.Devices, c.Link, c.Network, c.Screen = v[0], v[1], v[2], v[3], v[4], v[5]
}

// sealedCommit is the detail column, which vouches for the others.
type sealedCommit struct {
	*CommitDetail
	Sum uint32 `json:"sum,omitempty"`
}

func (c Commit) sum() uint32 {
	return crc32.ChecksumIEEE(fmt.Appendln(nil, c.Parent, c.Branch, c.Kind, c.Depth, c.OutputSeq, c.CreatedAt.UnixNano()))
}

func (o *Org) boxCommit(c Commit) []byte {
	return o.box("commits/"+c.ID, sealedCommit{&c.CommitDetail, c.sum()})
}

const selectCommits = `SELECT id, COALESCE(parent, ''), branch, kind, depth, output_seq, created_at, detail, COALESCE(only_on, '') FROM commits `

// ancestry names a commit, $2, and its ancestors down to depth $3.
const ancestry = `WITH RECURSIVE line (commit_id, above) AS (
	SELECT id, parent FROM commits WHERE org = $1 AND id = $2
	UNION ALL SELECT id, parent FROM line JOIN commits ON id = above WHERE depth >= $3
) `

// family names every commit that shares a root with $2. $3 is 0.
const family = ancestry + `, tree (member) AS (
	SELECT commit_id FROM line WHERE above IS NULL
	UNION ALL SELECT id FROM tree JOIN commits ON parent = member
) `

func (o *Org) scanCommit(rows *sql.Rows) (c Commit, err error) {
	var detail []byte
	if err := rows.Scan(&c.ID, &c.Parent, &c.Branch, &c.Kind, &c.Depth, &c.OutputSeq, nanos{&c.CreatedAt}, &detail, &c.OnlyOn); err != nil {
		return c, err
	}
	sealed := sealedCommit{CommitDetail: &c.CommitDetail}
	err = o.unbox("commits/"+c.ID, detail, &sealed)
	if err == nil && sealed.Sum != c.sum() {
		cause := "its row has changed"
		if sealed.Sum == 0 {
			cause = "it has no checksum, so no release of Ramet wrote it"
		}
		err = fmt.Errorf("read commits/%s: %w: %s", c.ID, seal.ErrDamaged, cause)
	}
	if err != nil && c.Parent != "" { // which no log can then show
		err = fmt.Errorf("%w (its parent is %s)", err, c.Parent)
	}
	return c, err
}

// Commit returns the commit with exactly this id.
func (o *Org) Commit(ctx context.Context, id string) (Commit, error) {
	return first(list(o.read(ctx), o.scanCommit, selectCommits+`WHERE org = $1 AND id = $2`, o.ID, id))
}

// Head returns a living branch's, which only damage can take away.
func (o *Org) Head(ctx context.Context, b Branch) (Commit, error) {
	c, err := o.Commit(ctx, b.Head)
	if errors.Is(err, ErrNotFound) {
		if now, _ := o.Branch(ctx, b.ID); now.Head == b.Head && now.State != api.StateReleased && b.Head != "" {
			err = fmt.Errorf("%w: branch %s names the commit %q, which is missing", seal.ErrDamaged, b.ID, b.Head)
		}
	}
	return c, err
}

// CommitsByPrefix returns a few of the commits whose ids start with prefix.
func (o *Org) CommitsByPrefix(ctx context.Context, prefix string) ([]Commit, error) {
	low, high := CommitID.bounds(prefix)
	return list(o.read(ctx), o.scanCommit, selectCommits+`WHERE org = $1 AND id BETWEEN $2 AND $3 ORDER BY id`+fewMatches, o.ID, low, high)
}

// Ancestor returns the commit at depth in the history of id.
func (o *Org) Ancestor(ctx context.Context, id string, depth int64) (Commit, error) {
	return first(list(o.read(ctx), o.scanCommit, ancestry+selectCommits+`JOIN line ON id = commit_id WHERE depth = $3`, o.ID, id, depth))
}

// History returns the commits from the root to id.
func (o *Org) History(ctx context.Context, id string) ([]Commit, error) {
	return o.HistoryFrom(ctx, id, 0)
}

// HistoryFrom returns the history of id from a depth on, oldest first. It reads no older commit.
func (o *Org) HistoryFrom(ctx context.Context, id string, depth int64) ([]Commit, error) {
	return list(o.read(ctx), o.scanCommit, ancestry+selectCommits+`JOIN line ON id = commit_id ORDER BY depth`, o.ID, id, depth)
}

// Family returns the commits that share a root with id, parents first, and the
// living branches that end in them. It leaves out the commits from before since.
func (o *Org) Family(ctx context.Context, id string, since time.Time) ([]Commit, []Branch, error) {
	// In this order, every head is among the commits.
	branches, err := list(o.read(ctx), o.scanBranch,
		family+selectBranches+`AND state <> 'released' AND head IN (SELECT member FROM tree) ORDER BY created_at, id`, o.ID, id, 0)
	if err != nil {
		return nil, nil, err
	}
	from := int64(math.MinInt64)
	if epoch := time.Unix(0, 0); since.After(epoch) {
		from = int64(since.Sub(epoch)) // which saturates, as UnixNano does not
	}
	commits, err := list(o.read(ctx), o.scanCommit, family+selectCommits+`JOIN tree ON id = member WHERE created_at >= $4 ORDER BY depth, created_at`, o.ID, id, 0, from)
	return commits, branches, err
}

func (o *Org) checkCommit(t tx, id string) error {
	c, err := first(list(t, o.scanCommit, selectCommits+`WHERE org = $1 AND id = $2`, o.ID, id))
	if c.Expired {
		return ErrExpired
	}
	return err
}

func (o *Org) addCommit(t tx, c Commit) error {
	err := t.execOne(`INSERT INTO commits (org, id, parent, branch, kind, depth, output_seq, created_at, detail, only_on)
		VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)`,
		o.ID, c.ID, orNull(c.Parent), c.Branch, c.Kind, c.Depth, int64(c.OutputSeq), c.CreatedAt.UnixNano(), o.boxCommit(c), orNull(c.OnlyOn))
	if err != nil {
		return err
	}
	return o.indexMetadata(t, c)
}
