package bench

import (
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime/debug"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// transferPrograms are the programs through which output and files pass.
var transferPrograms = [...]string{"daemon", "client", "agent"}

// peaks holds the peak memory of each of transferPrograms, in the same order.
type peaks [len(transferPrograms)]Quantity

func peaksOf(name, under string) (all peaks) {
	for i, program := range transferPrograms {
		all[i] = measured(program+"_peak_"+name, "the "+program+"'s peak memory under "+under, Bytes)
	}
	return all
}

// memory shows whether a program holds on to the bytes that pass through it, by comparing its peak
// under two sizes of transfer.
func (r *run) memory(ctx context.Context) error {
	transfers := []struct {
		size int64
		into peaks
	}{{r.Bytes, smallPeaks}, {8 * r.Bytes, largePeaks}}
	return r.withBranch(ctx, api.Shape{}, func(branch string) error {
		return r.repeat("printing and writing a file", len(transfers), func(i int) error {
			return r.peaksUnder(ctx, branch, transfers[i].size, transfers[i].into)
		})
	})
}

// peaksUnder records each program's peak memory while size bytes go into the guest and out again.
func (r *run) peaksUnder(ctx context.Context, branch string, size int64, into peaks) error {
	// This process is the client.
	onHost := []int{r.daemonPID, os.Getpid()}
	debug.FreeOSMemory()
	for _, pid := range onHost {
		if err := resetPeak(pid); err != nil {
			return err
		}
	}
	if err := r.writeAndPrint(ctx, branch, size); err != nil {
		return err
	}
	for i, pid := range onHost {
		peak, err := peakMemory(pid)
		if err != nil {
			return err
		}
		r.add(into[i], peak)
	}
	peak, err := r.agentPeak(ctx, branch)
	r.add(into[len(onHost)], peak)
	return err
}

// writeAndPrint writes a file that does not compress, and has the guest print it.
func (r *run) writeAndPrint(ctx context.Context, branch string, size int64) error {
	content := io.LimitReader(rand.NewChaCha8([32]byte{byte(size >> 20)}), size)
	if _, err := r.client.WriteFile(ctx, branch, "/data", content, ramet.KeepMode); err != nil {
		return err
	}
	exec, err := r.client.Exec(ctx, branch, api.ExecRequest{Command: "cat /data"})
	if err != nil {
		return err
	}
	_, err = exec.Frames(ctx, 0, ramet.WriteTo(io.Discard, io.Discard))
	return err
}

// agentPeak returns the peak memory of the agent, which is the guest's process 1, in bytes.
func (r *run) agentPeak(ctx context.Context, branch string) (float64, error) {
	result, err := r.client.Run(ctx, branch, api.ExecRequest{Command: "grep VmHWM /proc/1/status"})
	if err != nil {
		return 0, err
	}
	var kib float64
	_, err = fmt.Sscanf(string(result.Stdout), "VmHWM: %f", &kib)
	return kib * 1024, err
}

// store fills a disk in four quarters with pages that all differ. It records the daemon's peak
// memory in the second quarter and in the last, by when the daemon's caches are full.
func (r *run) store(ctx context.Context) error {
	const quarters, gib = 4, 1 << 30
	pages := r.Store / quarters / 4096
	// The disk has room to spare, and is a whole number of GiB.
	diskBytes := (r.Store*5/4)&^(gib-1) + 10*gib
	return r.withBranch(ctx, api.Shape{DiskBytes: diskBytes}, func(branch string) error {
		return r.repeat("storing pages", quarters, func(round int) error {
			quarter := int64(round + 1)
			peak, err := r.storePages(ctx, branch, quarter, pages)
			if err != nil {
				return err
			}
			switch quarter {
			case quarters / 2:
				r.add(storeHalfPeak, peak)
			case quarters:
				r.add(storePeak, peak)
				// The growth over the second half is extended in a straight line to 100 GiB.
				growth := max(0, peak-r.percentile(storeHalfPeak, 50))
				halvesToGo := max(0, 2*float64(100*gib-r.Store)/float64(r.Store))
				r.add(storeScaled, peak+growth*halvesToGo)
			}
			return nil
		})
	})
}

// storePages writes the nth batch of pages to the disk, and returns the daemon's peak memory
// meanwhile. Each page holds its number and is otherwise zeros, since what the daemon keeps in
// memory for a page does not depend on its content.
func (r *run) storePages(ctx context.Context, branch string, n, pages int64) (peak float64, err error) {
	if err := resetPeak(r.daemonPID); err != nil {
		return 0, err
	}
	const format = `perl -e 'print pack("Q x4088", $_) for %d..%d' | dd of=/%d bs=1M iflag=fullblock oflag=direct`
	if _, err := r.shell(ctx, branch, fmt.Sprintf(format, n*pages, (n+1)*pages-1, n)); err != nil {
		return 0, err
	}
	return peakMemory(r.daemonPID)
}
