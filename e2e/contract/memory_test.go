package contract

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/ramet-vm/ramet/internal/machine"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/store"
	"github.com/ramet-vm/ramet/internal/testenv"
)

// findVMM returns the one descendant of this process that maps a memory file, and
// those mappings.
func findVMM(t *testing.T) (pid int, maps []*procfs.ProcMap) {
	procs, err := procfs.AllProcs()
	check(t, err)
	parents := map[int]int{}
	for _, p := range procs {
		if stat, err := p.Stat(); err == nil {
			parents[p.PID] = stat.PPID
		}
	}
	for _, p := range procs {
		if parent := parents[p.PID]; parent != os.Getpid() && parents[parent] != os.Getpid() {
			continue
		}
		// The prefetching helper maps the memory file too.
		if args, _ := p.CmdLine(); slices.Contains(args, "ramet-prefetch") {
			continue
		}
		all, err := p.ProcMaps()
		check(t, err)
		for _, m := range all {
			// QEMU has added memory in a file of its own, or in none until a load.
			name := path.Base(m.Pathname)
			anonymous := m.Pathname == "" && m.Perms.Write && m.EndAddr-m.StartAddr == vm.MemoryStep
			added := strings.HasPrefix(name, "memory1") || driver.Fingerprint.VMM == "qemu" && anonymous
			if added {
				m.Offset = small.MemoryBytes
			}
			if added || strings.HasPrefix(name, "memory") {
				pid = p.PID
				maps = append(maps, m)
			}
		}
	}
	if pid == 0 {
		t.Fatal("no VMM maps a memory file")
	}
	return pid, maps
}

// verifyMemory commits, and compares every page of the commit with the VM's. It
// returns how many pages the VM has written in each GiB.
//
// It does not trust the driver: a page is the VM's own if the host kernel says
// that it no longer comes from the file, and is otherwise that of the base.
func (g *guest) verifyMemory() (written map[int64]int) {
	t := g.t
	t.Helper()
	check(t, g.Suspend())
	made := g.commit()
	pid, maps := findVMM(t)
	pagemap, err := os.Open(fmt.Sprintf("/proc/%d/pagemap", pid))
	check(t, err)
	defer pagemap.Close()
	mem, err := os.Open(fmt.Sprintf("/proc/%d/mem", pid))
	check(t, err)
	defer mem.Close()

	const step = 2 << 20
	// These are bits of an entry in /proc/PID/pagemap.
	const present, swapped, file = 1 << 63, 1 << 62, 1 << 61
	live, stored := make([]byte, step), make([]byte, step)
	entries := make([]byte, 8*step/vm.PageSize)
	written = map[int64]int{}
	covered := int64(0)
	for _, m := range maps {
		for addr := int64(m.StartAddr); addr < int64(m.EndAddr); addr += step {
			off := m.Offset + addr - int64(m.StartAddr)
			if off >= made.Memory.Size {
				break
			}
			clear(live)
			if off < g.base.Memory.Size {
				check(t, pages.ReadAt(g.base.Memory, live, off))
			}
			check(t, pages.ReadAt(made.Memory, stored, off))
			_, err := pagemap.ReadAt(entries, 8*(addr/vm.PageSize))
			check(t, err)
			for i := range int64(step / vm.PageSize) {
				if e := binary.LittleEndian.Uint64(entries[8*i:]); e&(present|swapped) != 0 && e&file == 0 {
					_, err := mem.ReadAt(live[i*vm.PageSize:][:vm.PageSize], addr+i*vm.PageSize)
					check(t, err)
					written[off>>30]++
				}
			}
			if !bytes.Equal(live, stored) {
				t.Fatalf("the commit differs from the VM at %s", firstDifference(live, stored, off))
			}
			covered += step
		}
	}
	equal(t, "bytes compared", covered, made.Memory.Size)
	check(t, g.Resume())
	return written
}

func firstDifference(a, b []byte, off int64) string {
	i := 0
	for a[i] == b[i] {
		i++
	}
	return fmt.Sprintf("%#x, in page %d", off+int64(i), (off+int64(i))/store.PageSize)
}

func TestBasePlusDiffsIsTheMemory(t *testing.T) {
	g := spawn(t, large)
	for round := range 3 {
		g.sh(fmt.Sprintf("head -c 1M /dev/urandom >/dev/shm/%d; dd if=/dev/urandom of=/dev/shm/0 bs=4K count=1 seek=%d conv=notrunc status=none", round, 50*round))
		g.commit()
	}
	written := g.verifyMemory()
	if written[0] == 0 || written[3]+written[4] == 0 {
		t.Errorf("the guest did not write both low memory and above 4 GiB: %v", written)
	}
}

func TestScatteredWritesAllOverMemory(t *testing.T) {
	if !*soak {
		t.Skip("it runs in `make soak`")
	}
	g := spawn(t, large)
	// For each line of input, the program writes one byte in each huge page of nearly all memory.
	id := g.begin(`python3 -c '
import mmap, os, sys
m = mmap.mmap(-1, 4400 << 20, mmap.MAP_PRIVATE)
m.madvise(mmap.MADV_HUGEPAGE)
for line in sys.stdin:
    for at in range(int(line) << 12, len(m), 2 << 20):
        m[at] = 1
    open("/dev/shm/done", "w").close()'`)
	g.sh("mkfifo /dev/shm/done")
	for _, page := range []string{"0\n", "511\n"} {
		_, err := g.Link.Write(t.Context(), id, -1, []byte(page))
		check(t, err)
		g.sh("cat /dev/shm/done")
		g.commit()
	}
	written := g.verifyMemory()
	for gib := range int64(5) {
		equal(t, fmt.Sprintf("wrote in GiB %d", gib), written[gib] > 1000, true)
	}
}

// A commit of more than 8 MiB copies pages while the guest runs. The VMM is
// then filling other pages from the disk.
func TestPagesCopiedAheadUnderColdReads(t *testing.T) {
	testenv.Heavy(t)
	g := spawn(t, small)
	readDelay.Store(int64(100 * time.Microsecond))
	defer readDelay.Store(0)
	g.begin("while :; do echo 3 >/proc/sys/vm/drop_caches; dd if=/dev/vda of=/dev/null bs=1M count=100 status=none; done")
	for range 4 {
		g.sh("yes $RANDOM | head -c 16M >/dev/shm/f")
		g.commit()
	}
	readDelay.Store(0)
	g.verifyMemory()
}

func TestPagesStoredWhileACommandRuns(t *testing.T) {
	testenv.Heavy(t)
	if driver.Tracking != vm.SinceSnapshot {
		t.Skip("this driver finds written pages only in a pause")
	}
	g := spawn(t, small)
	before := appended.Load()
	id := g.begin("head -c 32M /dev/urandom >/dev/shm/f; read; dd if=/dev/urandom of=/dev/shm/f bs=1M count=20 conv=notrunc status=none")
	for appended.Load() < before+8<<20 && g.Err() == nil {
		time.Sleep(10 * time.Millisecond)
	}
	_, err := g.Link.Write(t.Context(), id, -1, []byte("\n"))
	check(t, err)
	g.wait(id)
	refusal := errors.New("not recorded")
	equal(t, "a commit that fails", g.Commit(machine.CommitOptions{}, func(machine.Commit) error { return refusal }), refusal)
	g.verifyMemory()
}
