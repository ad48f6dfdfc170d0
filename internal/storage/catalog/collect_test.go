package catalog

import (
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

func (w testOrg) runSQL(statement string) {
	w.t.Helper()
	_, err := w.db.ExecContext(w.ctx, statement)
	must(w.t, err)
}

func (w testOrg) setRetention(branch string, last int64, within time.Duration) {
	must(w.t, w.change(branch, func(u *Update) { u.Branch.KeepLast, u.Branch.KeepFor = last, within }))
}

// wantExpired collects, and then compares the ids of all the commits that have expired.
func (w testOrg) wantExpired(want string) {
	w.t.Helper()
	_, err := w.Collect(w.ctx, 0)
	must(w.t, err)
	outline, err := w.Outline(w.ctx)
	var ids []string
	for _, n := range outline.Commits {
		if n.expired {
			ids = append(ids, n.ID)
		}
	}
	w.got(strings.Join(slices.Sorted(slices.Values(ids)), " "), err).is(want)
}

func retention(w testOrg) {
	w.branch("main", "")
	w.commit("main", "a", "b", "c", "d", "e", "f")
	w.branch("fork", "b")
	w.commit("fork", "x", "y")
	must(w.t, w.tag("kept", "d", false))
	w.wantExpired("")
	w.setRetention("main", 1, 100*365*24*time.Hour) // its commits are from 1970
	w.wantExpired("")
	w.setRetention("main", 2, time.Hour)
	w.wantExpired("c") // the fork keeps all of its history
	w.wantError(ErrExpired, w.tag("late", "c", false))
	w.wantError(ErrExpired, w.AddBranches(w.ctx, nil, Branch{ID: "late", Base: "c"}))
	w.setRetention("fork", 3, 0)
	w.wantExpired("a c")
	w.release("fork")
	w.setRetention("main", 0, time.Hour)
	w.wantExpired("a b c e")
	w.got(w.History(w.ctx, "f")).hasIDs("a b c d e f")

	w.branch("plain", "")
	w.commit("plain", "p", "q", "r")
	must(w.t, w.tag("whole", "q", false))
	w.branch("thin", "r")
	w.commit("thin", "s")
	w.setRetention("thin", 1, 0)
	w.release("plain")
	w.wantExpired("a b c e r") // a tag keeps the ancestors that were made to be kept
}

func aReleaseHasAGrace(w testOrg) {
	for id, ago := range map[string]time.Duration{"lately": time.Minute, "before": 2 * time.Hour} {
		w.branch(id, "")
		w.commit(id, id+"-1", id+"-2")
		must(w.t, w.change(id, func(u *Update) { u.Branch.State, u.Branch.ReleasedAt = api.StateReleased, time.Now().Add(-ago) }))
	}
	w.got(w.Collect(w.ctx, time.Hour)).is(api.Collected{Commits: 2, Branches: 1})
	w.got(w.Branches(w.ctx, true)).hasIDs("lately")
	w.collect(2, 1)
}

func aLateForkKeepsItsCommit(w testOrg) {
	w.branch("main", "")
	w.commit("main", "a", "b", "c", "d")
	w.release("main")
	outline, err := w.Outline(w.ctx)
	must(w.t, err)
	w.branch("fork", "b")
	must(w.t, w.tag("tag", "c", false))
	w.got(inBatches(w.ctx, w.Org, outline.Commits, w.deleteCommit)).is(1)
	w.got(inBatches(w.ctx, w.Org, outline.Commits, w.expireCommit)).is(1)
	w.got(w.deleteBranch(w.reader(w.ctx), "main", nil)).is(0)
	w.got(w.History(w.ctx, "c")).hasIDs("a b c")
}

func damageStopsACollection(w testOrg) {
	w.branch("main", "")
	w.commit("main", "a", "b", "c")
	for _, undone := range [][3]string{
		{`UPDATE branches SET head = 'g'`, `UPDATE branches SET head = 'c'`, "g"},
		{`UPDATE commits SET parent = NULL WHERE id = 'b'`, `UPDATE commits SET parent = 'a' WHERE id = 'b'`, "b"},
	} {
		w.runSQL(undone[0])
		_, err := w.Collect(w.ctx, 0)
		w.wantError(seal.ErrDamaged, err)
		_, err = w.Head(w.ctx, Branch{ID: "main", Head: undone[2]})
		w.wantError(seal.ErrDamaged, err)
		w.runSQL(undone[1])
		w.got(w.History(w.ctx, "c")).hasIDs("a b c")
	}
	w.runSQL(`UPDATE commits SET detail = (SELECT detail FROM commits WHERE id = 'c') WHERE id = 'a'`)
	// Letting the damaged commit expire is one way to repair the history.
	w.setRetention("main", 2, 0)
	w.wantExpired("a")
	w.got(w.History(w.ctx, "c")).hasIDs("a b c")
}

func aDamagedBranchCanBeReleased(w testOrg) {
	w.branch("main", "")
	w.commit("main", "a")
	must(w.t, w.exec("main", "e", "", api.ExecDone))
	w.runSQL(`UPDATE branches SET detail = (SELECT detail FROM commits)`)
	w.runSQL(`UPDATE execs SET detail = (SELECT detail FROM commits)`)
	b, err := w.Branch(w.ctx, "main")
	w.got([]any{b.Damaged, b.Head, b.Network.Mode}, err).is([]any{true, "a", api.EgressNone})
	damage, err := w.InspectRows(w.ctx)
	w.got(len(damage) == 1 && strings.Contains(damage[0].Error(), "execs/main/e"), err).is(true)
	must(w.t, errors.Join(w.AddTemplate(w.ctx, Template{ID: "whole"}), w.AddTemplate(w.ctx, Template{ID: "damaged"})))
	w.runSQL(`UPDATE templates SET detail = (SELECT detail FROM commits) WHERE id = 'damaged'`)
	must(w.t, w.DropDamagedTemplates(w.ctx))
	w.got(w.Templates(w.ctx)).hasIDs("whole")
	w.release("main")
	w.collect(1, 1)
}

func rotation(w testOrg) {
	other, next := openTestOrg(w.t, w.open, "two"), seal.Key{9}
	must(w.t, w.Rotate(w.ctx, next))
	_, err := w.open(testKey)
	w.wantError(ErrWrongKey, err)
	c, err := w.open(next)
	must(w.t, err)
	defer c.Close()
	orgs, err := c.Orgs(w.ctx)
	w.got([]seal.Key{orgs[0].Key, orgs[1].Key}, err).is([]seal.Key{w.Key, other.Key})
}

func aHistoryIsAddedWhole(w testOrg) {
	w.branch("main", "")
	w.commit("main", "a")
	must(w.t, w.tag("taken", "a", false))
	add := func(id string) error {
		return w.AddHistory(w.ctx, nil, Branch{ID: "new", Base: "root", Head: id, State: api.StateHibernated},
			[]Commit{{ID: "root", Branch: "new"}, {ID: id, Parent: "root", Depth: 1, Branch: "new"}}, []api.Tag{{Name: "taken", Commit: id}, {Name: "free", Commit: id}})
	}
	w.wantError(ErrIDTaken, add("a"))
	w.got(w.Commit(w.ctx, "root")).isMissing()
	must(w.t, add("b"))
	tags, err := w.Tags(w.ctx)
	w.got(tags[0].Commit+tags[1].Commit, err).is("ba")
}
