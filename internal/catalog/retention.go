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
	for _, b := range out.Branches {
		limited[b.ID] = !b.keepsAll()
		w := want{reached: true, last: max(b.KeepLast, 1), within: b.KeepFor}
		if b.keepsAll() {
			w.last = math.MaxInt64
		}
		if b.State == api.StateReleased && (grace == 0 || now.Sub(b.ReleasedAt) >= grace) {
			v.branches = append(v.branches, b.ID)
		} else {
			wants[b.Head] = wants[b.Head].and(w)
		}
	}
	for _, tag := range out.Tags {
		wants[tag.Commit] = wants[tag.Commit].and(want{reached: true, tagged: true, last: 1})
	}
	for _, id := range out.undoTo {
		wants[id] = wants[id].and(want{last: 1})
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
