package bench

import (
	"math"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
)

// Report is the result of a run. Its JSON is what `ramet bench --json` prints.
type Report struct {
	Fingerprint api.Fingerprint `json:"fingerprint"`
	Cores       int             `json:"cores"`
	Shape       api.Shape       `json:"shape"`
	Depth       int             `json:"depth"`
	Measures    []Measure       `json:"measures"`
	Targets     []Target        `json:"targets"`
}

// Unit is what a figure counts.
type Unit string

// The units.
const (
	Millis Unit = "ms"
	Bytes  Unit = "bytes"
	Rate   Unit = "bytes/s"
	Ratio  Unit = "ratio"
)

// Quantity is something that is measured.
type Quantity struct {
	Name  string `json:"name"`
	Title string `json:"title"`
	Unit  Unit   `json:"unit"`
}

// Measure sums up the samples of a Quantity.
type Measure struct {
	Quantity
	Samples int     `json:"samples"`
	P50     float64 `json:"p50"`
	P99     float64 `json:"p99"`
}

// Target is a figure that must not exceed a limit, or must reach it.
type Target struct {
	Quantity
	Value   float64 `json:"value"`
	Limit   float64 `json:"limit"`
	AtLeast bool    `json:"at_least"`
	Met     bool    `json:"met"`
}

var (
	commitPause  = Quantity{"commit_pause", "pause to commit after `true`", Millis}
	commitStored = Quantity{"commit_stored", "pages stored for that commit", Bytes}
	commitGrowth = Quantity{"commit_growth", "growth of the home per commit, mean", Bytes}
	execDurable  = Quantity{"exec", "`true`, from request to durable commit", Millis}
	forkShallow  = Quantity{"fork_shallow", "fork at depth 1", Millis}
	forkDeep     = Quantity{"fork_deep", "fork at full depth", Millis}
	spawnFirst   = Quantity{"spawn_first", "spawn, to a first command committed", Millis}
	forkFirst    = Quantity{"fork_first", "fork, to a first command committed", Millis}
	wakeFirst    = Quantity{"wake_first", "wake, to a first command committed", Millis}
	stockPause   = Quantity{"stock_pause", "stock: pause for a full snapshot", Millis}
	stockSynced  = Quantity{"stock_synced", "stock: the same, synced", Millis}
	stockStored  = Quantity{"stock_stored", "stock: the snapshot's size", Bytes}
	stockRestore = Quantity{"stock_restore", "stock: restore, to vCPUs running", Millis}
	stockFirst   = Quantity{"stock_first", "stock: restore, to a first command ended", Millis}

	diskWrite      = Quantity{"disk_write", "disk, writing", Rate}
	diskRead       = Quantity{"disk_read", "disk, reading", Rate}
	download       = Quantity{"download", "network, receiving", Rate}
	upload         = Quantity{"upload", "network, sending", Rate}
	stockDiskWrite = Quantity{"stock_disk_write", "stock: a raw file, writing", Rate}
	stockDiskRead  = Quantity{"stock_disk_read", "stock: a raw file, reading", Rate}
	stockDownload  = Quantity{"stock_download", "stock: user networking, receiving", Rate}
	stockUpload    = Quantity{"stock_upload", "stock: user networking, sending", Rate}

	// The peaks of the daemon, the client and the agent, under a transfer and under a larger one.
	smallPeaks, largePeaks = peaks("small", "a transfer"), peaks("large", "one 8 times as large")

	quantities = []Quantity{
		commitPause, commitStored, commitGrowth, execDurable, forkShallow, forkDeep, spawnFirst, forkFirst, wakeFirst,
		diskWrite, diskRead, download, upload, smallPeaks[0], largePeaks[0], smallPeaks[1], largePeaks[1], smallPeaks[2], largePeaks[2],
		stockPause, stockSynced, stockStored, stockRestore, stockFirst, stockDiskWrite, stockDiskRead, stockDownload, stockUpload,
	}
)

type samples map[Quantity][]float64

func (s samples) add(q Quantity, value float64) { s[q] = append(s[q], value) }

func (s samples) since(q Quantity, start time.Time) { s.add(q, time.Since(start).Seconds()*1000) }

// percentile is by nearest rank, so it is always a value that was seen.
func (s samples) percentile(q Quantity, p float64) float64 {
	sorted := slices.Sorted(slices.Values(s[q]))
	return sorted[int(math.Ceil(p/100*float64(len(sorted))))-1]
}

func (s samples) measures() (all []Measure) {
	for _, q := range quantities {
		if len(s[q]) == 0 { // the VMM has no such baseline
			continue
		}
		all = append(all, Measure{Quantity: q, Samples: len(s[q]), P50: s.percentile(q, 50), P99: s.percentile(q, 99)})
	}
	return all
}

func (s samples) targets() []Target {
	median := func(q Quantity) float64 { return s.percentile(q, 50) }
	target := func(q Quantity, value, limit float64) Target {
		return Target{Quantity: q, Value: value, Limit: limit, Met: value <= limit}
	}
	targets := []Target{
		target(Quantity{"pause", "pause, against the stock snapshot's", Ratio}, median(commitPause)/median(stockPause), 1.0/15),
		target(Quantity{"stored", "growth of the home per commit", Bytes}, median(commitGrowth), 256<<10),
		target(Quantity{"depth", "fork at full depth, against depth 1", Ratio}, median(forkDeep)/median(forkShallow), 1.3),
	}
	for _, t := range []struct {
		ramet, stock Quantity
		floor        float64
	}{{diskWrite, stockDiskWrite, 0.5}, {diskRead, stockDiskRead, 0.5}, {download, stockDownload, 1}, {upload, stockUpload, 1}} {
		if len(s[t.stock]) > 0 {
			value := median(t.ramet) / median(t.stock)
			targets = append(targets, Target{Quantity{t.ramet.Name, t.ramet.Title + ", against stock", Ratio}, value, t.floor, true, value >= t.floor})
		}
	}
	for i, part := range movers {
		if len(s[largePeaks[i]]) > 0 {
			growth := Quantity{part + "_flat", "the " + part + "'s memory, under 8 times the bytes", Ratio}
			targets = append(targets, target(growth, median(largePeaks[i])/median(smallPeaks[i]), 1.5))
		}
	}
	return targets
}
