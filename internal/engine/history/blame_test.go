package history

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// node is a file or a folder of a model file system, which sets ctimes as Linux does.
type node struct {
	stamp   ext4.Stamp
	content string
	// children is nil for a file.
	children map[string]*node
}

// model has a file system, and an observation of /a/b/f for each commit that was made of it.
type model struct {
	root         *node
	now          int64
	commits      []api.Commit
	observations []observation
	mounts       int
}

func newModel() *model {
	m := &model{}
	m.root = m.newNode(true)
	m.link(m.root, "a", m.newNode(true))
	m.link(m.at("a"), "b", m.newNode(true))
	return m
}

func (m *model) touch(n *node) {
	m.now++
	n.stamp.Changed = m.now
}

func (m *model) newNode(folder bool) *node {
	n := &node{}
	m.touch(n)
	n.stamp.Number = uint32(m.now)
	if folder {
		n.children = map[string]*node{}
	}
	return n
}

func (m *model) at(names ...string) *node {
	n := m.root
	for _, name := range names {
		if n != nil {
			n = n.children[name]
		}
	}
	return n
}

// link gives a node a name in a folder, or with nil removes the name.
func (m *model) link(folder *node, name string, n *node) {
	folder.children[name] = n
	m.touch(folder)
	if n != nil {
		m.touch(n)
	}
}

// swap exchanges what two names in a folder stand for.
func (m *model) swap(folder *node, name string) {
	first, second := folder.children[name], folder.children[name+".aside"]
	m.link(folder, name, second)
	m.link(folder, name+".aside", first)
}

func (m *model) commit() {
	s := observation{mounts: fmt.Sprint(m.mounts), close: func() {}}
	for depth := range 4 {
		names := []string{"a", "b", "f"}[:depth]
		var f *file
		if n := m.at(names...); n != nil {
			f = tmpfsFile("/"+strings.Join(names, "/"), n.content)
			f.stamp = n.stamp
			if n.children != nil {
				f.Mode = syscall.S_IFDIR
			}
		}
		s.chain = append(s.chain, f)
	}
	m.observations = append(m.observations, s)
	m.commits = append(m.commits, api.Commit{Depth: int64(len(m.commits)), CreatedAt: time.Unix(0, m.now)})
}

// blame returns the depths of the commits that a blame lists, and how many commits it looked at.
func (m *model) blame(t *testing.T) (depths []int64, looks int) {
	seen := map[int]bool{}
	b := &blamer{commits: m.commits, observe: func(index int) (observation, error) {
		seen[index] = true
		return m.observations[index], nil
	}}
	if err := b.run(); err != nil && api.CodeOf(err) != api.CodeNotFound {
		t.Fatal(err)
	}
	for _, item := range b.result.Items {
		depths = append(depths, item.Commit.Depth)
	}
	return depths, len(seen)
}

func (m *model) changeAtRandom(random *rand.Rand) {
	names := []string{"a", "b", "f"}
	depth := random.IntN(3)
	folder, name := m.at(names[:depth]...), names[depth]
	if folder == nil {
		return
	}
	n := folder.children[name]
	switch random.IntN(12) {
	case 0, 1:
		m.swap(folder, name)
	case 2:
		m.link(folder, "other", m.newNode(false))
	case 3, 4, 5:
		if n == nil {
			m.link(folder, name, m.newNode(name != "f"))
		} else if name == "f" {
			m.link(folder, name, nil)
		}
	case 6, 7:
		if n != nil && name == "f" {
			n.content = fmt.Sprint(random.IntN(2))
			m.touch(n)
		}
	}
}

func TestBlameListsEveryChange(t *testing.T) {
	for seed := range uint64(3000) {
		m := newModel()
		random := rand.New(rand.NewPCG(seed, 0))
		var want []int64
		var before *file
		for depth := range random.Int64N(60) + 1 {
			m.changeAtRandom(random)
			m.commit()
			after := m.observations[depth].file()
			if same, _ := equal(before, after); !same {
				want = append(want, depth)
			}
			before = after
		}
		if got, _ := m.blame(t); !slices.Equal(got, want) {
			t.Fatalf("seed %d: got %v, want %v", seed, got, want)
		}
	}
}

func TestBlameSkipsTheCommitsThatLeftThePathAlone(t *testing.T) {
	m := newModel()
	for depth := range 1000 {
		switch depth {
		case 300:
			m.link(m.at("a", "b"), "f", m.newNode(false))
		case 700:
			m.link(m.at("a", "b"), "f", nil)
		default:
			m.link(m.root, "other", m.newNode(false))
		}
		m.commit()
	}
	if got, looks := m.blame(t); !slices.Equal(got, []int64{300, 700}) || looks > 6 {
		t.Errorf("got %v after looking at %d commits", got, looks)
	}
}

func TestBlameNamesTheCommandThatRanDuringACheckpoint(t *testing.T) {
	// In a script, [ starts a command and ] ends it, s is a whole short command, and c is a
	// checkpoint. w writes the file, and r removes it.
	for script, want := range map[string][]int64{
		"s[wcwcw]":  {3},
		"s[wc]":     {2},
		"s[wcs]":    {3},
		"s[wcr]":    {2, 2},
		"swc[w]":    {1, 2},
		"s[w][wc":   {1, 2},
		"s[w][wcw]": {1, 3},
	} {
		m := newModel()
		var started time.Time
		commit := func(kind api.Kind, started time.Time) {
			m.commit()
			last := &m.commits[len(m.commits)-1]
			last.Kind = kind
			last.StartedAt = started
		}
		for _, event := range script {
			m.now++
			switch event {
			case '[':
				started = time.Unix(0, m.now)
			case ']':
				commit(api.KindExec, started)
			case 's':
				commit(api.KindExec, time.Unix(0, m.now))
			case 'c':
				commit(api.KindCheckpoint, time.Time{})
			case 'w':
				m.link(m.at("a", "b"), "f", m.newNode(false))
				m.at("a", "b", "f").content = fmt.Sprint(m.now)
			case 'r':
				m.link(m.at("a", "b"), "f", nil)
			}
		}
		if got, _ := m.blame(t); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", script, got, want)
		}
	}
}

func TestBlameFindsAFileOnAMountThatCameAndWent(t *testing.T) {
	m := newModel()
	for depth := range 9 {
		if depth == 3 {
			m.mounts++
		}
		m.commit()
	}
	m.observations[3].chain[3] = tmpfsFile("/a/b/f", "")
	if got, _ := m.blame(t); !slices.Equal(got, []int64{3, 4}) {
		t.Errorf("got %v", got)
	}
}

// tmpfsView returns a view whose root is a tmpfs. Its survey has none of the files, for want of room.
func tmpfsView(files ...*file) *view {
	v := &view{report: parseReport(nil), surveyed: map[string]error{}}
	v.mounts["/"] = guestproto.Mount{Path: "/", InMemory: true}
	v.surveyWithin = func(name string) (report, error) {
		narrow := report{tmpfs: map[string]*file{}}
		for _, f := range files {
			if ext4.Under(f.Path, name) || ext4.Under(name, f.Path) {
				narrow.tmpfs[f.Path] = f
			}
		}
		return narrow, nil
	}
	return v
}

func TestAPathOnTmpfsIsSurveyedByItselfWhenOthersFillTheSurvey(t *testing.T) {
	link := &file{Entry: guestproto.Entry{Path: "/link", Mode: syscall.S_IFLNK, Target: "real"}}
	older := tmpfsView(link, tmpfsFile("/real/f", "old\n"))
	newer := tmpfsView(link, tmpfsFile("/real/f", "new\n"))
	within, err := newer.locate("/link/f", keepLastSymlink)
	if err == nil {
		err = older.completeWithin(within)
	}
	if err != nil {
		t.Fatal(err)
	}
	var patches string
	err = compareTmpfs(older, newer, within, func(before, after *file) error {
		change, err := new(patcher).describe(before, after)
		patches += change.Patch
		return err
	})
	if want := "--- a/real/f\n+++ b/real/f\n@@ -1,1 +1,1 @@\n-old\n+new\n"; err != nil || patches != want {
		t.Errorf("got %q, %v", patches, err)
	}
	if narrow, whole := newer.warningsWithin(within), newer.warningsWithin("/"); len(narrow) != 0 || len(whole) != 1 {
		t.Errorf("the warnings are %q for the path, and %q for all", narrow, whole)
	}
}

func TestAPathOnAnotherMountIsRefused(t *testing.T) {
	v := &view{report: report{mounts: map[string]guestproto.Mount{"/dev": {Path: "/dev"}, "/dev/shm": {Path: "/dev/shm", InMemory: true}}}}
	for name, refused := range map[string]bool{"/": false, "/device": false, "/dev": true, "/dev/f": true, "/dev/shm/f": false} {
		if err := v.checkReadable(name); (err != nil) != refused {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestBlameWarnsOfACommandThatRanBesideTheOneItNames(t *testing.T) {
	at := func(second int64) time.Time { return time.Unix(second, 0) }
	commits := []api.Commit{
		{ID: "alone", Kind: api.KindExec, StartedAt: at(1), CreatedAt: at(2)},
		{ID: "short", Kind: api.KindExec, StartedAt: at(4), CreatedAt: at(5)},
		{ID: "long", Kind: api.KindExec, StartedAt: at(3), CreatedAt: at(6)},
	}
	warnings := overlapWarnings([]api.BlameEntry{{Commit: commits[0]}, {Commit: commits[1]}, {Commit: commits[2]}}, commits)
	if len(warnings) != 1 || !strings.Contains(warnings[0], "short") || !strings.Contains(warnings[0], "long") {
		t.Errorf("got %q, want one warning that names short and long", warnings)
	}
}
