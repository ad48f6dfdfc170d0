package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"runtime/debug"

	"github.com/prometheus/procfs"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// movers are the programs through which output and files pass.
var movers = [...]string{"daemon", "client", "agent"}

func peaks(name, under string) (all [len(movers)]Quantity) {
	for i, part := range movers {
		all[i] = Quantity{part + "_peak_" + name, "the " + part + "'s peak memory under " + under, Bytes}
	}
	return all
}

// memory shows whether a program holds on to the bytes that pass through it.
func (r *run) memory(ctx context.Context) error {
	branch, err := r.client.Spawn(ctx, api.SpawnRequest{})
	if err != nil {
		return err
	}
	size, into := r.Bytes, smallPeaks
	if err := r.repeat("printing and writing a file", 2, func() error {
		defer func() { size, into = 8*size, largePeaks }()
		return r.peaksUnder(ctx, branch.ID, size, into)
	}); err != nil {
		return err
	}
	_, err = r.client.Release(ctx, branch.ID)
	return err
}

// peaksUnder writes a file that does not compress, and has the guest print it.
func (r *run) peaksUnder(ctx context.Context, branch string, size int64, into [len(movers)]Quantity) error {
	status, err := r.client.Status(ctx)
	pids := []int{status.PID, os.Getpid()}
	debug.FreeOSMemory()
	for _, pid := range pids {
		const resetPeak = "5"
		err = errors.Join(err, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte(resetPeak), 0))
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
		var seen procfs.ProcStatus
		p, err := procfs.NewProc(pid)
		if err == nil {
			seen, err = p.NewStatus()
		}
		if err != nil {
			return err
		}
		r.add(into[i], float64(seen.VmHWM))
	}
	result, err := r.client.Run(ctx, branch, api.ExecRequest{Command: "grep VmHWM /proc/1/status"})
	var kib float64
	if err == nil {
		_, err = fmt.Sscanf(string(result.Stdout), "VmHWM: %f", &kib)
	}
	r.add(into[2], kib*1024)
	return err
}
