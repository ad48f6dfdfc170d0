package qemu

import (
	"math"
	"time"
)

// rdtsc reads the CPU's time stamp counter. It is written in assembly.
func rdtsc() uint64

// hostTSCKHz measures the rate of the host's time stamp counter.
func hostTSCKHz() uint64 {
	start, startTicks := readClocks()
	time.Sleep(20 * time.Millisecond)
	end, endTicks := readClocks()
	return uint64(float64(endTicks-startTicks) / end.Sub(start).Seconds() / 1000)
}

// readClocks reads the time and the counter at the same instant, as nearly as a busy host allows.
// It keeps the quickest of several tries.
func readClocks() (at time.Time, ticks uint64) {
	const tries = 16
	quickest := uint64(math.MaxUint64)
	for range tries {
		before := rdtsc()
		now := time.Now()
		if took := rdtsc() - before; took < quickest {
			quickest = took
			at, ticks = now, before
		}
	}
	return at, ticks
}
