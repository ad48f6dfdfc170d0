package catalog

import (
	"errors"
	"math"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// want is what the branches and tags at or after a commit ask of it.
type want struct {
	reached, tagged bool
	last            int64         // how many commits to keep from this one back
	within          time.Duration // or those that are younger
}

func (w want) and(v want) want {
	return want{w.reached || v.reached, w.tagged || v.tagged, max(w.last, v.last), max(w.within, v.within)}
}

func (b Branch) keepsAll() bool { return b.KeepLast == 0 && b.KeepFor == 0 }

// verdict is what a collection does.
type verdict struct {
	remove, expire []*Node // children before parents
	branches       []string
}

// judge treats a branch as living until grace after its release. Damage to what
// is kept may hide more that should be, so it then lets nothing go.
func (out Outline) judge(now time.Time, grace time.Duration) (v verdict, err error) {
	wants, limited := map[string]want{}, map[string]bool{}
	steps := stepKeeper{byID: out.byID, wants: wants, walked: map[*Node]int64{}}
	started := map[string][]time.Time{} // of the running commands, by branch
	for _, e := range out.running {
		steps.keep(e.UndoTo)
		started[e.Branch] = append(started[e.Branch], e.StartedAt)
	}
	for _, b := range out.Branches {
		limited[b.ID] = !b.keepsAll()
		w := want{reached: true, last: 1, within: b.KeepFor}
		if b.keepsAll() {
			w.last = math.MaxInt64
		}
		if b.State == api.StateReleased && (grace == 0 || now.Sub(b.ReleasedAt) >= grace) {
			v.branches = append(v.branches, b.ID)
		} else {
			wants[b.Head] = wants[b.Head].and(w)
			steps.keepBranch(b, started[b.ID])
		}
	}
	for _, tag := range out.Tags {
		wants[tag.Commit] = wants[tag.Commit].and(want{reached: true, tagged: true, last: 1})
	}
	kept := out.spread(wants, limited, now)
	own := map[string]int64{} // commits, by branch
	for _, n := range out.Commits {
		own[n.Branch]++
	}
	for _, b := range out.Branches {
		if b.TrialOf != "" && kept[b.Base] && own[b.ID] > 0 {
			wants[b.Head] = wants[b.Head].and(want{reached: true, last: own[b.ID]})
		}
	}
	kept = out.spread(wants, limited, now)
	damage := out.Dangling()
	for _, n := range out.Commits {
		switch {
		case !wants[n.ID].reached:
			v.remove = append(v.remove, n)
		case kept[n.ID]:
			damage = append(damage, n.Err)
		case !n.expired:
			v.expire = append(v.expire, n)
		}
	}
	return v, errors.Join(damage...)
}

// stepKeeper adds to wants what Branch.KeepLast asks for. It counts steps as REF~N does, so sleeps
// and checkpoints use up none, and are kept only where such a ref leads to them.
type stepKeeper struct {
	byID   map[string]*Node
	wants  map[string]want
	walked map[*Node]int64 // how many steps back from a commit are kept already
}

func (k stepKeeper) keep(id string) { k.wants[id] = k.wants[id].and(want{last: 1}) }

// keepBranch also keeps the commit that BRANCH~1 will name when each running command has ended.
// started has the times at which those commands started.
func (k stepKeeper) keepBranch(b Branch, started []time.Time) {
	head := k.byID[b.Head]
	k.keepSteps(head, b.KeepLast)
	if b.KeepLast < 2 {
		return
	}
	for _, t := range started {
		if before := k.beforeCommand(head, t); before != nil {
			k.keep(before.ID)
		}
	}
}

// keepSteps keeps the last count steps up to n, and n~K for each K below count.
func (k stepKeeper) keepSteps(n *Node, count int64) {
	for ; n != nil && count > k.walked[n]; count-- {
		k.walked[n] = count
		k.keep(n.ID)
		for n != nil && !n.kind.IsStep() {
			n = k.byID[n.Parent]
		}
		if n == nil {
			return
		}
		step := n
		k.keep(step.ID)
		n = k.byID[step.Parent]
		// A rollback and the commits that it undid are one step.
		for undone := step.undoes; undone > 0 && n != nil; undone-- {
			if n.kind.IsStep() && count > 1 {
				k.keep(n.ID)
			}
			n = k.byID[n.Parent]
		}
		n = k.beforeCommand(n, step.startedAt)
	}
}

// beforeCommand goes back from n, which may be nil, over the sleeps and checkpoints that came
// after a command started.
func (k stepKeeper) beforeCommand(n *Node, started time.Time) *Node {
	for n != nil && MidCommand(n.kind, n.createdAt, started) {
		n = k.byID[n.Parent]
	}
	return n
}

// spread passes wants on to ancestors, and returns the commits whose machines are kept.
// limited has the branches with a retention policy.
func (out Outline) spread(wants map[string]want, limited map[string]bool, now time.Time) map[string]bool {
	kept := map[string]bool{}
	for _, n := range out.Commits {
		w := wants[n.ID]
		kept[n.ID] = w.reached && (w.last > 0 || w.within > 0 && now.Sub(n.createdAt) < w.within || w.tagged && !limited[n.Branch])
		w.last = max(w.last-1, 0)
		wants[n.Parent] = wants[n.Parent].and(w)
	}
	return kept
}
