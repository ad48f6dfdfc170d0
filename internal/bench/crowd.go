package bench

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/ramet-vm/ramet/api"
)

const (
	sharedMiB = 1024
	idleTime  = 10 * time.Second
)

// crowd measures many forks of one commit: their memory, their wakes, and their rest.
func (r *run) crowd(ctx context.Context) error {
	var forks []api.Branch
	var before float64
	err := r.with(ctx, api.Shape{}, func(branch string) error {
		_, err := r.shell(ctx, branch, fill("shared", sharedMiB))
		if err == nil {
			_, err = r.client.Hibernate(ctx, branch)
		}
		if before = r.resident(); err == nil {
			forks, err = r.client.ForkMany(ctx, branch, r.Crowd, api.ForkOptions{})
		}
		return err
	})
	each := func(step string, atOnce int, forks []api.Branch, do func(id string) error) {
		var group errgroup.Group
		group.SetLimit(atOnce)
		for i := 0; i < len(forks) && err == nil; i++ {
			r.Progress(api.Task{Step: step, Done: i, Total: len(forks)})
			group.Go(func() error { return do(forks[i].ID) })
		}
		if failure := group.Wait(); err == nil {
			err = failure
		}
	}
	all := func(step string, call func(context.Context, any) (api.Branch, error)) {
		each(step, runtime.NumCPU(), forks, func(id string) error { _, err := call(ctx, id); return err })
	}
	wake := func(q Quantity, atOnce int, forks []api.Branch) {
		r.settle(ctx)
		used := r.cpu()
		each("waking", atOnce, forks, func(id string) error { _, err := r.shell(ctx, id, "true"); return err })
		r.settle(ctx)
		r.add(q, (r.cpu()-used).Seconds()*1000/float64(len(forks)))
	}

	each("reading shared memory", runtime.NumCPU(), forks, func(id string) error {
		_, err := r.shell(ctx, id, "dd if=/ram/shared of=/dev/null bs=64K")
		return err
	})
	r.add(forkMemory, (r.resident()-before-sharedMiB<<20)/float64(r.Crowd))
	all("hibernating", r.client.Hibernate)
	if err != nil {
		return err
	}
	r.settle(ctx)
	r.add(idleHibernated, r.share(ctx, idleTime)/float64(r.Crowd))
	for i := range min(r.Rounds, r.Crowd) {
		wake(wakeAlone, 1, forks[i:i+1])
		if i == 0 {
			r.add(idleRunning, r.share(ctx, idleTime))
		}
		if err == nil { // it keeps its memory, so that each takes fresh pages, as in a crowd
			_, err = r.client.Suspend(ctx, forks[i].ID)
		}
	}
	all("hibernating", r.client.Hibernate)
	wake(wakeTogether, r.Crowd, forks)
	all("releasing", r.client.Release)
	return err
}
