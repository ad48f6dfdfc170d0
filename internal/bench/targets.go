package bench

import (
	"math"

	"github.com/ramet-vm/ramet/api"
)

// targets compares the samples with Ramet's targets. It leaves out a target whose figures were not
// measured.
func (s samples) targets(accelerator string) []Target {
	l := &targetList{samples: s}
	if accelerator == api.AcceleratorKVM {
		l.addLatencyTargets()
	} else {
		l.addTargetsAgainstStock()
	}
	l.addCommonTargets()
	return l.targets
}

// targetList collects the targets of one report.
type targetList struct {
	samples samples
	targets []Target
}

func (l *targetList) median(q Quantity) float64 { return l.samples.percentile(q, 50) }

// add decides whether a target is met, and appends it unless its value is NaN.
func (l *targetList) add(t Target) {
	if math.IsNaN(t.Value) {
		return
	}
	if t.AtLeast {
		t.Met = t.Value >= t.Limit
	} else {
		t.Met = t.Value <= t.Limit
	}
	l.targets = append(l.targets, t)
}

// atMost adds an upper bound on the median of q.
func (l *targetList) atMost(name, title string, q Quantity, limit float64) {
	l.add(Target{Quantity: Quantity{name, title, q.Unit}, Value: l.median(q), Limit: limit})
}

// ratio adds an upper bound on the median of q, divided by the median of against.
func (l *targetList) ratio(name, title string, q, against Quantity, limit float64) {
	l.add(Target{Quantity: Quantity{name, title, Ratio}, Value: l.median(q) / l.median(against), Limit: limit})
}

// firstCommands lists each way to start a machine, with its time until a first command is
// committed.
var firstCommands = []struct {
	way  string
	time Quantity
}{{"spawn", spawnFirst}, {"fork", forkFirst}, {"wake", wakeFirst}}

// addLatencyTargets adds the targets in milliseconds, which apply only on KVM.
func (l *targetList) addLatencyTargets() {
	l.atMost("fork", "fork, to vCPUs running", forkDeep, 20)
	l.atMost("resume", "resume from suspend", resume, 10)
	for _, first := range firstCommands {
		l.atMost(first.time.Name, first.way+", to a first command", first.time, 250)
	}
}

// addTargetsAgainstStock adds the targets for emulation, which are relative to the same VMM's own
// snapshots.
func (l *targetList) addTargetsAgainstStock() {
	mostDirty := afterDirty[len(afterDirty)-1]
	l.ratio("pause", "pause, against the stock snapshot's", afterTrue.pause, stockPause, 1.0/20)
	l.ratio("pause_in_use", "the same with 1.4 GiB in use", withMuchInUse.pause, stockPause, 1.0/20)
	l.ratio("pause_dirty", "pause after 256 MiB, against after `true`", mostDirty.pause, afterTrue.pause, 2)
	l.ratio("durable", "end to durable commit, against stock synced", afterTrue.durable, stockSynced, 1.0/15)
	l.add(Target{
		Quantity: Quantity{"fork", "fork to vCPUs running, against stock", Ratio},
		Value:    max(l.median(forkShallow), l.median(forkDeep)) / l.median(stockRestore),
		Limit:    1.0 / 8,
	})
	for _, first := range firstCommands {
		l.ratio(first.time.Name, first.way+" to a first command, against stock", first.time, stockFirst, 0.6)
	}
	l.add(Target{
		Quantity: Quantity{"resume", "resume, against 2 VMM calls and a round trip", Ratio},
		Value:    l.median(resume) / (2*l.median(stockResume) + l.median(roundTrip)),
		Limit:    1,
	})
}

// addCommonTargets adds the targets that apply with any accelerator.
func (l *targetList) addCommonTargets() {
	l.atMost("stored", "growth of the home per commit", commitGrowth, 64<<10)
	l.ratio("depth_commit", "commit at full depth, against depth 1", deep.durable, shallow.durable, 1.2)
	l.ratio("depth", "fork at full depth, against depth 1", forkDeep, forkShallow, 1.2)
	l.ratio("build", "an unchanged build, against its first time", buildAgain, buildFirst, 1.0/20)
	l.ratio("large_commit", "commit with 16 GiB, against 2 GiB", withLarge.durable, shallow.durable, 1.5)
	l.ratio("large_fork", "fork with 16 GiB, against 2 GiB", forkLarge, forkShallow, 1.5)
	l.ratio("diff", "diff beside 100,000 files, against 1,000", largeTree.first, smallTree.first, 2)
	l.ratio("sync", "sync of one changed file, against rsync", syncOne, rsyncOne, 2)
	l.ratio("attach", "attaching a large volume, against 5 MiB", attachLarge, attachSmall, 1.2)
	l.ratio("cold", "what a cold fork reads, against all that is stored", coldInUse.readBytes, coldInUse.storedBytes, 0.1)
	l.ratio("cold_fresh", "the same for a guest that has only booted", coldFresh.readBytes, coldFresh.storedBytes, 0.1)
	l.atMost("fork_memory", "memory of each fork in a crowd", forkMemory, 80<<20)
	l.ratio("wake_cpu", "CPU of a wake in a crowd, against alone", wakeTogether, wakeAlone, 1.2)
	l.atMost("daemon_memory", "the daemon's memory with 100 GiB stored", storeScaled, 512<<20)
	l.atMost("idle_running", "an idle running branch", idleRunning, 0.02)
	l.atMost("idle_hibernated", "a hibernated branch", idleHibernated, 0.0001)
	for _, rate := range []struct {
		ramet, stock Quantity
		floor        float64
	}{
		{diskWrite, stockDiskWrite, 0.5},
		{diskRead, stockDiskRead, 0.5},
		{download, stockDownload, 1},
		{upload, stockUpload, 1},
	} {
		l.add(Target{
			Quantity: Quantity{rate.ramet.Name, rate.ramet.Title + ", against stock", Ratio},
			Value:    l.median(rate.ramet) / l.median(rate.stock),
			Limit:    rate.floor,
			AtLeast:  true,
		})
	}
	for i, program := range transferPrograms {
		l.ratio(program+"_flat", "the "+program+"'s memory, under 8 times the bytes", largePeaks[i], smallPeaks[i], 1.5)
	}
}
