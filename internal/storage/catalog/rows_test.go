package catalog

import (
	"strings"
	"sync/atomic"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

var ticks atomic.Int64

// nextTime returns a time after every one that it returned before.
func nextTime() time.Time { return time.Unix(0, ticks.Add(1)).UTC() }

// branch adds a branch that starts from base, which may be empty.
func (w testOrg) branch(id, base string) {
	w.t.Helper()
	must(w.t, w.AddBranches(w.ctx, nil, Branch{ID: id, State: api.StateHibernated, Base: base, Head: base, CreatedAt: nextTime()}))
}

// change applies an update that edit makes of a branch's row.
func (w testOrg) change(branch string, edit func(*Update)) error {
	w.t.Helper()
	row, err := w.Branch(w.ctx, branch)
	must(w.t, err)
	u := Update{Branch: row}
	edit(&u)
	return w.Apply(w.ctx, u)
}

// commit adds commits to a branch. Each has one more frame than its parent.
func (w testOrg) commit(branch string, ids ...string) {
	w.t.Helper()
	for _, id := range ids {
		must(w.t, w.change(branch, func(u *Update) {
			u.Commit = &Commit{ID: id, Branch: branch, Parent: u.Branch.Head, CreatedAt: nextTime()}
			if parent, err := w.Commit(w.ctx, u.Branch.Head); err == nil {
				u.Commit.Depth, u.Commit.OutputSeq = parent.Depth+1, parent.OutputSeq+1
			}
			u.Branch.Head = id
		}))
	}
}

func (w testOrg) release(branches ...string) {
	w.t.Helper()
	for _, id := range branches {
		must(w.t, w.change(id, func(u *Update) { u.Branch.State = api.StateReleased }))
	}
}

func (w testOrg) exec(branch, id, key string, state api.ExecState) error {
	w.t.Helper()
	return w.change(branch, func(u *Update) {
		u.Execs = []Exec{{Branch: branch, ID: id, Key: key, State: state, StartedAt: nextTime()}}
	})
}

func (w testOrg) tag(name, commit string, force bool) error {
	return w.PutTag(w.ctx, api.Tag{Name: name, Commit: commit, CreatedAt: nextTime()}, force)
}

func (w testOrg) collect(wantCommits, wantBranches int) {
	w.t.Helper()
	w.got(w.Collect(w.ctx, 0)).is(api.Collected{Commits: wantCommits, Branches: wantBranches})
	must(w.t, w.Shrink(w.ctx))
}

func (w testOrg) wantFamily(id, wantCommits, wantBranches string) {
	w.t.Helper()
	commits, branches, err := w.Family(w.ctx, id, time.Time{})
	w.got(commits, err).hasIDs(wantCommits)
	w.got(branches, err).hasIDs(wantBranches)
}

func prefixes(w testOrg) {
	w.branch("main", "")
	for _, kind := range []struct {
		IDKind
		add  func(id string)
		find func(prefix string) result
	}{
		{BranchID, func(id string) { w.branch(id, "") }, func(s string) result { return w.got(w.BranchesByPrefix(w.ctx, s)) }},
		{CommitID, func(id string) { w.commit("main", id) }, func(s string) result { return w.got(w.CommitsByPrefix(w.ctx, s)) }},
		{
			ExecID, func(id string) { must(w.t, w.exec("main", id, "", api.ExecDone)) },
			func(s string) result { return w.got(w.ExecsByPrefix(w.ctx, "main", s)) },
		},
	} {
		w.got(kind.Digits(kind.New()), nil).is(kind.digits)
		var ids []string
		for _, start := range []string{"9f", "a0", "a1", "a9", "aa", "af", "b0"} {
			ids = append(ids, kind.prefix+start+strings.Repeat(start[1:], kind.digits-len(start)))
			kind.add(ids[len(ids)-1])
		}
		kind.find(kind.prefix + "a").hasIDs(strings.Join(ids[1:1+4], " "))
		kind.find(kind.prefix + "a0").hasIDs(ids[1])
		kind.find(kind.prefix + "af").hasIDs(ids[5])
		kind.find(ids[6]).hasIDs(ids[6])
		for _, none := range []string{"", "c", "A", "a%", "a_", "a\x00", "\xff", strings.Repeat("0", kind.digits+1)} {
			kind.find(kind.prefix + none).hasIDs("")
		}
	}
}

func branchNames(w testOrg) {
	add := func(id string) error {
		return w.AddBranches(w.ctx, nil, Branch{ID: id, Name: "web", State: api.StateRunning, CreatedAt: nextTime()})
	}
	named := func(want string) {
		w.t.Helper()
		b, err := w.BranchByName(w.ctx, "web")
		w.got(b.ID, err).is(want)
	}
	w.branch("nameless", "")
	w.got(w.BranchByName(w.ctx, "")).isMissing()
	must(w.t, add("first"))
	w.wantError(ErrNameTaken, add("second"))

	// A release frees the name, which means the released branch until it is taken.
	w.release("first")
	named("first")
	must(w.t, add("second"))
	named("second")
	w.release("second")
	named("second")
	w.got(w.Branches(w.ctx, true)).hasIDs("first second")
	w.got(w.Branches(w.ctx, false)).hasIDs("nameless")
}

func tags(w testOrg) {
	must(w.t, w.AddBranches(w.ctx, nil, Branch{ID: "main", Name: "web"}))
	w.commit("main", "a", "b")
	for _, name := range []string{"v1", "é", "V2", "a"} {
		must(w.t, w.tag(name, "a", false))
	}
	w.got(w.Tags(w.ctx)).hasIDs("V2 a v1 é")

	w.wantError(ErrNameTaken, w.tag("v1", "b", false))
	must(w.t, w.tag("v1", "b", true))
	moved, err := w.Tag(w.ctx, "v1")
	w.got(moved.Commit, err).is("b")
	w.wantError(ErrNotFound, w.tag("v3", "collected", false))

	// Tags and living branches share their names.
	w.wantError(ErrNameTaken, w.tag("web", "a", true))
	w.wantError(ErrNameTaken, w.AddBranches(w.ctx, nil, Branch{ID: "new", Name: "v1"}))
	must(w.t, w.DeleteTag(w.ctx, "v1"))
	w.wantError(ErrNotFound, w.DeleteTag(w.ctx, "v1"))
	must(w.t, w.AddBranches(w.ctx, nil, Branch{ID: "new", Name: "v1"}))
}

func execs(w testOrg) {
	w.branch("main", "")
	w.branch("fork", "")
	must(w.t, w.exec("main", "z", "key", api.ExecRunning))
	must(w.t, w.exec("main", "y", "", api.ExecRunning))
	must(w.t, w.exec("main", "x", "", api.ExecRunning))
	must(w.t, w.exec("fork", "z", "key", api.ExecRunning))
	if w.exec("main", "again", "key", api.ExecRunning) == nil {
		w.t.Error("two execs of a branch have one key")
	}

	// An exec keeps its key and its place when it ends.
	must(w.t, w.exec("main", "z", "", api.ExecDone))
	keyed, err := w.ExecByKey(w.ctx, "main", "key")
	w.got(keyed.State, err).is(api.ExecDone)
	w.got(w.ExecByKey(w.ctx, "main", "")).isMissing()
	w.got(w.Execs(w.ctx, "main", false)).hasIDs("z y x")
	w.got(w.Execs(w.ctx, "main", true)).hasIDs("y x")

	must(w.t, w.DeleteExec(w.ctx, "main", "z"))
	must(w.t, w.exec("main", "again", "key", api.ExecRunning))
	w.got(w.Execs(w.ctx, "fork", true)).hasIDs("z")
}

// addSampleTree makes this, and an unrelated branch other with the commit x:
//
//	main  a - b - c
//	fork       \- d - e
//	twig           \- f
func (w testOrg) addSampleTree() {
	w.branch("main", "")
	w.commit("main", "a", "b", "c")
	w.branch("fork", "b")
	w.commit("fork", "d", "e")
	w.branch("twig", "d")
	w.commit("twig", "f")
	w.branch("other", "")
	w.commit("other", "x")
}

func history(w testOrg) {
	w.addSampleTree()
	w.got(w.History(w.ctx, "f")).hasIDs("a b d f")
	w.got(w.History(w.ctx, "a")).hasIDs("a")
	for depth, want := range []string{"a", "b", "d", "f"} {
		c, err := w.Ancestor(w.ctx, "f", int64(depth))
		w.got(c.ID, err).is(want)
	}
	w.got(w.Ancestor(w.ctx, "d", 3)).isMissing()
	w.release("fork")
	w.wantFamily("c", "a b c d e f", "main twig")
	w.wantFamily("x", "x", "other")
}

func collectKeepsWhatIsNamed(w testOrg) {
	w.addSampleTree()
	w.branch("spawning", "")
	must(w.t, w.exec("main", "gone", "", api.ExecDone))
	must(w.t, w.exec("twig", "kept", "", api.ExecDone))
	w.collect(0, 0)

	// A living branch keeps its ancestors, and the released branches that made them.
	w.release("main", "fork")
	w.collect(2, 0)
	w.wantFamily("a", "a b d f", "twig")
	w.got(w.LastCommittedSeq(w.ctx, "main")).is(uint64(1))
	w.got(w.Execs(w.ctx, "main", false)).hasIDs("")
	w.got(w.Execs(w.ctx, "twig", false)).hasIDs("kept")

	// So does a tag.
	must(w.t, w.tag("v1", "d", false))
	w.release("twig")
	w.collect(1, 1)
	w.wantFamily("a", "a b d", "")
	w.got(w.Branches(w.ctx, true)).hasIDs("main fork")

	must(w.t, w.DeleteTag(w.ctx, "v1"))
	w.collect(3, 2)
	w.got(w.Branches(w.ctx, false)).hasIDs("other spawning")
	w.got(w.History(w.ctx, "x")).hasIDs("x")
}

func discard(w testOrg) {
	w.addSampleTree()
	w.branch("failed", "c")
	w.commit("failed", "g", "h")
	must(w.t, w.exec("failed", "inherited", "", api.ExecRunning))
	must(w.t, w.Discard(w.ctx, "failed"))
	w.wantFamily("a", "a b c d e f g h", "main fork twig failed")

	w.release("failed", "fork", "twig", "other")
	must(w.t, w.Discard(w.ctx, "failed"))
	w.got(w.Branch(w.ctx, "failed")).isMissing()
	w.wantFamily("a", "a b c d e f", "main")

	// A commit stays while another branch's grows from it, or a tag names it.
	must(w.t, w.Discard(w.ctx, "fork"))
	w.wantFamily("a", "a b c d f", "main")
	must(w.t, w.tag("v1", "x", false))
	must(w.t, w.Discard(w.ctx, "other"))
	w.got(w.History(w.ctx, "x")).hasIDs("x")
}

func volumes(w testOrg) {
	s := newSample()
	s.write(w)
	held := []store.Volume{s.commit.Memory, s.commit.Disk, s.commit.Devices, s.commit.Link, {}, {}}
	root, template := make([]store.Volume, 6), []store.Volume{{}, s.template.Disk, {}, {}, {}}
	count := func(lists ...[]store.Volume) map[store.Volume]int {
		counts := map[store.Volume]int{}
		for _, list := range lists {
			for _, v := range list {
				counts[v]++
			}
		}
		return counts
	}
	all, err := w.Volumes(w.ctx)
	w.got(count(all), err).is(count(held, root, template))

	must(w.t, w.DeleteTemplate(w.ctx, s.template.ID))
	w.got(w.Template(w.ctx, s.template.ID)).isMissing()
	all, err = w.Volumes(w.ctx)
	w.got(count(all), err).is(count(held, root))
}
