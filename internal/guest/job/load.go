package job

import (
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// loadSpan is how long sendLoad samples the CPUs. docs/internals/protocol.md states it.
const loadSpan = 250 * time.Millisecond

// These are columns of the "cpu" line in /proc/stat. The columns from guestColumn on repeat time
// that earlier columns have counted.
const (
	idleColumn   = 3
	iowaitColumn = 4
	guestColumn  = 8
)

// readProcNumbers parses a file such as /proc/stat, and returns the numbers of each line by the
// line's first word. A word that is no number, such as a unit, gives 0.
func readProcNumbers(path string) (map[string][]int64, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	lines := map[string][]int64{}
	for line := range strings.Lines(string(text)) {
		name, rest, _ := strings.Cut(line, " ")
		for word := range strings.FieldsSeq(rest) {
			n, _ := strconv.ParseInt(word, 10, 64)
			lines[name] = append(lines[name], n)
		}
	}
	return lines, nil
}

// sendLoad answers OpLoad.
func (j job) sendLoad() error {
	busy, ticks, err := sampleCPUs()
	if err != nil {
		return err
	}
	meminfo, err := readProcNumbers("/proc/meminfo")
	if err != nil {
		return err
	}
	memoryBytes := func(name string) int64 {
		if kibibytes := meminfo[name]; len(kibibytes) > 0 {
			return kibibytes[0] << 10
		}
		return 0
	}
	var disk unix.Statfs_t
	if err := unix.Statfs("/", &disk); err != nil {
		return err
	}
	return j.Send(&guestproto.Load{
		Busy:               busy,
		Ticks:              ticks,
		Memory:             memoryBytes("MemTotal:"),
		Available:          memoryBytes("MemAvailable:"),
		Cached:             memoryBytes("Cached:"),
		DiskBytes:          int64(disk.Blocks) * disk.Bsize,
		DiskAvailableBytes: int64(disk.Bfree) * disk.Bsize,
	})
}

// sampleCPUs counts the clock ticks of all CPUs during loadSpan, and how many of them were busy.
func sampleCPUs() (busy, total int64, err error) {
	before, err := readProcNumbers("/proc/stat")
	if err != nil {
		return 0, 0, err
	}
	time.Sleep(loadSpan)
	after, err := readProcNumbers("/proc/stat")
	if err != nil {
		return 0, 0, err
	}
	for column := range min(guestColumn, len(before["cpu"]), len(after["cpu"])) {
		ticks := after["cpu"][column] - before["cpu"][column]
		total += ticks
		if column != idleColumn && column != iowaitColumn {
			busy += ticks
		}
	}
	return busy, total, nil
}
