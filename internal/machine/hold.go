package machine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/freeze"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/pagefs"
	"github.com/ramet-vm/ramet/internal/machine/vm"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	keptLayouts = 1024
	// planPatience bounds the reading of a guest's kernel, whose pages may each come from S3.
	// docs/limits.md states it.
	planPatience = 5 * time.Minute
	// blockedPatience bounds the wait for a system call that makes no progress. Such a call
	// may be waiting for a program that is stopped, and then writes nothing more.
	blockedPatience = 5 * time.Second
	// runningPatience bounds the wait for one that does. docs/limits.md states it.
	runningPatience = 5 * time.Minute
)

// Kernels remembers the layout of the kernel of each recent boot. It is safe for concurrent use.
type Kernels struct {
	layouts *lru.Cache[lineage, *freeze.Layout]
}

// lineage names all the machines of one org that descend from one boot.
type lineage struct {
	store *store.Store
	boot  uint64
}

// NewKernels returns a Kernels that knows none yet.
func NewKernels() *Kernels {
	layouts, _ := lru.New[lineage, *freeze.Layout](keptLayouts) // fails only for a size below 1
	return &Kernels{layouts}
}

func (k *Kernels) layout(of lineage, read freeze.ReadPage) (*freeze.Layout, error) {
	if known, ok := k.layouts.Get(of); ok {
		return known, nil
	}
	layout, err := freeze.FindLayout(read)
	if err == nil {
		k.layouts.Add(of, layout)
	}
	return layout, err
}

// hold keeps the programs of a commit's copy from running on. The zero hold changes nothing.
type hold struct {
	pages map[int64][]byte // by their numbers in the memory file
	busy  []int            // as in freeze.Plan
}

// planHold returns the hold for a machine that is loaded with Config.Hold.
func (h Host) planHold(ctx context.Context, driver vm.Driver, cfg Config) (hold, error) {
	if !cfg.Hold || cfg.Boot != nil {
		return hold{}, nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, planPatience, cannotHold(fmt.Errorf("its kernel was not read in %v", planPatience)))
	defer cancel()
	booted, _ := vm.Room(cfg.From.Shape, cfg.From.Added)
	low := driver.LowMemory(booted) / vm.PageSize
	read := func(number int64) ([]byte, error) {
		inFile, ok := bootedPage(number, low, booted/vm.PageSize)
		if !ok || ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		return cfg.Store.Page(cfg.From.Memory, inFile)
	}
	var plan freeze.Plan
	layout, err := h.Kernels.layout(lineage{cfg.Store, cfg.Link.Link.Key}, read)
	if err == nil {
		plan, err = freeze.Programs(read, layout, cfg.From.Shape.Init)
	}
	switch {
	case errors.Is(err, freeze.ErrUnknownKernel) && cfg.Link.Alone && len(cfg.Link.Commands) == 0:
		return hold{}, nil // it has no program to stop
	case errors.Is(err, freeze.ErrUnknownKernel):
		return hold{}, cannotHold(err)
	case err != nil:
		return hold{}, err
	}
	held := hold{pages: map[int64][]byte{}, busy: plan.Busy}
	for number, page := range plan.Pages {
		inFile, _ := bootedPage(number, low, booted/vm.PageSize) // it was read from there
		held.pages[inFile] = page
	}
	return held, nil
}

func cannotHold(cause error) error {
	return api.Errorf(api.CodeFileFailed, "the commit's programs cannot be kept from running on, since %v", cause).
		WithHint("Fork it, and look at the fork, in which they do run on.")
}

// bootedPage translates a guest-physical page number to one in the memory file. It knows only
// the memory that the guest booted with, since the kernel keeps nothing of its own in the rest.
func bootedPage(number, low, booted int64) (inFile int64, ok bool) {
	if number < low {
		return number, true
	}
	inFile = number - highMemory + low
	return inFile, number >= highMemory && inFile < booted
}

// openMemory returns the file for the memory that the machine starts from.
func (m *Machine) openMemory(fs *pagefs.FS) *pagefs.File {
	if m.hold.pages == nil {
		return fs.Memory(m.store, m.last.Memory, m.fail)
	}
	return fs.PatchedMemory(m.store, m.last.Memory, m.hold.pages, m.fail)
}

// awaitSystemCalls waits until the held threads have finished the system calls that they were
// in, so that a large write is read whole, and the same each time.
func (m *Machine) awaitSystemCalls(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, runningPatience,
		api.Errorf(api.CodeFileFailed, "a system call that was under way at the commit did not end in %v", runningPatience).
			WithHint("Name another commit, or fork this one and look at the fork."))
	defer cancel()
	lastProgress := time.Now()
	for _, thread := range m.hold.busy {
		for before := ""; ; {
			activity, err := m.activityOf(ctx, thread)
			if err != nil {
				return err
			}
			if activity.running || before != "" && activity.stat != before {
				lastProgress = time.Now()
			}
			if !activity.running && (!activity.blocked || time.Since(lastProgress) > blockedPatience) {
				break
			}
			before = activity.stat // each look is a round trip to the guest, which paces this loop
		}
	}
	return nil
}

// activity is what a thread is doing.
type activity struct {
	running, blocked bool
	stat             string // changes whenever it has used a tick of CPU time
}

func (m *Machine) activityOf(ctx context.Context, thread int) (activity, error) {
	stat, err := m.readProc(ctx, thread, "stat")
	if err != nil {
		return activity{}, err
	}
	afterName := stat[strings.LastIndexByte(stat, ')')+1:]
	a := activity{running: strings.HasPrefix(afterName, " R"), blocked: strings.HasPrefix(afterName, " D"), stat: stat}
	if !a.blocked {
		return a, nil
	}
	// The caller of vfork waits for its child, which is stopped.
	waitsIn, err := m.readProc(ctx, thread, "wchan")
	a.blocked = waitsIn != "kernel_clone" && waitsIn != "wait_for_vfork_done"
	return a, err
}

// readProc returns the start of one of a thread's files in /proc, or nothing if the thread has ended.
func (m *Machine) readProc(ctx context.Context, thread int, name string) (string, error) {
	var text []byte
	err := m.Link.Do(ctx, guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpRead, Path: fmt.Sprintf("/proc/%[1]d/task/%[1]d/%s", thread, name)},
		Receive: func(j *guestproto.Job) error {
			chunk, err := guestproto.Next[*guestproto.Chunk](j)
			if err == nil {
				text = bytes.Clone(chunk.Data)
			}
			return err
		},
	})
	ended := api.CodeOf(err) == api.CodeNotFound || api.CodeOf(err) == api.CodeFileFailed
	if ended && ctx.Err() == nil {
		return "", nil
	}
	return string(text), err
}
