package catalog

import (
	"errors"
	"math"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// This file decides what a collection does. It reads only an Outline, and no database.
//
// Each living branch places a demand on its head, and each tag places one on its commit. Demands
// pass from children to parents. A commit that no demand reaches is deleted. A commit that is
// reached, but whose machine no demand asks for, expires: its row stays and its volumes go.

// demand is what the branches and tags at or after a commit ask of it.
type demand struct {
	// reached says that a living branch or a tag descends from the commit, so its row stays.
	reached bool
	// tagged says that a tag descends from the commit.
	tagged bool
	// keepCount is how many machines to keep, from this commit back.
	keepCount int64
	// keepAge asks for the machines of all commits that are younger than it.
	keepAge time.Duration
}

// demands has the demand on each commit, by the commit's id.
type demands map[string]demand

// add raises the demand on a commit so that it covers more as well.
func (d demands) add(commit string, more demand) {
	old := d[commit]
	d[commit] = demand{
		reached:   old.reached || more.reached,
		tagged:    old.tagged || more.tagged,
		keepCount: max(old.keepCount, more.keepCount),
		keepAge:   max(old.keepAge, more.keepAge),
	}
}

// hasRetentionPolicy reports whether the branch lets any of its commits expire.
func (b Branch) hasRetentionPolicy() bool { return b.KeepLast != 0 || b.KeepFor != 0 }

// collectionPlan is what a collection does. Its commits are listed children first.
type collectionPlan struct {
	commitsToDelete  []*Node
	commitsToExpire  []*Node
	branchesToDelete []string
}

// planner is the state of one call of planCollection.
type planner struct {
	Outline
	now     time.Time
	demands demands
	// hasPolicy has the ids of the branches with a retention policy.
	hasPolicy map[string]bool
	// stepsKept says for a commit how many steps back from it are kept already. It saves walking
	// again over the history that branches share.
	stepsKept map[*Node]int64
}

// planCollection treats a branch as living until grace after its release. It fails if a commit
// that must be kept is damaged or missing, because the damage may hide more that must be kept.
func (out Outline) planCollection(now time.Time, grace time.Duration) (collectionPlan, error) {
	p := planner{Outline: out, now: now, demands: demands{}, hasPolicy: map[string]bool{}, stepsKept: map[*Node]int64{}}
	var plan collectionPlan

	commandStarts := map[string][]time.Time{}
	for _, e := range out.runningExecs {
		// If the command fails, its rollback needs the machine from before it.
		p.keepMachine(e.UndoTo)
		commandStarts[e.Branch] = append(commandStarts[e.Branch], e.StartedAt)
	}
	for _, b := range out.Branches {
		p.hasPolicy[b.ID] = b.hasRetentionPolicy()
		if b.State == api.StateReleased && (grace == 0 || now.Sub(b.ReleasedAt) >= grace) {
			plan.branchesToDelete = append(plan.branchesToDelete, b.ID)
		} else {
			p.keepBranch(b, commandStarts[b.ID])
		}
	}
	for _, tag := range out.Tags {
		p.demands.add(tag.Commit, demand{reached: true, tagged: true, keepCount: 1})
	}
	for _, commit := range out.buildSteps {
		p.demands.add(commit, demand{reached: true, tagged: true, keepCount: 1})
	}
	// What throwaway forks keep depends on which other machines are kept, so there are two passes.
	p.keepTrials(p.propagate())
	machineKept := p.propagate()

	damage := out.Dangling()
	for _, n := range out.Commits {
		switch {
		case !p.demands[n.ID].reached:
			plan.commitsToDelete = append(plan.commitsToDelete, n)
		case machineKept[n.ID]:
			damage = append(damage, n.Err)
		case !n.expired:
			plan.commitsToExpire = append(plan.commitsToExpire, n)
		}
	}
	return plan, errors.Join(damage...)
}

// keepMachine asks for one commit's machine, provided that something else reaches the commit.
func (p planner) keepMachine(commit string) { p.demands.add(commit, demand{keepCount: 1}) }

// keepBranch adds the demands of a living branch. commandStarts has the times at which its
// running commands started.
func (p planner) keepBranch(b Branch, commandStarts []time.Time) {
	onHead := demand{reached: true, keepCount: 1, keepAge: b.KeepFor}
	if !b.hasRetentionPolicy() {
		onHead.keepCount = math.MaxInt64
	}
	p.demands.add(b.Head, onHead)

	head := p.nodeByID[b.Head]
	p.keepSteps(head, b.KeepLast)
	if b.KeepLast < 2 {
		return
	}
	// When a running command ends, BRANCH~1 will name the commit from before that command.
	for _, started := range commandStarts {
		if before := p.beforeCommand(head, started); before != nil {
			p.keepMachine(before.ID)
		}
	}
}

// keepSteps keeps the last count steps up to n, and the commit that n~K names for each K below
// count. It counts steps as REF~N does, so sleeps and checkpoints use up none, and are kept only
// where such a ref leads to them. n may be nil.
func (p planner) keepSteps(n *Node, count int64) {
	for ; n != nil && count > p.stepsKept[n]; count-- {
		p.stepsKept[n] = count
		p.keepMachine(n.ID)
		step := n
		for step != nil && !step.kind.IsStep() {
			step = p.nodeByID[step.Parent]
		}
		if step == nil {
			return
		}
		p.keepMachine(step.ID)
		n = p.nodeByID[step.Parent]
		// A rollback and the commits that it undid are one step.
		for undone := step.undoes; undone > 0 && n != nil; undone-- {
			if n.kind.IsStep() && count > 1 {
				p.keepMachine(n.ID)
			}
			n = p.nodeByID[n.Parent]
		}
		n = p.beforeCommand(n, step.startedAt)
	}
}

// beforeCommand goes back from n over the sleeps and checkpoints that came after a command
// started, and returns the commit before them. Both n and the result may be nil.
func (p planner) beforeCommand(n *Node, started time.Time) *Node {
	for n != nil && MidCommand(n.kind, n.createdAt, started) {
		n = p.nodeByID[n.Parent]
	}
	return n
}

// keepTrials keeps all the commits of each throwaway fork whose base keeps its machine.
func (p planner) keepTrials(machineKept map[string]bool) {
	commitCount := map[string]int64{}
	for _, n := range p.Commits {
		commitCount[n.Branch]++
	}
	for _, b := range p.Branches {
		if b.TrialOf != "" && machineKept[b.Base] && commitCount[b.ID] > 0 {
			p.demands.add(b.Head, demand{reached: true, keepCount: commitCount[b.ID]})
		}
	}
}

// propagate passes every demand on to the commit's ancestors, and returns the ids of the commits
// whose machines are kept.
func (p planner) propagate() map[string]bool {
	machineKept := map[string]bool{}
	for _, n := range p.Commits {
		d := p.demands[n.ID]
		keptByCount := d.keepCount > 0
		keptByAge := d.keepAge > 0 && p.now.Sub(n.createdAt) < d.keepAge
		// A tag keeps the machines of its ancestors, except those of a branch that lets commits expire.
		keptByTag := d.tagged && !p.hasPolicy[n.Branch]
		machineKept[n.ID] = d.reached && (keptByCount || keptByAge || keptByTag)

		d.keepCount = max(d.keepCount-1, 0)
		p.demands.add(n.Parent, d)
	}
	return machineKept
}

// MidCommand reports whether a commit is a sleep or a checkpoint that was made while the command
// of a later commit ran, and so holds a part of that command's work. kind and createdAt are the
// commit's. commandStarted is the later commit's StartedAt, which is zero if it has no command.
func MidCommand(kind api.Kind, createdAt, commandStarted time.Time) bool {
	return !kind.IsStep() && !commandStarted.IsZero() && createdAt.After(commandStarted)
}
