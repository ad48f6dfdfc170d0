package repo_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
)

func check(r *Rig, readData bool) api.Inspection {
	r.T.Helper()
	found, err := r.Checker.Check(r.Ctx, readData)
	Must(r.T, err)
	return found
}

func damagedCommits(found api.Inspection) (commits []string) {
	for _, damage := range found.Damage {
		commits = append(commits, damage.Commits...)
	}
	return commits
}

// flipBitInPacks damages the middle of each pack that is not among the spared files.
func flipBitInPacks(r *Rig, spared map[string][]byte) {
	for path, data := range r.Home.Files.Files() {
		if _, isSpared := spared[path]; !isSpared && strings.Contains(path, "/packs/") {
			data[len(data)/2] ^= 1
			r.Home.Files.Put(path, data)
		}
	}
}

func TestACheckNamesTheCommitsThatDamagedPagesAffectAndNoOthers(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "echo whole")
		whole := r.Show(b).Head
		r = r.Restart()
		earlier := r.Home.Files.Files()
		r.Sh(b, "head -c 100000 /dev/urandom > /f")
		damaged := r.Show(b).Head

		found := check(r, true)
		Equal(t, "damage at first", len(found.Damage), 0)
		Equal(t, "the commits that were checked", found.Commits, len(strings.Fields(r.Kinds(b))))
		Equal(t, "the file's bytes were read", found.ReadBytes > 50000, true)

		flipBitInPacks(r, earlier)
		named := damagedCommits(check(r, true))
		Equal(t, "the damaged commit is named", slices.Contains(named, damaged), true)
		Equal(t, "the earlier commit is named", slices.Contains(named, whole), false)
	})
}

func TestACheckNamesTheCommitsWhoseOutputIsLost(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		r.Sh(b, "echo lost")
		printed := r.Show(b).Head
		r.Sh(b, "true")
		r.Ask(b, branch.Hibernate)
		for path, data := range r.Home.Files.Files() {
			if strings.Contains(path, "/output/"+b+"/") {
				data[len(data)-1] ^= 1
				r.Home.Files.Put(path, data)
			}
		}
		Equal(t, "the commits", strings.Join(damagedCommits(check(r, true)), " "), printed)
	})
}

func TestSpawnsWorkAgainOnceACheckHasFoundTheirTemplateDamaged(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		Must(t, r.Images.Warm(r.Ctx, "default", api.Shape{}))
		flipBitInPacks(r, nil)
		r = r.Restart()
		Equal(t, "damage is found", len(check(r, true).Damage) > 0, true)
		b := r.NewBranch()
		Equal(t, "a command", r.Sh(b, "echo runs"), "runs")
		Equal(t, "commits that the damage affects", len(damagedCommits(check(r, true))), 0)
	})
}

func TestABranchsFootprintIsWhatReleasingItFrees(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		// Each piece compresses to a little more than three quarters of its size.
		const piece = "head -c 400000 /dev/urandom"
		const pieceBytes = 300000
		parent := r.NewBranch()
		r.Sh(parent, piece+" > /shared; "+piece)
		r.Ask(parent, branch.Hibernate)
		fork := r.ForkOf(parent)
		r.Sh(fork, piece)
		r.Ask(fork, branch.Hibernate)
		footprint := func(id string) int64 {
			report, err := r.Collector.Footprint(r.Ctx)
			Must(t, err)
			Equal(t, "the stored bytes", report.StoredBytes, r.Home.Files.Size())
			return report.Items[slices.IndexFunc(report.Items, func(item api.BranchStorage) bool { return item.Branch == id })].ExclusiveBytes
		}
		if got := footprint(parent); got >= pieceBytes {
			t.Errorf("the parent alone keeps %d bytes, though its fork has both of its pieces", got)
		}
		own := footprint(fork)
		r.Ask(parent, branch.Release)
		alone := footprint(fork)
		if own < pieceBytes || alone-own < 2*pieceBytes {
			t.Errorf("the fork keeps %d bytes, and %d without its parent; want one piece and then two more", own, alone)
		}

		r.Ask(fork, branch.Release)
		collected, err := r.Collector.Collect(r.Ctx)
		Must(t, err)
		if off := collected.FreedBytes - alone; max(off, -off) > alone/20 {
			t.Errorf("%d bytes were freed, and the footprint was %d", collected.FreedBytes, alone)
		}
	})
}
