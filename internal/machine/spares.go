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
	// spareShapes is how many of the shapes that were last used have spares.
	spareShapes = 4
	// refillDelay leaves the cores to a new machine's first command.
	refillDelay = 250 * time.Millisecond
	// retryDelay follows a failed start, as on a host that allows no spares.
	retryDelay = time.Minute
)

// Spares keeps VMMs started ahead, which have had no guest and belong to no org.
// It is safe for concurrent use, and a nil one has none.
type Spares struct {
	files  *pagefs.FS
	each   int
	log    *slog.Logger
	wanted chan struct{}
	stop   func()

	mu    sync.Mutex
	pools []*pool // the last used is last
}

// pool is the spares that can load the same commits.
type pool struct {
	driver vm.Driver
	shape  api.Shape
	added  []int64
	ready  []*spare
	failed time.Time // the last start that did
}

type spare struct {
	vm.Spare
	late *pagefs.File
	disk *pagefs.Disk
}

// NewSpares keeps up to each for a shape, from its first use on.
func NewSpares(files *pagefs.FS, each int, log *slog.Logger) *Spares {
	s := &Spares{files: files, each: each, log: log, wanted: make(chan struct{}, 1)}
	ctx, cancel := context.WithCancel(context.Background())
	var filler sync.WaitGroup
	filler.Go(func() { s.keepFilled(ctx) })
	s.stop = func() {
		cancel()
		filler.Wait()
	}
	return s
}

// Close ends the spares.
func (s *Spares) Close() error {
	s.stop()
	s.trim(0)
	return nil
}

// take returns a spare that can load a machine, or nil, and has more made.
func (s *Spares) take(driver vm.Driver, from catalog.Machine) *spare {
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	p := &pool{driver: driver, shape: from.Shape, added: from.Added}
	p.shape.DiskBytes = from.Disk.Size
	if i := slices.IndexFunc(s.pools, func(q *pool) bool { return q.driver == driver && q.shape == p.shape && slices.Equal(q.added, p.added) }); i >= 0 {
		p = s.pools[i]
		s.pools = slices.Delete(s.pools, i, i+1)
	}
	s.pools = append(s.pools, p)
	select {
	case s.wanted <- struct{}{}:
	default:
	}
	for len(p.ready) > 0 {
		next := p.ready[0]
		if p.ready = slices.Delete(p.ready, 0, 1); next.Err() == nil {
			return next
		}
		next.close()
	}
	return nil
}

func (s *Spares) keepFilled(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case <-s.wanted:
		}
		select {
		case <-ctx.Done():
		case <-time.After(refillDelay):
		}
		s.trim(spareShapes)
		for p := s.lacking(); p != nil && ctx.Err() == nil; p = s.lacking() {
			next, err := s.start(ctx, p)
			if err != nil && ctx.Err() == nil {
				s.log.Warn("cannot start a VMM ahead, so forks are slower", "error", err)
			}
			s.mu.Lock()
			if err == nil {
				p.ready = append(p.ready, next)
			} else {
				p.failed = time.Now()
			}
			s.mu.Unlock()
		}
	}
}

// trim drops all pools but the last few. It is not called beside a start.
func (s *Spares) trim(keep int) {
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

func (s *Spares) lacking() *pool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range slices.Backward(s.pools) {
		if time.Since(p.failed) > retryDelay && len(p.ready) < s.each {
			return p
		}
	}
	return nil
}

func (s *Spares) start(ctx context.Context, p *pool) (next *spare, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, vm.Patience, fmt.Errorf("it did not start in %v", vm.Patience))
	defer cancel()
	next = &spare{late: s.files.Folder(), disk: s.files.BlankDisk(p.shape.DiskBytes)}
	files := vm.Files{Dir: s.files.Dir(), Namespace: s.files.Namespace(), Late: next.late.Name(), Disk: next.disk.Name()}
	if next.Spare, err = p.driver.StartAhead(ctx, vm.Spec{Shape: p.shape, Added: p.added, Files: files}); err != nil {
		next.close()
	}
	return next, err
}

func (s *spare) close() {
	if s.Spare != nil {
		s.Kill()
	}
	s.disk.Close()
	s.late.Close()
}
