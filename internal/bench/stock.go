package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/machine/image"
	"github.com/ramet-vm/ramet/internal/machine/vm"
)

// baseline measures the same guest on the same VMM, without Ramet's files and store.
type baseline struct {
	*run
	driver vm.Driver
	spec   vm.StockSpec
	env    []string
	log    outputLog
	// linkState is the state of the link to the agent at the last snapshot.
	linkState []byte
}

// snapshotStock sets the baseline up and measures its snapshots. It leaves the last snapshot, from
// which the baseline's other parts start.
func (r *run) snapshotStock(ctx context.Context) error {
	drivers, err := r.Daemon.Drivers(ctx)
	if err != nil {
		return err
	}
	spec := vm.StockSpec{
		Shape:    r.branch.Shape,
		Disk:     filepath.Join(r.dir, "disk"),
		Snapshot: filepath.Join(r.dir, "snapshot"),
	}
	r.stock = &baseline{run: r, driver: drivers.All[0], spec: spec}
	return r.stock.snapshots(ctx)
}

func (r *run) stockThroughput(ctx context.Context) error {
	return r.stock.withRestored(ctx, func() {}, func(link *guestlink.Session) error {
		return r.stock.throughput(ctx, link)
	})
}

// withVM starts a VM, runs `true` in it, calls use, and kills the VM. It boots a kernel, or loads
// the last snapshot if boot is nil. started is called as soon as the vCPUs run.
func (b *baseline) withVM(
	ctx context.Context, boot *vm.Boot, state guestlink.State,
	started func(), use func(vm.Stock, *guestlink.Session) error,
) error {
	spec := b.spec
	spec.Boot = boot
	v, err := b.driver.StartStock(ctx, spec)
	if err != nil {
		return fmt.Errorf("the stock baseline: %w", err)
	}
	defer v.Kill()
	started()
	ctx, cancel := context.WithCancel(ctx)
	link := guestlink.New(state, &b.log, func() {})
	var serving sync.WaitGroup
	// If Serve fails, so do the calls on the link below.
	serving.Go(func() { _ = link.Serve(ctx, v.Dial) })
	defer serving.Wait()
	defer cancel()
	if err := link.Identify(ctx, "stock", false); err != nil {
		return err
	}
	if err := link.Run(ctx, guestproto.Start{Line: "true", Env: b.env}); err != nil {
		return err
	}
	return use(v, link)
}

// snapshots boots the guest, and in each round takes a full snapshot after `true`.
func (b *baseline) snapshots(ctx context.Context) error {
	img, err := image.Default(ctx, b.Daemon.Cache, nil)
	if err != nil {
		return err
	}
	b.env = img.Config.Env
	if err := b.makeDisk(ctx, img); err != nil {
		return err
	}
	initramfs, err := img.Initramfs(b.Daemon.Agent, b.driver.Info().Modules...)
	if err != nil {
		return err
	}
	boot := &vm.Boot{Kernel: img.Kernel, Initramfs: initramfs}
	return b.withVM(ctx, boot, guestlink.NewState(), func() {}, func(v vm.Stock, link *guestlink.Session) error {
		return b.repeat("taking stock snapshots", b.Rounds, func(int) error {
			if err := link.Run(ctx, guestproto.Start{Line: "true", Env: b.env}); err != nil {
				return err
			}
			if err := b.timeResume(ctx, v); err != nil {
				return err
			}
			return b.snapshot(ctx, v, link)
		})
	})
}

// makeDisk copies the image to a raw file of the shape's size.
func (b *baseline) makeDisk(ctx context.Context, img *image.Image) error {
	cp := exec.CommandContext(ctx, "cp", "--sparse=always", "--", img.RootFS, b.spec.Disk)
	if out, err := cp.CombinedOutput(); err != nil {
		return fmt.Errorf("copy the image: %w: %s", err, out)
	}
	if err := os.Truncate(b.spec.Disk, b.spec.Shape.DiskBytes); err != nil {
		return err
	}
	// Without this sync, the disk's writeback would count towards the snapshots' times.
	return eachFile(b.spec.Disk, (*os.File).Sync)
}

// timeResume pauses the VM, and times the VMM's call to resume it.
func (b *baseline) timeResume(ctx context.Context, v vm.Stock) error {
	if err := v.Pause(ctx); err != nil {
		return err
	}
	start := time.Now()
	if err := v.Resume(ctx); err != nil {
		return err
	}
	b.since(stockResume, start)
	return nil
}

// snapshot replaces the last snapshot, and records its pause, its time until it is synced, and its
// size.
func (b *baseline) snapshot(ctx context.Context, v vm.Stock, link *guestlink.Session) (err error) {
	dir := b.spec.Snapshot
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return err
	}
	start := time.Now()
	if err := v.Pause(ctx); err != nil {
		return err
	}
	if err := v.Save(ctx); err != nil {
		return err
	}
	if b.linkState, _, err = link.Capture(""); err != nil {
		return err
	}
	if err := v.Resume(ctx); err != nil {
		return err
	}
	b.since(stockPause, start)
	if err := eachFile(dir, (*os.File).Sync); err != nil {
		return err
	}
	b.since(stockSynced, start)
	size, err := diskUse(dir)
	b.add(stockStored, float64(size))
	return err
}

// eachFile opens every file at or under root, and calls use with it.
func eachFile(root string, use func(*os.File) error) error {
	return filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		return errors.Join(use(f), f.Close())
	})
}

// withRestored calls withVM for a VM that is loaded from the last snapshot.
func (b *baseline) withRestored(ctx context.Context, started func(), use func(*guestlink.Session) error) error {
	state, err := guestlink.ParseState(b.linkState)
	if err != nil {
		return err
	}
	return b.withVM(ctx, nil, state, started, func(_ vm.Stock, link *guestlink.Session) error { return use(link) })
}

// restore times loading the last snapshot from the host's page cache, and the first command after
// that.
func (b *baseline) restore(ctx context.Context) error {
	b.settle(ctx)
	// The host may have dropped the snapshot from its page cache, which would flatter Ramet in the
	// comparison.
	readIntoCache := func(f *os.File) error {
		_, err := io.Copy(io.Discard, f)
		return err
	}
	if err := eachFile(b.spec.Snapshot, readIntoCache); err != nil {
		return err
	}
	start := time.Now()
	return b.withRestored(ctx, func() { b.since(stockRestore, start) }, func(*guestlink.Session) error {
		b.since(stockFirst, start)
		return nil
	})
}
