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

// A new VM faults its memory in from the store one read at a time. VMs that descend from one boot
// have the same kernel and agent at the same addresses, so they begin by reading much the same
// pages. This file logs those reads, and repeats them ahead of each later VM to fill the kernel's
// cache.

const (
	// readerName is argv[0] when this program runs as the prefetcher's reader process.
	readerName = "ramet-prefetch"
	// maxQueuedRequests is small, since a request that waited longer would come too late for its
	// VM.
	maxQueuedRequests = 4
	// maxReadLogs is the number of boots whose reads are remembered.
	maxReadLogs = 256

	// firstRecordingBytes is how far VMs fill a new log. A VM's first command reads about 34 MiB.
	firstRecordingBytes = 40 << 20
	// laterRecordingBytes is how much each VM may add to a log after that.
	laterRecordingBytes = 4 << 20
	// maxReadLogBytes is the size beyond which a log is cut back to firstRecordingBytes. What later
	// VMs add is mostly of use only to themselves.
	maxReadLogBytes = 56 << 20
)

// byteRange is one read of a file.
type byteRange struct{ Offset, Length int64 }

// readLog has the reads that the VMs of one lineage first made of their memory, in order.
type readLog struct {
	// mu guards the log, and the budgets of its recorders.
	mu    sync.Mutex
	reads []byteRange
	// bytes is the total length of reads.
	bytes int64
}

// lineage identifies all the VMs of one org that descend from one boot.
type lineage struct {
	store *store.Store
	boot  uint64
}

// recorder adds the first reads of one memory file to a log. It sees only the reads that
// prefetching has not made unnecessary.
type recorder struct {
	log *readLog
	// budget is how many more bytes the recorder may add.
	budget int64
}

// newRecorder returns a recorder for the log. The caller holds mu.
func (l *readLog) newRecorder() *recorder {
	return &recorder{log: l, budget: max(laterRecordingBytes, firstRecordingBytes-l.bytes)}
}

func (r *recorder) record(offset, length int64) {
	log := r.log
	log.mu.Lock()
	defer log.mu.Unlock()
	if r.budget <= 0 {
		return
	}
	r.budget -= length
	log.reads = append(log.reads, byteRange{offset, length})
	log.bytes += length
	if log.bytes <= maxReadLogBytes {
		return
	}
	for log.bytes > firstRecordingBytes {
		last := len(log.reads) - 1
		log.bytes -= log.reads[last].Length
		log.reads = log.reads[:last]
	}
}

// prefetchRequest asks the reader process to read parts of the file with the given name.
type prefetchRequest struct {
	Name  string
	Reads []byteRange
}

// prefetcher keeps the logs, and sends requests to the reader process. The reading needs a separate
// process, because this one must not use the files.
type prefetcher struct {
	logs     *lru.Cache[lineage, *readLog]
	requests chan prefetchRequest
	// pid is the reader's, by which its reads are told from those of VMs.
	pid uint32
	// stop ends the reader, and waits for it.
	stop func()
}

// startPrefetcher starts the reader process, on the files in dir.
func startPrefetcher(ctx context.Context, dir *os.File) (*prefetcher, error) {
	cmd := exec.CommandContext(context.WithoutCancel(ctx), "/proc/self/exe")
	cmd.Args = []string{readerName}
	cmd.Env = []string{"GOMAXPROCS=1"}
	cmd.ExtraFiles = []*os.File{dir}
	// The reader needs no signals from a terminal. If this process dies, the reader exits at the
	// end of its input.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	input, err := cmd.StdinPipe()
	if err != nil {
		return nil, fmt.Errorf("start the prefetcher: %w", err)
	}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("start the prefetcher: %w", err)
	}
	// New fails only for a size below 1.
	logs, _ := lru.New[lineage, *readLog](maxReadLogs)
	p := &prefetcher{
		logs:     logs,
		requests: make(chan prefetchRequest, maxQueuedRequests),
		pid:      uint32(cmd.Process.Pid),
	}
	var sender sync.WaitGroup
	sender.Go(func() {
		for request := range p.requests {
			// If the reader has died, VMs are only slower.
			_ = json.NewEncoder(input).Encode(request)
		}
	})
	p.stop = func() {
		close(p.requests)
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
		sender.Wait()
	}
	return p, nil
}

// logOf finds or makes the log of a lineage, and marks it as recently used.
func (p *prefetcher) logOf(key lineage) *readLog {
	log := &readLog{}
	if known, ok, _ := p.logs.PeekOrAdd(key, log); ok {
		// PeekOrAdd does not count as a use, but Get does.
		p.logs.Get(key)
		return known
	}
	return log
}

// Prefetch starts to record a VM's reads of its memory file. It returns a function that has the
// file's pages read in the background, as far as earlier VMs from the same boot read them. For a
// file that another VM has already passed to Prefetch, it does nothing.
func (f *FS) Prefetch(memory *File, s *store.Store, boot uint64) (start func()) {
	log := f.prefetcher.logOf(lineage{s, boot})
	log.mu.Lock()
	defer log.mu.Unlock()
	if !memory.file.recorder.CompareAndSwap(nil, log.newRecorder()) {
		return func() {}
	}
	request := prefetchRequest{Name: memory.Name(), Reads: slices.Clone(log.reads)}
	return func() {
		select {
		case f.prefetcher.requests <- request:
		default:
		}
	}
}

// init turns this process into the reader if it was started as one. That happens before main, so it
// works in any program that imports this package.
func init() {
	if len(os.Args) == 1 && os.Args[0] == readerName {
		runReader()
		syscall.Exit(0)
	}
}

// runReader carries out the requests on standard input, until that ends.
func runReader() {
	// FUSE names the thread that makes a request, and only the main thread has the process's id.
	runtime.LockOSThread()
	// The folder is the first of the command's ExtraFiles.
	const dirFD = 3
	requests := json.NewDecoder(os.Stdin)
	for {
		var request prefetchRequest
		if requests.Decode(&request) != nil {
			return
		}
		// The file is gone if its VM has already ended.
		if fd, err := unix.Openat(dirFD, request.Name, unix.O_RDONLY, 0); err == nil {
			readAhead(fd, request.Reads)
			_ = unix.Close(fd)
		}
	}
}

// readAhead brings ranges of a file into the kernel's cache, and stops at the first error. It has
// only one read under way at a time, so that the VM's own reads need not queue behind many.
func readAhead(fd int, reads []byteRange) {
	// FADV_RANDOM turns off the kernel's own read-ahead.
	if unix.Fadvise(fd, 0, 0, unix.FADV_RANDOM) != nil {
		return
	}
	var lastByte [1]byte
	for _, read := range reads {
		if unix.Fadvise(fd, read.Offset, read.Length, unix.FADV_WILLNEED) != nil {
			return
		}
		// Reading the range's last byte waits until the range has arrived.
		if _, err := unix.Pread(fd, lastByte[:], read.Offset+read.Length-1); err != nil {
			return
		}
	}
}
