// Package simulation drives the real engine on fake VMs through random histories: several callers at
// once, guests that hang, die or power off, stores that fail, stops and crashes. It checks against a
// plain model that no reported work is lost or undone, that nothing runs twice, and that every call ends.
//
// A history follows from its seed. Time is that of testing/synctest, and each step takes a time
// that the seed gives. Only goroutines that race within one instant are left to Go's scheduler,
// which changes about one history in 25, so the command for a replay runs its seed several times.
package simulation

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault"
)

var (
	histories = flag.Uint64("histories", 20, "how many histories to run")
	firstSeed = flag.Uint64("seed", 0, "the seed of the first history")
	show      = flag.Bool("show", false, "print each history, also one that passes")
)

const (
	callers   = 3
	callsEach = 7
	// callLimit is far more than the longest command, with every wait for a hung guest that it can meet.
	callLimit = 15 * time.Minute
)

func TestHistories(t *testing.T) {
	var next atomic.Uint64
	var failed atomic.Bool
	for worker := range runtime.GOMAXPROCS(0) {
		t.Run(fmt.Sprint("worker", worker), func(t *testing.T) {
			t.Parallel()
			defer func() { failed.CompareAndSwap(false, t.Failed()) }()
			for n := next.Add(1); n <= *histories && !failed.Load(); n = next.Add(1) {
				play(t, *firstSeed+n-1)
			}
		})
	}
}

// play runs one history.
func play(t *testing.T, seed uint64) {
	synctest.Test(t, func(t *testing.T) {
		w := &world{t: t, seed: seed, began: time.Now(), up: make(chan struct{}), pending: map[*string]time.Time{}}
		w.lasting = map[string]bool{}
		defer func() {
			if t.Failed() || *show {
				t.Log(w.report())
			}
		}()
		w.run()
	})
}

// report returns what has happened, and the command that has it happen again.
func (w *world) report() string {
	return fmt.Sprintf("%s\nTo replay: go test ./internal/engine/simulation -count 20 -failfast -show -histories 1 -seed %d", strings.Join(w.trace, "\n"), w.seed)
}

// world is one history under way.
type world struct {
	t     *testing.T
	seed  uint64
	began time.Time

	mu sync.Mutex
	model
	daemon  *daemon               // nil between two
	up      chan struct{}         // closed once there is a daemon
	commits map[string]string     // the token of each commit that was reported
	pending map[*string]time.Time // the calls under way
	trace   []string

	flaky atomic.Bool // VMs fail to start
}

// daemon is one life of the engine.
type daemon struct {
	*enginetest.Rig
	crashed bool // so what it says from then on reaches nobody
}

func (w *world) random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(w.seed, stream)) }

func (w *world) run() {
	w.commits = map[string]string{}
	w.open(enginetest.NewHome(w.t))
	first := &caller{world: w, name: "setup", random: w.random(0)}
	for range 1 + first.random.IntN(2) {
		first.spawn(nil)
	}

	calling, callsEnded := context.WithCancel(context.Background())
	var clients, background sync.WaitGroup
	for i := range callers {
		c := &caller{world: w, name: fmt.Sprint("caller", i), random: w.random(uint64(i) + 1)}
		clients.Go(c.run)
	}
	background.Go(func() { w.injectFaults(calling) })
	watching, allEnded := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() { w.watch(watching) })
	clients.Wait()
	callsEnded()
	background.Wait()
	if !w.t.Failed() {
		(&caller{world: w, name: "audit", random: first.random}).audit()
	}
	allEnded()
	watcher.Wait()
}

// open starts a daemon, whose stores work.
func (w *world) open(home *enginetest.Home) {
	home.Files.SetHook(nil)
	rig := enginetest.Open(w.t, home, func(cfg *engine.Config) {
		cfg.SweepBytes = 32 << 10
		_, err := cfg.Catalog.DB().ExecContext(context.Background(), dropCatalogFault)
		enginetest.Must(w.t, err)
	})
	rig.Host.SetHook(w.delay)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.daemon = &daemon{Rig: rig}
	close(w.up)
}

// delay gives each step of a VM a time that follows from the seed and the clock alone.
func (w *world) delay(op enginetest.Op, _ string) error {
	random := w.random(uint64(time.Now().UnixNano()) + uint64(len(op)))
	limit := 20 * time.Millisecond
	if random.IntN(4) == 0 { // wide enough for other calls to fall into
		limit = time.Second
	}
	time.Sleep(between(random, time.Millisecond, limit))
	if op == enginetest.OpStart && w.flaky.Load() {
		return api.Errorf(api.CodeVMFailed, "the VMM does not start")
	}
	return nil
}

func between(random *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(random.Int64N(int64(high-low)))
}

// current waits for a daemon.
func (w *world) current() *daemon {
	for {
		w.mu.Lock()
		d, up := w.daemon, w.up
		w.mu.Unlock()
		if d != nil {
			return d
		}
		<-up
	}
}

// locked calls do with the model.
func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// log and fail are called under the lock.
func (w *world) log(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%11.6f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

func (w *world) fail(format string, args ...any) {
	w.log("WRONG: "+format, args...)
	w.t.Errorf("seed %d: %s", w.seed, fmt.Sprintf(format, args...))
}

// errCrashed is what a caller gets whose daemon crashes.
var errCrashed = api.Errorf(api.CodeUnavailable, "the daemon crashed")

// call makes one call, as a request to the daemon would. do must change nothing in the
// model, since the daemon may crash before its answer reaches the caller.
func (w *world) call(what string, do func(ctx context.Context, o *engine.Org) error) error {
	d := w.current()
	ctx, leave, err := d.Engine.Gate.Enter(d.Ctx, api.DefaultOrg)
	if err != nil {
		return err
	}
	defer leave()
	w.locked(func() {
		w.pending[&what] = time.Now()
		w.log("%s", what)
	})
	err = do(ctx, d.Org)
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.pending, &what)
	if d.crashed {
		err = errCrashed
	} else if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil {
		w.log("%s: ok", what)
		return nil
	}
	typed := fault.Explain(err)
	if typed.Code == api.CodeInternal && !strings.Contains(typed.Message, catalogFault) && !errors.Is(err, context.Canceled) {
		w.fail("%s gave an error without a code: %v", what, err)
	}
	w.log("%s: %s", what, typed.Code)
	if *show {
		w.log("    %s", typed.Message)
	}
	return typed
}

// watch checks what must hold at every instant, until ctx ends. It also resumes suspended
// branches in the end, since their callers wait for that by design.
func (w *world) watch(ctx context.Context) {
	for random := w.random(100); sleep(ctx, between(random, 10*time.Second, 30*time.Second)); {
		d := w.current()
		var lines []*line
		w.locked(func() {
			lines = slices.Clone(w.lines)
			for what := range maps.Keys(w.pending) {
				if time.Since(w.pending[what]) > callLimit { // nothing can make it return, so the test cannot either
					w.fail("a call never ends: %s", *what)
					panic(w.report())
				}
			}
			owners := map[string]bool{}
			for _, m := range d.Host.Live() {
				if m.Branch() != "" && owners[m.Branch()] {
					w.fail("a branch has two VMs")
				}
				owners[m.Branch()] = true
			}
		})
		for _, l := range lines {
			if b, err := d.Branches.Get(d.Ctx, l.id); err == nil && b.State == api.StateSuspended {
				_ = (&caller{world: w, name: "watcher"}).resume(l) // the next look tries again
			}
		}
	}
}

// sleep reports false if ctx ends first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
