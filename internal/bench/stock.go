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

// baseline is the same guest on the same VMM, without Ramet's files and store.
type baseline struct {
	*run
	driver vm.Driver
	spec   vm.StockSpec
	env    []string
	log    printed
	saved  []byte // the link's state at the last snapshot
}

// snapshotStock leaves a snapshot, from which the baseline's other parts start.
func (r *run) snapshotStock(ctx context.Context) error {
	drivers, err := r.Daemon.Drivers(ctx)
	if err != nil {
		return err
	}
	spec := vm.StockSpec{Shape: r.branch.Shape, Disk: filepath.Join(r.dir, "disk"), Snapshot: filepath.Join(r.dir, "snapshot")}
	r.stock = &baseline{run: r, driver: drivers.All[0], spec: spec}
	return r.stock.snapshots(ctx)
}

func (r *run) stockThroughput(ctx context.Context) error {
	return r.stock.withRestored(ctx, func() {}, func(link *guestlink.Session) error { return r.stock.throughput(ctx, link) })
}

// with starts a VM, runs `true` in it, and calls use. started is called once its vCPUs run.
func (b *baseline) with(ctx context.Context, boot *vm.Boot, state guestlink.State, started func(), use func(vm.Stock, *guestlink.Session) error) error {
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
	serving.Go(func() { _ = link.Serve(ctx, v.Dial) }) // its end fails the calls below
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

// snapshots boots the guest, and takes a full snapshot after each `true`.
func (b *baseline) snapshots(ctx context.Context) error {
	img, err := image.Default(ctx, b.Daemon.Cache, nil)
	if err != nil {
		return err
	}
	b.env = img.Config.Env
	if out, err := exec.CommandContext(ctx, "cp", "--sparse=always", "--", img.RootFS, b.spec.Disk).CombinedOutput(); err != nil {
		return fmt.Errorf("copy the image: %w: %s", err, out)
	}
	initramfs, err := img.Initramfs(b.Daemon.Agent, b.driver.Info().Modules...)
	if err != nil {
		return err
	}
	// The disk is synced now, or its writeback would be charged to the snapshots.
	if err := errors.Join(os.Truncate(b.spec.Disk, b.spec.Shape.DiskBytes), eachFile(b.spec.Disk, (*os.File).Sync)); err != nil {
		return err
	}
	boot := &vm.Boot{Kernel: img.Kernel, Initramfs: initramfs}
	return b.with(ctx, boot, guestlink.NewState(), func() {}, func(v vm.Stock, link *guestlink.Session) error {
		return b.repeat("taking stock snapshots", b.Rounds, func() error {
			if err := link.Run(ctx, guestproto.Start{Line: "true", Env: b.env}); err != nil {
				return err
			}
			if err := v.Pause(ctx); err != nil {
				return err
			}
			start := time.Now()
			if err := v.Resume(ctx); err != nil {
				return err
			}
			b.since(stockResume, start)
			return b.snapshot(ctx, v, link)
		})
	})
}

func (b *baseline) snapshot(ctx context.Context, v vm.Stock, link *guestlink.Session) (err error) {
	dir := b.spec.Snapshot
	if err := errors.Join(os.RemoveAll(dir), os.Mkdir(dir, 0o700)); err != nil {
		return err
	}
	start := time.Now()
	if err = v.Pause(ctx); err == nil {
		err = v.Save(ctx)
	}
	if err == nil {
		b.saved, _, err = link.Capture("")
	}
	if err == nil {
		err = v.Resume(ctx)
	}
	if err != nil {
		return err
	}
	b.since(stockPause, start)
	err = eachFile(dir, (*os.File).Sync)
	b.since(stockSynced, start)
	size, sizeErr := diskUse(dir)
	b.add(stockStored, float64(size))
	return errors.Join(err, sizeErr)
}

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

// withRestored is with for the last snapshot, which is in the host's page cache.
func (b *baseline) withRestored(ctx context.Context, started func(), use func(*guestlink.Session) error) error {
	state, err := guestlink.ParseState(b.saved)
	if err != nil {
		return err
	}
	return b.with(ctx, nil, state, started, func(_ vm.Stock, link *guestlink.Session) error { return use(link) })
}

func (b *baseline) restore(ctx context.Context) error {
	b.settle(ctx)
	// The host may have dropped the snapshot from its cache, which would flatter the comparison.
	if err := eachFile(b.spec.Snapshot, func(f *os.File) error { _, err := io.Copy(io.Discard, f); return err }); err != nil {
		return err
	}
	start := time.Now()
	return b.withRestored(ctx, func() { b.since(stockRestore, start) }, func(*guestlink.Session) error {
		b.since(stockFirst, start)
		return nil
	})
}
