package bench

import "fmt"

// quantities lists every quantity that measured has declared, in the order of the report.
var quantities []Quantity

// measured declares a quantity. name is its key in the JSON report. A title that starts with spaces
// continues the title above it.
func measured(name, title string, unit Unit) Quantity {
	quantities = append(quantities, Quantity{name, title, unit})
	return quantities[len(quantities)-1]
}

// commitCost is what is measured of one kind of commit: its pause, and the time from its command's
// end until it is durable.
type commitCost struct{ pause, durable Quantity }

func costOf(name, title string) commitCost {
	return commitCost{
		pause:   measured(name+"_pause", "pause to commit "+title, Millis),
		durable: measured(name+"_durable", "  from the command's end to its durable commit", Millis),
	}
}

// inUseMiB is the 1.4 GiB that a guest holds when it has much memory in use.
const inUseMiB = 1434

// dirtyMiB lists the amounts of memory that are dirtied before a commit.
var dirtyMiB = [...]int{4, 16, 64, 256}

func dirtyCosts() (costs [len(dirtyMiB)]commitCost) {
	for i, mib := range dirtyMiB {
		costs[i] = costOf(fmt.Sprint("dirty_", mib), fmt.Sprintf("after %d MiB were dirtied", mib))
	}
	return costs
}

var (
	afterTrue     = costOf("commit", "after `true`")
	execDurable   = measured("exec", "  from the request to its durable commit", Millis)
	commitStored  = measured("commit_stored", "  pages stored", Bytes)
	commitGrowth  = measured("commit_growth", "  growth of the home, mean", Bytes)
	withMuchInUse = costOf("in_use", "with 1.4 GiB in use")
	afterDirty    = dirtyCosts()
	shallow       = costOf("shallow", "in a fork at depth 1")
	deep          = costOf("deep", "in a fork at full depth")
	withLarge     = costOf("large", "in a fork with 16 GiB")

	forkShallow = measured("fork_shallow", "fork at depth 1, to vCPUs running", Millis)
	forkDeep    = measured("fork_deep", "fork at full depth", Millis)
	forkLarge   = measured("fork_large", "fork with 16 GiB", Millis)
	spawnFirst  = measured("spawn_first", "spawn, to a first command committed", Millis)
	forkFirst   = measured("fork_first", "fork, to a first command committed", Millis)
	wakeFirst   = measured("wake_first", "wake, to a first command committed", Millis)
	resume      = measured("resume", "resume from suspend", Millis)
	roundTrip   = measured("round_trip", "one API round trip", Millis)

	buildFirst = measured("build_first", "a build of 20 steps that copies 1,000 files", Millis)
	buildAgain = measured("build_again", "  the same build, unchanged", Millis)

	smallTree = treeOf("diff_small", "1,000", 1000)
	largeTree = treeOf("diff_large", "100,000", 100_000)

	syncOne     = measured("sync_one", "sync of one changed file in a large folder, with its commit", Millis)
	rsyncOne    = measured("rsync_one", "  the same with rsync over `ramet ssh`", Millis)
	attachSmall = measured("attach_small", "attaching a volume of 5 MiB, to its durable commit", Millis)
	attachLarge = measured("attach_large", "  a large one", Millis)

	forkMemory     = measured("fork_memory", "memory of each fork in a crowd", Bytes)
	wakeAlone      = measured("wake_cpu_alone", "CPU of a wake and a command, alone", Millis)
	wakeTogether   = measured("wake_cpu_crowd", "CPU of each in a crowd", Millis)
	idleRunning    = measured("idle_running", "an idle running branch, with the daemon", Cores)
	idleHibernated = measured("idle_hibernated", "the daemon, for each hibernated branch", Cores)
	storeHalfPeak  = measured("store_half_peak", "the daemon's peak memory, with half of the pages stored", Bytes)
	storePeak      = measured("store_peak", "  with all of them", Bytes)
	storeScaled    = measured("store_scaled", "  scaled to 100 GiB", Bytes)

	diskWrite = measured("disk_write", "disk, writing", Rate)
	diskRead  = measured("disk_read", "disk, reading", Rate)
	download  = measured("download", "network, receiving", Rate)
	upload    = measured("upload", "network, sending", Rate)

	coldFresh         = coldForkOf("cold_fresh", "a 1 GiB guest that has run `true`")
	coldInUse         = coldForkOf("cold", "one with 768 MiB in use")
	fleetDurable      = measured("fleet_durable", "fleet: from the end of `echo` to its commit in S3", Millis)
	aloneDurable      = measured("fleet_alone", "  the same on a host by itself", Millis)
	fleetWrites       = measured("fleet_writes", "  objects written, mean", Count)
	fleetWritten      = measured("fleet_written", "  their size", Bytes)
	fleetLogged       = measured("fleet_logged", "  Postgres's log, mean", Bytes)
	fleetDirect       = measured("fleet_direct", "fleet: a request to a branch's owner", Millis)
	fleetPassed       = measured("fleet_passed", "  through another host", Millis)
	fleetIdle         = measured("fleet_idle", "fleet: an idle host's transactions in a second", Count)
	fleetCollect      = measured("fleet_collect", "fleet: a collection of those commits, on a cold host", Millis)
	fleetCollectReads = measured("fleet_collect_reads", "  its requests", Count)
	fleetCollectRead  = measured("fleet_collect_read", "  what it reads", Bytes)

	// These are the peaks of the daemon, the client and the agent, under a transfer and under a
	// larger transfer.
	smallPeaks = peaksOf("small", "a transfer")
	largePeaks = peaksOf("large", "one 8 times as large")

	stockPause     = measured("stock_pause", "stock: pause for a full snapshot", Millis)
	stockSynced    = measured("stock_synced", "stock: the same, synced", Millis)
	stockStored    = measured("stock_stored", "stock: the snapshot's size", Bytes)
	stockRestore   = measured("stock_restore", "stock: restore, to vCPUs running", Millis)
	stockFirst     = measured("stock_first", "stock: restore, to a first command ended", Millis)
	stockResume    = measured("stock_resume", "stock: the VMM's call to resume", Millis)
	stockDiskWrite = measured("stock_disk_write", "stock: a raw file, writing", Rate)
	stockDiskRead  = measured("stock_disk_read", "stock: a raw file, reading", Rate)
	stockDownload  = measured("stock_download", "stock: user networking, receiving", Rate)
	stockUpload    = measured("stock_upload", "stock: user networking, sending", Rate)
)
