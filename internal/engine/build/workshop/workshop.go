// Package workshop is the machine in which a build's steps are done.
//
// That machine is a fork of the default image, and never boots the image that it builds. The image's disk
// is mounted from a slot, and each program runs in a container on it. So a build waits for no boot, and
// an image needs neither a shell nor a kernel's modules. Only the slot is ever stored, and never the
// machine's memory, which is where a step's secrets are.
package workshop

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/vmhost"
	"github.com/ramet-vm/ramet/internal/guest/archive"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/slots"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	// imageSlot has the image that is being built. The slots after it have a program's mounts.
	imageSlot = 0
	// MaxMounts is how many caches and bind mounts one program may have.
	MaxMounts = guestproto.Slots - 1
)

// mountPoint lies on no disk, so that making it stores nothing.
func mountPoint(slot int) string { return fmt.Sprint("/dev/slots/", slot) }

// Workshop is one running machine. It is not safe for concurrent use. After any failure but a program's
// exit code, it can only be closed.
type Workshop struct {
	pool    *Pool
	machine vmhost.VM
	network api.Egress
	// end frees all that the Pool gave the workshop.
	end func()
	// diskBytes is the size of the image's disk, or zero before the first Load.
	diskBytes int64
}

// Load makes a disk, grown to a size, the image that the next calls work on.
func (w *Workshop) Load(ctx context.Context, disk store.Volume, bytes int64) error {
	if w.diskBytes != 0 {
		if err := w.machine.Link().UnmountSlot(ctx, imageSlot, mountPoint(imageSlot)); err != nil {
			return w.explain(err)
		}
	}
	if err := w.mount(ctx, imageSlot, disk); err != nil {
		return w.explain(err)
	}
	w.diskBytes = bytes
	grow := guestproto.Request{Op: guestproto.OpGrowAt, Path: mountPoint(imageSlot), DiskBytes: bytes}
	return w.explain(w.machine.Link().Do(ctx, guestlink.Job{Request: grow}))
}

func (w *Workshop) mount(ctx context.Context, slot int, disk store.Volume) error {
	if err := w.machine.Graft(slot, disk); err != nil {
		return err
	}
	_, err := w.machine.Link().MountSlot(ctx, slot, mountPoint(slot), "")
	return err
}

// Add unpacks onto the image the tar file that write writes.
func (w *Workshop) Add(ctx context.Context, write func(io.Writer) error) error {
	return w.explain(w.unpack(ctx, imageSlot, write))
}

func (w *Workshop) unpack(ctx context.Context, slot int, write func(io.Writer) error) error {
	from, to := io.Pipe()
	var writer sync.WaitGroup
	var writeErr error
	writer.Go(func() {
		writeErr = write(to)
		to.CloseWithError(writeErr)
	})
	err := w.machine.Link().Do(ctx, guestlink.Job{
		Request: guestproto.Request{Op: guestproto.OpLayer, Path: mountPoint(slot)},
		Send: func(j *guestproto.Job) error {
			_, err := archive.Send(j, from, archive.Options{KeepOwners: true, KeepAttributes: true})
			return err
		},
	})
	// This ends the writer, if the guest has failed first.
	_ = from.Close()
	writer.Wait()
	if writeErr != nil && !errors.Is(writeErr, io.ErrClosedPipe) {
		return writeErr
	}
	return err
}

// Program is a RUN.
type Program struct {
	// Step needs no Root.
	guestproto.Step
	Mounts []Mount
	// Print is as in guestlink.Step.
	Print func(stream api.Stream, data []byte) error
}

// Mount is a mount of a Program. The Source of a bind mount is a path on Disk, and has no symlinks.
type Mount struct {
	guestproto.StepMount
	// Disk must be durable and held. The program's writes do not change it.
	Disk store.Volume
	// Fill, unless it is nil, writes a tar file that is first unpacked onto the disk.
	Fill func(io.Writer) error
	// Keep, unless it is nil, is given the disk as the program left it, which is held until Keep returns.
	Keep func(store.Volume) error
}

// Result is how a Program ended, and what it did on the network.
type Result struct {
	api.Outcome
	Connections []api.Connection
	// Refused has what the egress rules kept the program from reaching.
	Refused []api.Refusal
}

// Run runs a program on the image.
func (w *Workshop) Run(ctx context.Context, p Program) (result Result, err error) {
	trusted := w.pool.cfg.Trust.ForCommand()
	step := guestlink.Step{Step: p.Step, Certificates: trusted.Certificates, Print: p.Print}
	step.Root = mountPoint(imageSlot)
	step.PrivateCA = trusted.PrivateCA
	// onDisks has the mounts in the order of their slots.
	var onDisks []Mount
	for _, m := range p.Mounts {
		if m.Kind == guestproto.MountBind {
			onDisks = append(onDisks, m)
			slot := imageSlot + len(onDisks)
			if err := w.prepare(ctx, slot, m); err != nil {
				return result, w.explain(err)
			}
			m.Source = path.Join(mountPoint(slot), m.Source)
		}
		step.Mounts = append(step.Mounts, m.StepMount)
	}

	const tally = "step"
	began := time.Now()
	w.machine.Network().StartTally(tally)
	if result.Outcome, err = w.machine.Link().RunStep(ctx, step); err != nil {
		return result, w.explain(err)
	}
	result.Connections = w.machine.Network().TakeTally(tally)
	result.Refused = w.machine.Network().Refusals(began)
	for i, m := range onDisks {
		if err := w.takeOut(ctx, imageSlot+1+i, m.Keep); err != nil {
			return result, w.explain(err)
		}
	}
	return result, nil
}

func (w *Workshop) prepare(ctx context.Context, slot int, m Mount) error {
	if err := w.mount(ctx, slot, m.Disk); err != nil || m.Fill == nil {
		return err
	}
	return w.unpack(ctx, slot, m.Fill)
}

// takeOut empties a slot. keep is as in Mount.
func (w *Workshop) takeOut(ctx context.Context, slot int, keep func(store.Volume) error) error {
	if err := w.machine.Link().UnmountSlot(ctx, slot, mountPoint(slot)); err != nil {
		return err
	}
	if keep != nil {
		content, err := w.machine.StoreSlot(ctx, slot)
		if err != nil {
			return err
		}
		defer content.Release()
		if err := keep(content.Volume()); err != nil {
			return err
		}
	}
	return w.machine.Graft(slot, slots.Empty)
}

// Store makes the image's disk durable as it is now, without what was deleted from it, and adds it to held.
func (w *Workshop) Store(ctx context.Context, held *repo.Holds) (store.Volume, error) {
	content, err := w.machine.StoreSlot(ctx, imageSlot)
	if err != nil {
		return store.Volume{}, w.explain(err)
	}
	defer content.Release()
	disk, err := w.pool.cfg.Repo.WriteVolume(func(writer *store.Writer) (store.Volume, error) {
		return writer.Truncate(content.Volume(), w.diskBytes)
	})
	if err != nil {
		return store.Volume{}, err
	}
	*held = append(*held, disk)
	return disk.Volume(), nil
}

// StoredBytes returns how much the machine has added to the store so far. Any goroutine may call it.
func (w *Workshop) StoredBytes() int64 { return w.machine.Spilled() }

// explain words what the guest could not do as a failure of the build. If the machine has ended, it returns
// why, which says more than the call that failed with it.
func (w *Workshop) explain(err error) error {
	switch {
	case err == nil:
		return nil
	case w.machine.Err() != nil:
		return w.machine.Err()
	case errors.Is(err, guestlink.ErrFull):
		return api.Errorf(api.CodeBuildFailed, "the image's disk is full").WithHint("Build with a larger --disk.")
	case api.CodeOf(err) == api.CodeFileFailed, api.CodeOf(err) == api.CodeNotFound:
		return api.Errorf(api.CodeBuildFailed, "%v", err).WithHint("Compare the instruction with what the image has by then.")
	}
	return err
}

// Close ends the machine.
func (w *Workshop) Close() {
	w.machine.Kill()
	w.end()
}
