package branch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
)

var (
	errAction = errors.New("the action failed")
	errDied   = errors.New("the VM died")
)

// fakeRunner stands in for package runner. It carries out effects on a make-believe VM, and checks
// each effect against the package's rules.
type fakeRunner struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	trace  []string

	state   State
	now     time.Time
	lastID  uint64
	waiting map[uint64]Verb // The requests that have no reply yet.
	woke    map[uint64]bool // The requests that have caused a Load.

	// These fields say what is really so, for comparison with what the state machine believes.
	current             Do // Zero while no action is under way.
	vm                  VM // Zero while there is no VM.
	paused, dead, stale bool
	hasSeat             bool
	ownWakes            int // How often the branch has woken itself since the last request or save.
	active              time.Duration
	released            bool // A release was answered with success.
}

func TestRandomEvents(t *testing.T) {
	for seed := range uint64(3000) {
		phase := []api.State{api.StateCreating, api.StateHibernated}[seed%2]
		f := &fakeRunner{
			t:       t,
			seed:    seed,
			random:  rand.New(rand.NewPCG(seed, 0)),
			state:   New(phase, 0),
			now:     time.Unix(0, 0),
			waiting: map[uint64]Verb{},
			woke:    map[uint64]bool{},
			hasSeat: phase == api.StateCreating,
		}
		for range 100 {
			switch n := f.random.IntN(100); {
			case n < 25:
				f.request()
			case n < 33:
				f.die()
			case n < 36 && f.vm > 1:
				// The death of an earlier VM is reported late.
				f.step(Died{VM: f.vm - 1, Ending: Rebooted, Cause: errors.New("an old VM died")})
			case f.current.Action != "":
				f.finish()
			}
		}
		for left := 1000; f.current.Action != ""; left-- {
			f.check(left > 0, "the branch never comes to rest")
			// The branch must come to rest even if every VM dies.
			f.die()
			f.finish()
		}
	}
}

func (f *fakeRunner) die() {
	if f.vm != 0 && f.current.Action != Replace {
		endings := []Ending{Lost, Crashed, Killed, Rebooted, PoweredOff}
		f.dead = true
		f.step(Died{VM: f.vm, Ending: endings[f.random.IntN(len(endings))], Cause: errDied})
	}
}

func (f *fakeRunner) check(ok bool, format string, args ...any) {
	if !ok {
		f.t.Fatalf("seed %d: %s, after\n%s", f.seed, fmt.Sprintf(format, args...), strings.Join(f.trace, "\n"))
	}
}

func (f *fakeRunner) request() {
	verb := verbs[f.random.IntN(len(verbs))]
	if verb.releases() && f.random.IntN(4) > 0 {
		// Releases are made rare, or most branches would end early.
		verb = Use
	}
	f.lastID++
	f.ownWakes = 0
	f.waiting[f.lastID] = verb
	f.step(Request{ID: f.lastID, Verb: verb})
}

func (f *fakeRunner) finish() {
	do := f.current
	f.current = Do{}
	f.now = f.now.Add(time.Second)
	if f.vm != 0 {
		f.active += time.Second
	}
	end := Finished{At: f.now}
	if f.random.IntN(5) == 0 {
		end.Err = errAction
	}
	sometimes := f.random.IntN(3) == 0
	action := do.Action
	ok := end.Err == nil
	switch {
	case action == Load, action == Replace:
		f.setVM(do.VM)
		if !ok {
			f.vm = 0
			end.Unbootable = sometimes
		}
	case action == Recover, ok && (action == Sleep || action == Destroy):
		f.setVM(0)
		end.CommandsGoOn = action == Recover && !sometimes
	case action == AwaitGuest && !ok:
		f.dead = true
	case action == Destroy && f.vm != 0:
		// A Destroy that fails has already killed the VM.
		f.current = do
		f.die()
		f.current = Do{}
	case ok && (action == Pause || action == Unpause):
		f.paused = action == Pause
	case ok && (action == CommitEndedCommands || action == BringHeadUpToDate || action == ServeAsIs) && f.vm != 0:
		end.Saved = true
		end.HeadReplaced = sometimes
		f.stale = sometimes
		f.ownWakes = 0
	}
	f.step(end)
}

func (f *fakeRunner) setVM(vm VM) {
	f.vm = vm
	f.paused = false
	f.dead = false
	f.stale = false
}

// step applies an event, and checks that Step is pure and that its effects and next state are right.
func (f *fakeRunner) step(event Event) {
	f.trace = append(f.trace, fmt.Sprintf("%T%v", event, event))
	// Spare capacity is where an append to a shared queue would show.
	given := f.state
	given.queue = slices.Grow(given.queue, 2)
	memory := given.queue[:cap(given.queue)]
	before := slices.Clone(memory)
	next, effects := Step(given, event)
	f.check(slices.Equal(memory, before), "Step changed the state that it was given")
	again, same := Step(given, event)
	f.check(reflect.DeepEqual(next, again) && slices.Equal(effects, same), "Step gave two answers")

	f.state = next
	for _, effect := range effects {
		f.trace = append(f.trace, "    "+describe(effect))
		switch e := effect.(type) {
		case Do:
			f.start(e)
		case Cancel:
			f.check(f.current.Action != "" && f.current.Action != Destroy, "%q was cancelled", f.current.Action)
			f.check(!e.Kill || errors.Is(e.Cause, ErrReleased), "a VM was killed for %v", e.Cause)
		case FreeSeat:
			f.check(f.hasSeat && f.vm == 0, "a seat was freed; has a seat: %t, VM: %d", f.hasSeat, f.vm)
			f.hasSeat = false
		case Reply:
			f.answer(e)
		}
	}
	f.checkState()
}

// checkState compares the state machine's view of the branch with what is really so.
func (f *fakeRunner) checkState() {
	if f.current.Action == "" {
		f.check(len(f.waiting) == 0, "idle, with %v unanswered", f.waiting)
		f.check(!f.dead && !f.stale, "idle, with a dead or stale VM")
		f.check(f.hasSeat == (f.vm != 0), "idle; has a seat: %t, VM: %d", f.hasSeat, f.vm)
	}
	phase := f.state.Phase
	needsVM := phase == api.StateRunning || phase == api.StateSuspended
	f.check(phase == api.StateResuming || (f.vm != 0) == needsVM, "%s, with the VM %d", phase, f.vm)
	f.check(f.paused == (phase == api.StateSuspended), "%s, paused: %t", phase, f.paused)
	f.check(f.released == (phase == api.StateReleased), "%s, with a release answered: %t", phase, f.released)
	f.check(f.state.Active(f.now) == f.active, "active for %v, not %v", f.state.Active(f.now), f.active)
}

func (f *fakeRunner) start(do Do) {
	f.check(f.current.Action == "", "%s began during %s", do.Action, f.current.Action)
	f.check(!f.released, "%s began after a release was answered", do.Action)
	f.check(!f.stale || do.Action == Replace || do.Action == Destroy, "%s began on a VM that is not the head's", do.Action)
	f.current = do
	verb, waits := f.waiting[do.For.ID]
	f.check(waits || do.For.ID == 0, "%s is for request %d", do.Action, do.For.ID)
	switch do.Action {
	case Load:
		f.check(f.vm == 0, "a second VM was loaded")
		wakes := !waits || verb == Use || verb == Resume || verb == Commit
		f.check(wakes || f.state.Phase == api.StateCreating, "%s woke the branch", verb)
		f.check(!f.woke[do.For.ID], "request %d woke the branch twice", do.For.ID)
		f.woke[do.For.ID] = waits
		f.hasSeat = true
		if !waits {
			f.ownWakes++
			f.check(f.ownWakes == 1, "the branch woke itself again, though it has saved nothing")
		}
	case Replace:
		f.check(f.stale && f.hasSeat, "a VM was replaced; stale: %t, has a seat: %t", f.stale, f.hasSeat)
	case Recover:
		f.check(f.dead && do.Death.VM == f.vm, "a recovery began for a VM that did not die")
	case Destroy:
		f.check(verb.releases(), "%s destroyed the branch", verb)
	case ServeAsIs:
		f.check(verb == UseAsIs, "%s was served as a UseAsIs", verb)
	case WriteIfStale, UndoBoot, BringHeadUpToDate:
		f.check(!f.dead, "%s began before a recovery", do.Action)
	default:
		f.check(f.vm != 0 && !f.dead, "%s began without a living VM", do.Action)
		f.check(do.Action != Serve || !f.paused, "a paused VM served a request")
	}
}

func (f *fakeRunner) answer(r Reply) {
	verb, waits := f.waiting[r.To]
	f.check(waits, "request %d was answered twice", r.To)
	delete(f.waiting, r.To)
	if verb.releases() {
		f.released = f.released || r.Err == nil
		return
	}
	f.check(verb != Drain || r.Err != nil || f.vm == 0, "a drain left the VM %d", f.vm)
	f.check(!f.released || errors.Is(r.Err, ErrReleased), "a released branch answered %s with %v", verb, r.Err)
	for id, other := range f.waiting {
		f.check(id > r.To || other.releases(), "request %d went ahead of %d", r.To, id)
	}
}
