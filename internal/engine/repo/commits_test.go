package repo_test

import (
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

func TestATagKeepsItsCommitUntilItIsMovedOrRemoved(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		tag := func(force bool) error {
			_, err := r.Commits.Tag(r.Ctx, api.TagRequest{Name: "v1", Ref: b, Force: force})
			return err
		}
		Must(t, tag(false))
		Must(t, tag(false))
		r.Sh(b, "echo kept > /f")
		WantCode(t, "the same name for another commit", tag(false), api.CodeNameTaken)
		Must(t, tag(true))
		tagged := r.Show(b).Head

		r.Ask(b, branch.Release)
		_, err := r.Collector.Collect(r.Ctx)
		Must(t, err)
		Equal(t, "the tagged commit's file", r.Cat("v1", "/f"), "kept")
		Must(t, r.Commits.Untag(r.Ctx, "v1"))
		WantCode(t, "a second removal", r.Commits.Untag(r.Ctx, "v1"), api.CodeNotFound)
		_, err = r.Collector.Collect(r.Ctx)
		Must(t, err)
		_, err = r.Commits.Resolve(r.Ctx, tagged)
		WantCode(t, "the commit without its tag", err, api.CodeNotFound)
	})
}

func TestASearchAndAGraphCoverOnlyWhatTheyAreAskedFor(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		step := func(b, turn string) {
			_, err := r.Do(b, api.ExecRequest{Command: "true", Metadata: map[string]string{"agent": "a", "turn": turn}})
			Must(t, err)
		}
		parent := r.NewBranch()
		step(parent, "1")
		fork := r.ForkOf(parent)
		step(fork, "2")
		step(parent, "3")
		step(r.NewBranch(), "4")
		turnsFound := func(ref string, metadata map[string]string) (turns string) {
			commits, err := r.Commits.Find(r.Ctx, ref, metadata)
			Must(t, err)
			for _, c := range commits {
				turns += c.Metadata["turn"]
			}
			return turns
		}
		Equal(t, "everywhere", turnsFound("", map[string]string{"agent": "a"}), "1234")
		Equal(t, "in the fork's history", turnsFound(fork, map[string]string{"agent": "a"}), "12")
		Equal(t, "with two keys", turnsFound("", map[string]string{"agent": "a", "turn": "3"}), "3")

		graph, err := r.Commits.Graph(r.Ctx, fork, time.Time{})
		Must(t, err)
		var turns string
		for _, c := range graph.Commits {
			turns += c.Metadata["turn"]
		}
		Equal(t, "the graph's steps", turns, "123")
		Equal(t, "the graph's branches", len(graph.Branches), 2)
	})
}

func TestARegularCollectionSparesAReleasedBranchForOneInterval(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "echo kept > /f")
		time.Sleep(50 * time.Minute)
		r.Ask(b, branch.Release)
		head := r.Show(b).Head
		time.Sleep(30 * time.Minute)
		Equal(t, "the file after one collection", r.Cat(head, "/f"), "kept")
		time.Sleep(time.Hour)
		_, err := r.Commits.Resolve(r.Ctx, head)
		WantCode(t, "the commit after the next", err, api.CodeNotFound)
	}, func(cfg *engine.Config) { cfg.GCInterval = time.Hour })
}
