// Package simulation drives the real engine on fake VMs through random histories: several callers at
// once, guests that hang, die or power off, stores that fail, stops and crashes. It checks against a
// plain model that no reported work is lost or undone, that nothing runs twice, and that every call ends.
//
// A history follows from its seed. Time is that of testing/synctest, and each step takes a time
// that the seed gives. Only goroutines that race within one instant are left to Go's scheduler,
// which changes about one history in 25, so the command for a replay runs its seed several times.
//
// Start with world.run. The calls are in caller_test.go and commands_test.go, the faults in
// faults_test.go, and the model in model_test.go.
package simulation

import (
	"context"
	"errors"
	"flag"
	"fmt"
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
	show      = flag.Bool("show", false, "print each history, even if it passes")
)

const (
	callers        = 3
	callsPerCaller = 7
	// callLimit is how long a call may take before it counts as stuck. It is far more than the
	// longest command takes, even with every wait for a hung guest that the command can meet.
	callLimit = 15 * time.Minute
)

// Each goroutine of a history draws from its own stream of random numbers, so that what it draws does
// not depend on the others. Changing a stream's number changes the history of every seed.
const (
	setupStream       = 0
	firstCallerStream = 1
	watcherStream     = 100
	faultStream       = 200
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
		w := &world{
			t:       t,
			seed:    seed,
			began:   time.Now(),
			model:   model{lasting: map[string]bool{}},
			up:      make(chan struct{}),
			commits: map[string]string{},
			pending: map[*string]time.Time{},
		}
		defer func() {
			if t.Failed() || *show {
				t.Log(w.report())
			}
		}()
		w.run()
	})
}

// report returns the history's trace, and the command that replays the history.
func (w *world) report() string {
	const replay = "go test ./internal/engine/simulation -count 20 -failfast -show -histories 1 -seed"
	return fmt.Sprintf("%s\nTo replay: %s %d", strings.Join(w.trace, "\n"), replay, w.seed)
}

// world is one history under way.
type world struct {
	t     *testing.T
	seed  uint64
	began time.Time

	// mu guards the fields from model to trace.
	mu sync.Mutex
	model
	// daemon is nil between the end of one daemon and the start of the next.
	daemon *daemon
	// up is closed once daemon is set.
	up chan struct{}
	// commits maps the id of each commit that a caller was told of to the token of its work.
	commits map[string]string
	// pending has the start of each call under way. The key points to the call's description.
	pending map[*string]time.Time
	trace   []string

	// startsFail is true while no VM can start.
	startsFail atomic.Bool
}

// daemon is one run of the engine, from its start until it stops or crashes.
type daemon struct {
	*enginetest.Rig
	// crashed is true once the daemon's answers no longer reach callers. world.mu guards it.
	crashed bool
}

// random returns one of the seed's streams of random numbers, from its beginning.
func (w *world) random(stream uint64) *rand.Rand { return rand.New(rand.NewPCG(w.seed, stream)) }

// run spawns the first branches, lets the callers and the faults loose on them, and audits what is left.
func (w *world) run() {
	w.open(enginetest.NewHome(w.t))
	first := &caller{world: w, name: "setup", random: w.random(setupStream)}
	for range 1 + first.random.IntN(2) {
		first.spawn(nil)
	}

	calling, callsEnded := context.WithCancel(context.Background())
	var clients, background sync.WaitGroup
	for i := range callers {
		c := &caller{world: w, name: fmt.Sprint("caller", i), random: w.random(firstCallerStream + uint64(i))}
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
		auditor := &caller{world: w, name: "audit", random: first.random}
		auditor.audit()
	}
	allEnded()
	watcher.Wait()
}

// open starts a daemon on a home, after clearing any fault of its disk or its catalog.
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

// delay is the hook for every step of a VM. The time that it takes depends only on the seed, the step
// and the clock, and not on the order in which goroutines run.
func (w *world) delay(op enginetest.Op, _ string) error {
	random := w.random(uint64(time.Now().UnixNano()) + uint64(len(op)))
	limit := 20 * time.Millisecond
	if random.IntN(4) == 0 {
		// Some steps are long enough for other calls to arrive during them.
		limit = time.Second
	}
	time.Sleep(between(random, time.Millisecond, limit))
	if op == enginetest.OpStart && w.startsFail.Load() {
		return api.Errorf(api.CodeVMFailed, "the VMM does not start")
	}
	return nil
}

func between(random *rand.Rand, low, high time.Duration) time.Duration {
	return low + time.Duration(random.Int64N(int64(high-low)))
}

// awaitDaemon returns the running daemon, and waits for the next daemon if none is running.
func (w *world) awaitDaemon() *daemon {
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

// locked calls do while it holds mu.
func (w *world) locked(do func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	do()
}

// log adds a line to the trace. The caller holds mu.
func (w *world) log(format string, args ...any) {
	w.trace = append(w.trace, fmt.Sprintf("%11.6f ", time.Since(w.began).Seconds())+fmt.Sprintf(format, args...))
}

// fail fails the test, and marks the place in the trace. The caller holds mu.
func (w *world) fail(format string, args ...any) {
	w.log("WRONG: "+format, args...)
	w.t.Errorf("seed %d: %s", w.seed, fmt.Sprintf(format, args...))
}

// errCrashed replaces the result of a call during which the daemon crashed.
var errCrashed = api.Errorf(api.CodeUnavailable, "the daemon crashed")

// call runs do as one request to the daemon, traces it, and returns the error that a client would see.
// An error without a code fails the test, unless an injected fault or a cancellation explains it. do
// must change nothing in the model, since the daemon may crash before its answer reaches the caller.
func (w *world) call(what string, do func(ctx context.Context, o *engine.Org) error) error {
	d := w.awaitDaemon()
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
	expected := strings.Contains(typed.Message, catalogFault) || errors.Is(err, context.Canceled)
	if typed.Code == api.CodeInternal && !expected {
		w.fail("%s gave an error without a code: %v", what, err)
	}
	w.log("%s: %s", what, typed.Code)
	if *show {
		w.log("    %s", typed.Message)
	}
	return typed
}

// watch checks the invariants now and then, until ctx ends. It also resumes suspended branches, since
// a caller who follows a command on a suspended branch would otherwise wait forever.
func (w *world) watch(ctx context.Context) {
	random := w.random(watcherStream)
	watcher := &caller{world: w, name: "watcher"}
	for sleep(ctx, between(random, 10*time.Second, 30*time.Second)) {
		d := w.awaitDaemon()
		var branches []*branchModel
		w.locked(func() {
			branches = slices.Clone(w.branches)
			w.checkNoCallIsStuck()
			w.checkOneVMPerBranch(d)
		})
		for _, b := range branches {
			if shown, err := d.Branches.Get(d.Ctx, b.id); err == nil && shown.State == api.StateSuspended {
				// If this fails, the next round tries again.
				_ = watcher.resume(b)
			}
		}
	}
}

// checkNoCallIsStuck panics if a call has taken longer than callLimit. Nothing can make such a call
// return, so the test could not end in any other way. The caller holds mu.
func (w *world) checkNoCallIsStuck() {
	for what, began := range w.pending {
		if time.Since(began) > callLimit {
			w.fail("a call never ends: %s", *what)
			panic(w.report())
		}
	}
}

// checkOneVMPerBranch fails the test if a branch has two living VMs. The caller holds mu.
func (w *world) checkOneVMPerBranch(d *daemon) {
	hasVM := map[string]bool{}
	for _, m := range d.Host.Live() {
		if m.Branch() != "" && hasVM[m.Branch()] {
			w.fail("a branch has two VMs")
		}
		hasVM[m.Branch()] = true
	}
}

// sleep waits for d and reports true, or reports false as soon as ctx ends.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
