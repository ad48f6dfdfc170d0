package catalog

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/storage/vfs/vfstest"
)

const secret = "hunter2"

// sample is a branch with two commits, an exec, a tag and a template. The first release
// wrote the same rows to testdata/migration-5, so they must not change.
type sample struct {
	branch       Branch
	root, commit Commit
	exec         Exec
	tag          api.Tag
	template     Template
}

func newSample() sample {
	const branch, root, head, exec = "br-0123456789abcdef", "00000000000000000000000000000001", "00000000000000000000000000000002", "ex-0123456789abcdef"
	at := time.Date(2026, 1, 2, 3, 4, 5, 6, time.UTC)
	shape := api.Shape{VCPU: 1, MemoryBytes: 2 << 30, DiskBytes: 20 << 30, MaxVCPU: 4, MaxMemoryBytes: 8 << 30}
	invocation := api.Invocation{Command: "echo " + secret, Argv: []string{"echo", secret}, Cwd: "/srv", User: "web"}
	outcome := api.Outcome{ExitCode: new(124), Signal: "SIGKILL", TimedOut: true, OutOfMemory: true, DurationMS: 1.5}
	return sample{
		branch: Branch{
			ID: branch, Sandbox: "sb-0123456789abcdef", Name: "web", State: api.StateHibernated, Base: root, Head: head,
			Labels: map[string]string{"team": "é"}, Active: time.Hour, CreatedAt: at,
			BranchDetail: BranchDetail{
				Image: Image{Name: "default", Env: []string{"PATH=/bin"}, WorkDir: "/root", User: "root"},
				Shape: shape, Env: map[string]string{"TOKEN": secret}, Reason: "it died", BaseBranch: "br-fedcba9876543210", BaseSeq: 3,
			},
		},
		root: Commit{ID: root, Branch: branch, Kind: api.KindSpawn, CreatedAt: at},
		commit: Commit{ID: head, Branch: branch, Parent: root, Kind: api.KindExec, Depth: 1, OutputSeq: 1 << 40, CreatedAt: at, CommitDetail: CommitDetail{
			Machine: Machine{
				Memory: store.Volume{Root: 1<<63 + 1, Size: 2 << 30}, Disk: store.Volume{Root: 2, Size: 20 << 30},
				Devices: store.Volume{Root: 3, Size: 30}, Link: store.Volume{Root: 4, Size: 40}, Shape: shape,
				Fingerprint: api.Fingerprint{
					VMM: "qemu", Version: "7.2.0", Accelerator: "tcg", Machine: "pc-q35-7.2", Layout: 1, CPU: "x86-64-v3", HostKernel: "6.12", Protocol: 1,
				},
			},
			Message: secret, StoredBytes: 5, Pause: time.Millisecond, AfterSeq: 6, ExecID: exec, Invocation: invocation, Outcome: outcome,
		}},
		exec: Exec{Branch: branch, ID: exec, Key: "once", State: api.ExecDone, StartedAt: at, ExecDetail: ExecDetail{
			Invocation: invocation, Stdin: true, Terminal: true, Digest: []byte{0, 0xff}, Outcome: outcome, CommitID: head,
			Error: &api.Error{Code: api.CodeDiskFull, Message: "cause", Hint: "next step"}, AfterSeq: 6, LastSeq: 7,
		}},
		tag: api.Tag{Name: "v1", Commit: head, CreatedAt: at},
		template: Template{ID: "disk-1", TemplateDetail: TemplateDetail{
			Machine: Machine{Disk: store.Volume{Root: 5, Size: 1 << 30}}, Build: "build", Agent: "agent",
		}},
	}
}

// write adds the rows as a spawn and an exec do, in several steps.
func (s sample) write(w testOrg) {
	w.t.Helper()
	b, e := s.branch, s.exec
	spawning := Branch{ID: b.ID, Sandbox: b.Sandbox, Name: b.Name, State: api.StateCreating, Labels: b.Labels, CreatedAt: b.CreatedAt}
	e.State, e.ExecDetail = api.ExecRunning, ExecDetail{}
	must(w.t, w.AddBranches(w.ctx, nil, spawning))
	must(w.t, w.AddTemplate(w.ctx, s.template))
	must(w.t, w.Apply(w.ctx, Update{Branch: spawning, Commit: &s.root, Execs: []Exec{e}}))
	must(w.t, w.Apply(w.ctx, Update{Branch: b, Commit: &s.commit, Execs: []Exec{s.exec}}))
	must(w.t, w.PutTag(w.ctx, s.tag, false))
}

func (s sample) verify(w testOrg) {
	w.t.Helper()
	w.got(w.Branch(w.ctx, s.branch.ID)).is(s.branch)
	w.got(w.History(w.ctx, s.commit.ID)).is([]Commit{s.root, s.commit})
	w.got(w.ExecByKey(w.ctx, s.branch.ID, s.exec.Key)).is(s.exec)
	w.got(w.Tag(w.ctx, s.tag.Name)).is(s.tag)
	w.got(w.Template(w.ctx, s.template.ID)).is(s.template)
}

func rowsComeBackWhole(w testOrg) {
	newSample().write(w)
	newSample().verify(openTestOrg(w.t, w.open, w.ID))
}

// sqliteWith returns a new file that holds data, and its opener.
func sqliteWith(t *testing.T, data []byte) (string, opener) {
	path := filepath.Join(t.TempDir(), "catalog.db")
	must(t, os.WriteFile(path, data, 0o600))
	return path, func(master seal.Key) (*Catalog, error) { return OpenSQLite(t.Context(), path, master) }
}

// sampleFile returns a catalog that this release wrote, in which edit ran last.
func sampleFile(t *testing.T, edit string) []byte {
	path, open := sqliteWith(t, nil)
	w := openTestOrg(t, open, "one")
	newSample().write(w)
	_, err := w.db.ExecContext(w.ctx, edit)
	must(t, err)
	must(t, w.Close())
	data, err := os.ReadFile(path)
	must(t, err)
	return data
}

func TestTheFirstReleasesCatalogStillOpens(t *testing.T) {
	fsys := vfstest.Fixture(t, "testdata/migration-5", func(fsys *vfstest.FS) { fsys.Put("/catalog.db", sampleFile(t, "VACUUM")) })
	_, open := sqliteWith(t, fsys.Files()["/catalog.db"])
	w, s := openTestOrg(t, open, "one"), newSample()
	s.verify(w)
	w.commit(s.branch.ID, "next")
	w.collect(0, 0)
	w.got(w.History(w.ctx, "next")).hasIDs(s.root.ID + " " + s.commit.ID + " next")
}

func TestACommitWithoutAChecksumIsRefused(t *testing.T) {
	w, s := openTestOrg(t, newSQLite(t), "one"), newSample()
	s.write(w)
	withoutSum := w.sealDetail("commits/"+s.commit.ID, s.commit.CommitDetail)
	_, err := w.db.ExecContext(w.ctx, `UPDATE commits SET detail = $1 WHERE id = $2`, withoutSum, s.commit.ID)
	must(t, err)

	_, err = w.Commit(w.ctx, s.commit.ID)
	w.wantError(seal.ErrDamaged, err)
	if err == nil || !strings.Contains(err.Error(), "no checksum") {
		t.Errorf("got %v, want an error that names the cause", err)
	}
	// Such a commit must stop a collection, which would otherwise free its pages.
	_, err = w.Collect(w.ctx, 0)
	w.wantError(seal.ErrDamaged, err)
	_, err = w.Volumes(w.ctx)
	w.wantError(seal.ErrDamaged, err)
}

func TestDetailsAreNotInTheClear(t *testing.T) {
	data := sampleFile(t, "SELECT 1")
	if !bytes.Contains(data, []byte(newSample().branch.Sandbox)) || bytes.Contains(data, []byte(secret)) {
		t.Error("the file should show ids, and no command or variable")
	}
}

func TestARefusedFileIsUntouched(t *testing.T) {
	for _, c := range []struct {
		data []byte
		key  seal.Key
		want error
	}{
		{sampleFile(t, "UPDATE goose_db_version SET version_id = 9999 WHERE version_id = 1"), testKey, seal.ErrNewer},
		{sampleFile(t, "SELECT 1"), seal.Key{9}, ErrWrongKey},
		{bytes.Repeat([]byte("not a database. "), 512), testKey, seal.ErrDamaged},
	} {
		path, open := sqliteWith(t, c.data)
		_, err := open(c.key)
		testOrg{t: t}.wantError(c.want, err)
		if after, err := os.ReadFile(path); err != nil || !bytes.Equal(after, c.data) {
			t.Errorf("%v, but the file changed (%v)", c.want, err)
		}
	}
}

func TestShrinkGivesSpaceBack(t *testing.T) {
	path, open := sqliteWith(t, sampleFile(t, "SELECT 1")) // made by an earlier run
	w := openTestOrg(t, open, "one")
	size := func() int64 {
		must(t, w.Shrink(w.ctx))
		info, err := os.Stat(path)
		must(t, err)
		return info.Size()
	}
	const bulk = 1 << 20
	must(t, w.AddBranches(w.ctx, nil, Branch{ID: "big", State: api.StateReleased, Labels: map[string]string{"a": strings.Repeat("x", bulk)}}))
	before := size()
	w.collect(0, 1)
	if after := size(); after > before-bulk/2 {
		t.Errorf("the file went from %d bytes to %d", before, after)
	}
}
