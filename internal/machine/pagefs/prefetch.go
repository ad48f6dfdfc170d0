package pagefs

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"sync"
	"syscall"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	// readerName is argv[0] when this program runs as the reader.
	readerName = "ramet-prefetch"

	maxTrails = 256
	// A first command reads about 34 MiB. What later ones add is mostly their own,
	// so a trail that has grown too long goes back to its start.
	firstLesson = 40 << 20
	laterLesson = 4 << 20
	maxTrail    = 56 << 20
)

// trail is what VMs of one lineage read first of their memory, in order. They have
// one kernel and one agent, at the same addresses.
type trail struct {
	mu    sync.Mutex
	reads [][2]int64 // offset and length
	bytes int64
}

type lineage struct {
	store *store.Store
	boot  uint64
}

// lesson adds to a trail the first reads of one file that the trail did not foresee.
type lesson struct {
	*trail
	left int64 // guarded by trail.mu
}

func (l *lesson) learn(off, length int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.left <= 0 {
		return
	}
	l.reads, l.bytes, l.left = append(l.reads, [2]int64{off, length}), l.bytes+length, l.left-length
	for over := l.bytes > maxTrail; over && l.bytes > firstLesson; {
		l.reads, l.bytes = l.reads[:len(l.reads)-1], l.bytes-l.reads[len(l.reads)-1][1]
	}
}

// order is a trail for the reader to follow in a file.
type order struct {
	Name  string
	Reads [][2]int64
}

// prefetcher fills the kernel's cache ahead of a VM. It has another process do the
// reading, as this one must not use the files.
type prefetcher struct {
	trails *lru.Cache[lineage, *trail]
	orders chan order
	pid    uint32
	stop   func()
}

func startPrefetcher(ctx context.Context, dir *os.File) (*prefetcher, error) {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/proc/self/exe")
	cmd.Args, cmd.Env, cmd.ExtraFiles = []string{readerName}, []string{"GOMAXPROCS=1"}, []*os.File{dir}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // it ends with its input
	input, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the prefetcher: %w", err)
	}
	// Orders that wait longer would come after their VMs.
	p := &prefetcher{orders: make(chan order, 4), pid: uint32(cmd.Process.Pid)}
	p.trails, _ = lru.New[lineage, *trail](maxTrails) // fails only for a size below 1
	var sender sync.WaitGroup
	sender.Go(func() {
		for o := range p.orders {
			_ = json.NewEncoder(input).Encode(o) // without a reader, VMs are only slower
		}
	})
	p.stop = func() {
		close(p.orders)
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		sender.Wait()
	}
	return p, nil
}

// Prefetch returns a function that starts to read what other VMs first read of their memory, which descends
// from the same boot. It does nothing for a file that is already in use.
func (f *FS) Prefetch(memory *File, s *store.Store, boot uint64) (start func()) {
	t := &trail{}
	if known, ok, _ := f.prefetcher.trails.PeekOrAdd(lineage{s, boot}, t); ok {
		t = known
		f.prefetcher.trails.Get(lineage{s, boot}) // as the last used
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if !memory.file.lesson.CompareAndSwap(nil, &lesson{t, max(laterLesson, firstLesson-t.bytes)}) {
		return func() {}
	}
	o := order{memory.Name(), slices.Clone(t.reads)}
	return func() {
		select {
		case f.prefetcher.orders <- o:
		default:
		}
	}
}

// The reader takes over before main, as a jail's helper does. It stays on the first
// thread, whose id marks its reads.
func init() {
	if len(os.Args) != 1 || os.Args[0] != readerName {
		return
	}
	runtime.LockOSThread()
	const dir = 3
	for orders := json.NewDecoder(os.Stdin); ; {
		var o order
		if orders.Decode(&o) != nil {
			syscall.Exit(0)
		}
		if fd, err := unix.Openat(dir, o.Name, unix.O_RDONLY, 0); err == nil { // its VM may have ended
			follow(fd, o.Reads)
			_ = unix.Close(fd)
		}
	}
}

// follow has one read under way at a time, so that a VM's own need not queue.
func follow(fd int, reads [][2]int64) {
	err := unix.Fadvise(fd, 0, 0, unix.FADV_RANDOM)
	for i := 0; i < len(reads) && err == nil; i++ {
		if err = unix.Fadvise(fd, reads[i][0], reads[i][1], unix.FADV_WILLNEED); err == nil {
			_, err = unix.Pread(fd, make([]byte, 1), reads[i][0]+reads[i][1]-1)
		}
	}
}
