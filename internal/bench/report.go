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
	Curves      Curves          `json:"curves"`
}

// Curves is what a commit costs against its depth, and against the memory that was dirtied.
type Curves struct {
	Depth    []Point `json:"depth,omitempty"`
	DirtyMiB []Point `json:"dirty_mib,omitempty"`
}

// Point holds the medians at one place on a curve.
type Point struct {
	At        int     `json:"at"`
	PauseMS   float64 `json:"pause_ms"`
	DurableMS float64 `json:"durable_ms"`
}

// Unit is what a figure counts.
type Unit string

// These are the units of a report.
const (
	Millis Unit = "ms"
	Bytes  Unit = "bytes"
	Rate   Unit = "bytes/s"
	Ratio  Unit = "ratio"
	Cores  Unit = "cores"
	Count  Unit = "count"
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

// Target compares a figure with its limit. The limit is an upper bound, or a lower bound if AtLeast
// is set.
type Target struct {
	Quantity
	Value   float64 `json:"value"`
	Limit   float64 `json:"limit"`
	AtLeast bool    `json:"at_least"`
	Met     bool    `json:"met"`
}

// samples holds every value that was measured of each quantity, in order.
type samples map[Quantity][]float64

func (s samples) add(q Quantity, value float64) { s[q] = append(s[q], value) }

// since adds the time since start as a sample.
func (s samples) since(q Quantity, start time.Time) { s.add(q, milliseconds(time.Since(start))) }

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

// percentile uses the nearest rank, so it returns a value that was measured. Without samples it
// returns NaN.
func (s samples) percentile(q Quantity, p float64) float64 { return percentile(s[q], p) }

func percentile(values []float64, p float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	sorted := slices.Sorted(slices.Values(values))
	return sorted[int(math.Ceil(p/100*float64(len(sorted))))-1]
}

func (s samples) measures() (all []Measure) {
	for _, q := range quantities {
		// A quantity has no samples if it was not asked for, or cannot be measured on this host.
		if len(s[q]) == 0 {
			continue
		}
		all = append(all, Measure{Quantity: q, Samples: len(s[q]), P50: s.percentile(q, 50), P99: s.percentile(q, 99)})
	}
	return all
}

// curves returns the cost of a commit for each tenth of the history, and for each amount of dirty
// memory.
func (s samples) curves() (c Curves) {
	pauses, times := s[afterTrue.pause], s[afterTrue.durable]
	tenth := (len(pauses) + 9) / 10
	for from := 0; from < len(pauses); from += tenth {
		to := min(from+tenth, len(pauses))
		c.Depth = append(c.Depth, Point{
			At:        to,
			PauseMS:   percentile(pauses[from:to], 50),
			DurableMS: percentile(times[from:to], 50),
		})
	}
	for i, kind := range afterDirty {
		if len(s[kind.pause]) > 0 {
			c.DirtyMiB = append(c.DirtyMiB, Point{
				At:        dirtyMiB[i],
				PauseMS:   s.percentile(kind.pause, 50),
				DurableMS: s.percentile(kind.durable, 50),
			})
		}
	}
	return c
}
