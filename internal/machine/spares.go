package machine

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/pagefs"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	// spareShapes is how many of the most recently used shapes have spares.
	spareShapes = 4
	// refillDelay is the wait before a spare is replaced, which leaves the cores to the new
	// machine's first command.
	refillDelay = 250 * time.Millisecond
	// retryDelay is the wait after a spare has failed to start, as it always does on some hosts.
	retryDelay = time.Minute
)

// Spares keeps VMMs that were started ahead of need, so that loading a commit does not wait for one
// to start. A spare has never had a guest, and belongs to no org. Spares is safe for concurrent
// use, and a nil *Spares has no spares.
type Spares struct {
	files    *pagefs.FS
	perShape int
	log      *slog.Logger
	// refill wakes keepFilled, and stop ends it and waits for it.
	refill chan struct{}
	stop   func()

	// mu guards pools, and the ready and failedAt of each pool.
	mu sync.Mutex
	// pools has the most recently used pool last.
	pools []*pool
}

// pool has the spares that can load the same commits: those with one driver, one shape, and the
// same additions of memory.
type pool struct {
	driver vm.Driver
	shape  api.Shape
	added  []int64

	ready []*spare
	// failedAt is when a spare last failed to start, or zero.
	failedAt time.Time
}

// spare is a VMM that waits for a guest, with the files that it was started on.
type spare struct {
	vm.Spare
	// folder is empty until a machine puts its memory files there.
	folder *pagefs.File
	// disk is blank until a machine binds its volume to it.
	disk *pagefs.Disk
}

// NewSpares returns a Spares that keeps up to perShape VMMs ready for each shape, from that shape's
// first use on. The caller must close it.
func NewSpares(files *pagefs.FS, perShape int, log *slog.Logger) *Spares {
	s := &Spares{files: files, perShape: perShape, log: log, refill: make(chan struct{}, 1)}
	ctx, cancel := context.WithCancel(context.Background())
	var filler sync.WaitGroup
	filler.Go(func() { s.keepFilled(ctx) })
	s.stop = func() {
		cancel()
		filler.Wait()
	}
	return s
}

// Close stops making spares, and ends those that are ready.
func (s *Spares) Close() error {
	s.stop()
	s.dropOldPools(0)
	return nil
}

// take returns a spare that can load the given machine, or nil if none is ready. The caller owns
// the spare. In both cases, take has the machine's pool filled in the background.
func (s *Spares) take(driver vm.Driver, from catalog.Machine) *spare {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.usePool(driver, from)
	select {
	case s.refill <- struct{}{}:
	default:
	}
	for len(p.ready) > 0 {
		next := p.ready[0]
		p.ready = slices.Delete(p.ready, 0, 1)
		if next.Err() == nil {
			return next
		}
		// This VMM died while it waited.
		next.close()
	}
	return nil
}

// usePool finds or makes the pool for a machine, and marks it as the most recently used. The caller
// holds mu.
func (s *Spares) usePool(driver vm.Driver, from catalog.Machine) *pool {
	shape := from.Shape
	shape.DiskBytes = from.Disk.Size
	p := &pool{driver: driver, shape: shape, added: from.Added}
	i := slices.IndexFunc(s.pools, func(other *pool) bool {
		return other.driver == driver && other.shape == shape && slices.Equal(other.added, from.Added)
	})
	if i >= 0 {
		p = s.pools[i]
		s.pools = slices.Delete(s.pools, i, i+1)
	}
	s.pools = append(s.pools, p)
	return p
}

// keepFilled refills the pools a moment after each take, until ctx ends.
func (s *Spares) keepFilled(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.refill:
		}
		select {
		case <-ctx.Done():
		case <-time.After(refillDelay):
		}
		s.dropOldPools(spareShapes)
		for p := s.poolToFill(); p != nil && ctx.Err() == nil; p = s.poolToFill() {
			s.addSpare(ctx, p)
		}
	}
}

// addSpare starts one spare for a pool, or notes that the start failed.
func (s *Spares) addSpare(ctx context.Context, p *pool) {
	started, err := s.start(ctx, p)
	if err != nil && ctx.Err() == nil {
		s.log.Warn("cannot start a VMM ahead, so forks are slower", "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err != nil {
		p.failedAt = time.Now()
		return
	}
	p.ready = append(p.ready, started)
}

// dropOldPools ends the spares of all but the keep most recently used pools. It must not run
// concurrently with addSpare, which could then add a spare to a dropped pool.
func (s *Spares) dropOldPools(keep int) {
	s.mu.Lock()
	dropped := s.pools[:max(0, len(s.pools)-keep)]
	s.pools = slices.Clone(s.pools[len(dropped):])
	s.mu.Unlock()
	for _, p := range dropped {
		for _, old := range p.ready {
			old.close()
		}
	}
}

// poolToFill returns the most recently used pool that lacks a spare and has not failed lately, or
// nil.
func (s *Spares) poolToFill() *pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range slices.Backward(s.pools) {
		if time.Since(p.failedAt) > retryDelay && len(p.ready) < s.perShape {
			return p
		}
	}
	return nil
}

func (s *Spares) start(ctx context.Context, p *pool) (*spare, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, vm.Timeout, fmt.Errorf("it did not start in %v", vm.Timeout))
	defer cancel()
	next := &spare{folder: s.files.Folder(), disk: s.files.BlankDisk(p.shape.DiskBytes)}
	files := vm.Files{
		Dir:       s.files.Dir(),
		Namespace: s.files.Namespace(),
		Late:      next.folder.Name(),
		Disk:      next.disk.Name(),
	}
	var err error
	next.Spare, err = p.driver.StartAhead(ctx, vm.Spec{Shape: p.shape, Added: p.added, Files: files})
	if err != nil {
		next.close()
		return nil, err
	}
	return next, nil
}

// close ends the spare's VMM, if it has one, and closes its files.
func (s *spare) close() {
	if s.Spare != nil {
		s.Kill()
	}
	s.disk.Close()
	s.folder.Close()
}
