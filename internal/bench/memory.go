package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime/debug"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// movers are the programs through which output and files pass.
var movers = [...]string{"daemon", "client", "agent"}

func peaks(name, under string) (all [len(movers)]Quantity) {
	for i, part := range movers {
		all[i] = measured(part+"_peak_"+name, "the "+part+"'s peak memory under "+under, Bytes)
	}
	return all
}

// memory shows whether a program holds on to the bytes that pass through it.
func (r *run) memory(ctx context.Context) error {
	return r.with(ctx, api.Shape{}, func(branch string) error {
		size, into := r.Bytes, smallPeaks
		return r.repeat("printing and writing a file", 2, func() error {
			defer func() { size, into = 8*size, largePeaks }()
			return r.peaksUnder(ctx, branch, size, into)
		})
	})
}

// peaksUnder writes a file that does not compress, and has the guest print it.
func (r *run) peaksUnder(ctx context.Context, branch string, size int64, into [len(movers)]Quantity) error {
	var err error
	pids := []int{r.daemon, os.Getpid()}
	debug.FreeOSMemory()
	for _, pid := range pids {
		err = errors.Join(err, resetPeak(pid))
	}
	if err != nil {
		return err
	}
	if _, err := r.client.WriteFile(ctx, branch, "/data", io.LimitReader(rand.NewChaCha8([32]byte{byte(size >> 20)}), size), ramet.KeepMode); err != nil {
		return err
	}
	exec, err := r.client.Exec(ctx, branch, api.ExecRequest{Command: "cat /data"})
	if err == nil {
		_, err = exec.Frames(ctx, 0, ramet.WriteTo(io.Discard, io.Discard))
	}
	if err != nil {
		return err
	}
	for i, pid := range pids {
		peak, err := peakMemory(pid)
		if err != nil {
			return err
		}
		r.add(into[i], peak)
	}
	result, err := r.client.Run(ctx, branch, api.ExecRequest{Command: "grep VmHWM /proc/1/status"})
	var kib float64
	if err == nil {
		_, err = fmt.Sscanf(string(result.Stdout), "VmHWM: %f", &kib)
	}
	r.add(into[2], kib*1024)
	return err
}

// store fills a disk with pages that all differ, and notes the daemon's peak at
// the middle and at the end, by when its caches are full. The pages are mostly
// zeros, since what the daemon keeps for one does not depend on its size.
func (r *run) store(ctx context.Context) error {
	const quarters = 4
	pages := r.Store / quarters / 4096
	return r.with(ctx, api.Shape{DiskBytes: r.Store*5/4&^(1<<30-1) + 10<<30}, func(branch string) error {
		quarter := int64(0)
		return r.repeat("storing pages", quarters, func() error {
			quarter++
			line := fmt.Sprintf(`perl -e 'print pack("Q x4088", $_) for %d..%d' | dd of=/%d bs=1M iflag=fullblock oflag=direct`, quarter*pages, (quarter+1)*pages-1, quarter)
			err := resetPeak(r.daemon)
			if err == nil {
				_, err = r.shell(ctx, branch, line)
			}
			peak, peakErr := peakMemory(r.daemon)
			switch quarter {
			case quarters:
				r.add(storePeak, peak)
				r.add(storeScaled, peak+max(0, peak-r.percentile(storeHalfPeak, 50))*max(0, 2*float64(100<<30-r.Store)/float64(r.Store)))
			case quarters / 2:
				r.add(storeHalfPeak, peak)
			}
			return errors.Join(err, peakErr)
		})
	})
}
