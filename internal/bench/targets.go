package bench

import (
	"math"

	"github.com/ramet-vm/ramet/api"
)

// targets returns those whose figures were measured.
func (s samples) targets(accelerator string) (targets []Target) {
	median := func(q Quantity) float64 { return s.percentile(q, 50) }
	add := func(t Target) {
		if t.Met = t.Value <= t.Limit; t.AtLeast {
			t.Met = t.Value >= t.Limit
		}
		if !math.IsNaN(t.Value) {
			targets = append(targets, t)
		}
	}
	most := func(name, title string, q Quantity, limit float64) {
		add(Target{Quantity: Quantity{name, title, q.Unit}, Value: median(q), Limit: limit})
	}
	ratio := func(name, title string, q, against Quantity, limit float64) {
		add(Target{Quantity: Quantity{name, title, Ratio}, Value: median(q) / median(against), Limit: limit})
	}
	firsts := []struct {
		name string
		Quantity
	}{{"spawn", spawnFirst}, {"fork", forkFirst}, {"wake", wakeFirst}}

	if accelerator == api.AcceleratorKVM {
		most("fork", "fork, to vCPUs running", forkDeep, 20)
		most("resume", "resume from suspend", resume, 10)
		for _, first := range firsts {
			most(first.Name, first.name+", to a first command", first.Quantity, 250)
		}
	} else {
		ratio("pause", "pause, against the stock snapshot's", afterTrue.pause, stockPause, 1.0/20)
		ratio("pause_in_use", "the same with 1.4 GiB in use", withMuchInUse.pause, stockPause, 1.0/20)
		ratio("pause_dirty", "pause after 256 MiB, against after `true`", afterDirty[len(afterDirty)-1].pause, afterTrue.pause, 2)
		ratio("durable", "end to durable commit, against stock synced", afterTrue.durable, stockSynced, 1.0/15)
		add(Target{Quantity: Quantity{"fork", "fork to vCPUs running, against stock", Ratio}, Value: max(median(forkShallow), median(forkDeep)) / median(stockRestore), Limit: 1.0 / 8})
		for _, first := range firsts {
			ratio(first.Name, first.name+" to a first command, against stock", first.Quantity, stockFirst, 0.6)
		}
		add(Target{Quantity: Quantity{"resume", "resume, against 2 VMM calls and a round trip", Ratio}, Value: median(resume) / (2*median(stockResume) + median(roundTrip)), Limit: 1})
	}
	most("stored", "growth of the home per commit", commitGrowth, 64<<10)
	ratio("depth_commit", "commit at full depth, against depth 1", deep.durable, shallow.durable, 1.2)
	ratio("depth", "fork at full depth, against depth 1", forkDeep, forkShallow, 1.2)
	ratio("large_commit", "commit with 16 GiB, against 2 GiB", withLarge.durable, shallow.durable, 1.5)
	ratio("large_fork", "fork with 16 GiB, against 2 GiB", forkLarge, forkShallow, 1.5)
	ratio("diff", "diff beside 100,000 files, against 1,000", largeTree.first, smallTree.first, 2)
	ratio("cold", "what a cold fork reads, against all that is stored", coldInUse.read, coldInUse.stored, 0.1)
	ratio("cold_fresh", "the same for a guest that has only booted", coldFresh.read, coldFresh.stored, 0.1)
	most("fork_memory", "memory of each fork in a crowd", forkMemory, 80<<20)
	ratio("wake_cpu", "CPU of a wake in a crowd, against alone", wakeTogether, wakeAlone, 1.2)
	most("daemon_memory", "the daemon's memory with 100 GiB stored", storeScaled, 512<<20)
	most("idle_running", "an idle running branch", idleRunning, 0.02)
	most("idle_hibernated", "a hibernated branch", idleHibernated, 0.0001)
	for _, t := range []struct {
		ramet, stock Quantity
		floor        float64
	}{{diskWrite, stockDiskWrite, 0.5}, {diskRead, stockDiskRead, 0.5}, {download, stockDownload, 1}, {upload, stockUpload, 1}} {
		add(Target{Quantity: Quantity{t.ramet.Name, t.ramet.Title + ", against stock", Ratio}, Value: median(t.ramet) / median(t.stock), Limit: t.floor, AtLeast: true})
	}
	for i, part := range movers {
		ratio(part+"_flat", "the "+part+"'s memory, under 8 times the bytes", largePeaks[i], smallPeaks[i], 1.5)
	}
	return targets
}
