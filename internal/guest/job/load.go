package job

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// loadSpan is stated in docs/protocol.md.
const loadSpan = 250 * time.Millisecond

// numbers returns those of each line of a file, by its first word.
func numbers(path string) (map[string][]int64, error) {
	text, err := os.ReadFile(path)
	lines := map[string][]int64{}
	for line := range strings.Lines(string(text)) {
		name, rest, _ := strings.Cut(line, " ")
		for word := range strings.FieldsSeq(rest) {
			n, _ := strconv.ParseInt(word, 10, 64) // a unit is 0
			lines[name] = append(lines[name], n)
		}
	}
	return lines, err
}

func (j job) sendLoad() error {
	const idle, waiting, guest = 3, 4, 8 // columns of /proc/stat; the last two repeat others
	before, err := numbers("/proc/stat")
	time.Sleep(loadSpan)
	after, laterErr := numbers("/proc/stat")
	memory, memoryErr := numbers("/proc/meminfo")
	var disk unix.Statfs_t
	if err := cmp.Or(err, laterErr, memoryErr, unix.Statfs("/", &disk)); err != nil {
		return err
	}
	bytes := func(name string) int64 { return cmp.Or(memory[name]...) << 10 }
	load := &guestproto.Load{
		Memory: bytes("MemTotal:"), Available: bytes("MemAvailable:"), Cached: bytes("Cached:"),
		DiskBytes: int64(disk.Blocks) * disk.Bsize, DiskAvailableBytes: int64(disk.Bfree) * disk.Bsize,
	}
	for i := range min(guest, len(before["cpu"]), len(after["cpu"])) {
		ticks := after["cpu"][i] - before["cpu"][i]
		if load.Ticks += ticks; i != idle && i != waiting {
			load.Busy += ticks
		}
	}
	return j.Send(load)
}
