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

// A commit is read in a throwaway copy of its machine, whose programs must not run on and change
// it. Config.Hold asks for such a copy. This file has package freeze plan the changes to the copy's
// memory, and then waits for the system calls that were under way.

const (
	maxCachedLayouts = 1024
	// planPatience bounds the reading of a guest's kernel, whose pages may each come from S3.
	// docs/reference/limits.md states it.
	planPatience = 5 * time.Minute
	// blockedPatience bounds the wait for a system call that makes no progress. Such a call
	// may be waiting for a program that is stopped, and then writes nothing more.
	blockedPatience = 5 * time.Second
	// runningPatience bounds the wait for system calls that do make progress.
	// docs/reference/limits.md states it.
	runningPatience = 5 * time.Minute
)

// Kernels caches the layout of the kernel for each recent boot, since finding it means reading
// about 30 MiB of a guest's memory. It is safe for concurrent use.
type Kernels struct {
	layouts *lru.Cache[lineage, *freeze.Layout]
}

// lineage identifies all the machines of one org that descend from one boot. They share a kernel.
type lineage struct {
	store *store.Store
	// boot is the key of the machines' link, which is chosen at random at the boot.
	boot uint64
}

// NewKernels returns an empty cache.
func NewKernels() *Kernels {
	// New fails only for a size below 1.
	layouts, _ := lru.New[lineage, *freeze.Layout](maxCachedLayouts)
	return &Kernels{layouts}
}

// plan plans to stop the programs of the machine whose memory read gives.
func (k *Kernels) plan(of lineage, read freeze.ReadPage, hasInit bool) (freeze.Plan, error) {
	layout, cached := k.layouts.Get(of)
	if !cached {
		var err error
		layout, err = freeze.FindLayout(read)
		if err != nil {
			return freeze.Plan{}, err
		}
		k.layouts.Add(of, layout)
	}
	return freeze.Programs(read, layout, hasInit)
}

// freezePlan is a freeze.Plan whose pages are numbered as in the memory file. The zero freezePlan
// changes nothing.
type freezePlan struct {
	pages map[int64][]byte
	// busy has the ids of the threads that may first finish a system call.
	busy []int
}

// planHold returns the changes that stop the programs of a machine which is loaded with
// Config.Hold. For any other machine it returns the zero plan.
func (h Host) planHold(ctx context.Context, driver vm.Driver, cfg Config) (freezePlan, error) {
	if !cfg.Hold || cfg.Boot != nil {
		return freezePlan{}, nil
	}
	tooSlow := cannotHold(fmt.Errorf("its kernel was not read in %v", planPatience))
	ctx, cancel := context.WithTimeoutCause(ctx, planPatience, tooSlow)
	defer cancel()
	memory := bootMemoryOf(driver, cfg.From)
	read := func(physical int64) ([]byte, error) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		// The kernel keeps none of its own structures in memory that was added after the boot.
		inFile, ok := memory.pageInFile(physical)
		if !ok {
			return nil, nil
		}
		return cfg.Store.Page(cfg.From.Memory, inFile)
	}
	plan, err := h.Kernels.plan(lineage{cfg.Store, cfg.Link.Link.Key}, read, cfg.From.Shape.Init)
	if errors.Is(err, freeze.ErrUnknownKernel) {
		if cfg.Link.Alone && len(cfg.Link.Commands) == 0 {
			// The guest has no program to stop.
			return freezePlan{}, nil
		}
		return freezePlan{}, cannotHold(err)
	}
	if err != nil {
		return freezePlan{}, err
	}
	pages := map[int64][]byte{}
	for physical, page := range plan.Pages {
		// Each changed page was read before, so it is in the file.
		inFile, _ := memory.pageInFile(physical)
		pages[inFile] = page
	}
	return freezePlan{pages: pages, busy: plan.Busy}, nil
}

func cannotHold(cause error) error {
	return api.Errorf(api.CodeFileFailed, "the commit's programs cannot be kept from running on, since %v", cause).
		WithHint("Fork it, and look at the fork, in which they do run on.")
}

// openMemory returns the file with the memory that the machine starts from, including any changes
// that stop its programs.
func (m *Machine) openMemory(fs *pagefs.FS) *pagefs.File {
	if m.hold.pages == nil {
		return fs.Memory(m.store, m.last.Memory, m.fail)
	}
	return fs.PatchedMemory(m.store, m.last.Memory, m.hold.pages, m.fail)
}

// awaitSystemCalls waits until the threads of a held machine have finished the system calls that
// they were in. A reader then sees all of a large write, and sees the same each time.
func (m *Machine) awaitSystemCalls(ctx context.Context) error {
	tooSlow := api.Errorf(api.CodeFileFailed,
		"a system call that was under way at the commit did not end in %v", runningPatience).
		WithHint("Name another commit, or fork this one and look at the fork.")
	ctx, cancel := context.WithTimeoutCause(ctx, runningPatience, tooSlow)
	defer cancel()
	// The threads share one blockedPatience, so many blocked threads cost no more time than one.
	lastProgress := time.Now()
	for _, thread := range m.hold.busy {
		var lastStat string
		// This loop needs no sleep, since each turn waits for a round trip to the guest.
		for {
			activity, err := m.activityOf(ctx, thread)
			if err != nil {
				return err
			}
			if activity.running || lastStat != "" && activity.stat != lastStat {
				lastProgress = time.Now()
			}
			mayFinish := activity.blocked && time.Since(lastProgress) <= blockedPatience
			if !activity.running && !mayFinish {
				break
			}
			lastStat = activity.stat
		}
	}
	return nil
}

// threadActivity is what a guest's thread is doing. It is zero for a thread that has ended.
type threadActivity struct {
	running bool
	// blocked says that the thread is in an uninterruptible wait, as for the disk.
	blocked bool
	// stat is the thread's stat file, which changes whenever the thread has used a tick of CPU
	// time.
	stat string
}

func (m *Machine) activityOf(ctx context.Context, thread int) (threadActivity, error) {
	stat, err := m.readProc(ctx, thread, "stat")
	if err != nil {
		return threadActivity{}, err
	}
	// The thread's state is the letter after its name, which is in parentheses.
	afterName := stat[strings.LastIndexByte(stat, ')')+1:]
	activity := threadActivity{
		running: strings.HasPrefix(afterName, " R"),
		blocked: strings.HasPrefix(afterName, " D"),
		stat:    stat,
	}
	if !activity.blocked {
		return activity, nil
	}
	// A caller of vfork waits for its child, which is stopped, so there is no use in waiting for
	// it.
	waitsIn, err := m.readProc(ctx, thread, "wchan")
	activity.blocked = waitsIn != "kernel_clone" && waitsIn != "wait_for_vfork_done"
	return activity, err
}

// readProc returns the first chunk of one of a thread's files in the guest's /proc, or "" if the
// thread has ended.
func (m *Machine) readProc(ctx context.Context, thread int, name string) (string, error) {
	path := fmt.Sprintf("/proc/%[1]d/task/%[1]d/%s", thread, name)
	var text []byte
	err := m.Link.Do(ctx, guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpRead, Path: path},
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
