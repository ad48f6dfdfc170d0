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

// owner carries out effects on a make-believe VM, and checks each of them.
type owner struct {
	t      *testing.T
	seed   uint64
	random *rand.Rand
	trace  []string

	state   State
	now     time.Time
	lastID  uint64
	waiting map[uint64]Verb
	woke    map[uint64]bool

	doing               Do
	vm                  VM // zero without one
	paused, dead, stale bool
	seated              bool
	ownWakes            int // since the last request or save
	active              time.Duration
	released            bool // a release was answered with success
}

func TestRandomEvents(t *testing.T) {
	for seed := range uint64(3000) {
		phase := []api.State{api.StateCreating, api.StateHibernated}[seed%2]
		o := &owner{
			t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(0, 0),
			state: New(phase, 0), seated: phase == api.StateCreating, waiting: map[uint64]Verb{}, woke: map[uint64]bool{},
		}
		for range 100 {
			switch n := o.random.IntN(100); {
			case n < 25:
				o.request()
			case n < 33:
				o.die()
			case n < 36 && o.vm > 1: // the death of a VM that was replaced comes late
				o.step(Died{VM: o.vm - 1, Ending: Rebooted, Cause: errors.New("an old VM died")})
			case o.doing.Action != "":
				o.finish()
			}
		}
		for left := 1000; o.doing.Action != ""; left-- {
			o.check(left > 0, "the branch never comes to rest")
			o.die() // not even if every VM dies
			o.finish()
		}
	}
}

func (o *owner) die() {
	if o.vm != 0 && o.doing.Action != Replace {
		endings := []Ending{Lost, Crashed, Killed, Rebooted, PoweredOff}
		o.dead = true
		o.step(Died{VM: o.vm, Ending: endings[o.random.IntN(len(endings))], Cause: errDied})
	}
}

func (o *owner) check(ok bool, format string, args ...any) {
	if !ok {
		o.t.Fatalf("seed %d: %s, after\n%s", o.seed, fmt.Sprintf(format, args...), strings.Join(o.trace, "\n"))
	}
}

func (o *owner) request() {
	verb := verbs[o.random.IntN(len(verbs))]
	if verb.releases() && o.random.IntN(4) > 0 { // or most lives would be short
		verb = Use
	}
	o.lastID++
	o.ownWakes = 0
	o.waiting[o.lastID] = verb
	o.step(Request{ID: o.lastID, Verb: verb})
}

func (o *owner) finish() {
	do := o.doing
	o.doing, o.now = Do{}, o.now.Add(time.Second)
	if o.vm != 0 {
		o.active += time.Second
	}
	end := Finished{At: o.now}
	if o.random.IntN(5) == 0 {
		end.Err = errAction
	}
	sometimes := o.random.IntN(3) == 0
	switch action, ok := do.Action, end.Err == nil; {
	case action == Load, action == Replace:
		o.vm, o.paused, o.dead, o.stale = do.VM, false, false, false
		if !ok {
			o.vm, end.Unbootable = 0, sometimes
		}
	case action == Recover, ok && (action == Sleep || action == Destroy):
		o.vm, o.paused, o.dead, o.stale = 0, false, false, false
		end.CommandsGoOn = action == Recover && !sometimes
	case action == Greet && !ok:
		o.dead = true
	case action == Destroy && o.vm != 0: // it kills the VM before it can fail
		o.doing = do
		o.die()
		o.doing = Do{}
	case ok && (action == Pause || action == Unpause):
		o.paused = action == Pause
	case ok && (action == CommitEnd || action == Checkpoint || action == Amend) && o.vm != 0:
		end.Saved, end.HeadReplaced, o.stale, o.ownWakes = true, sometimes, sometimes, 0
	}
	o.step(end)
}

func (o *owner) step(event Event) {
	o.trace = append(o.trace, fmt.Sprintf("%T%v", event, event))
	// Spare capacity is where an append to a shared queue would show.
	given := o.state
	given.queue = slices.Grow(given.queue, 2)
	memory := given.queue[:cap(given.queue)]
	before := slices.Clone(memory)
	next, effects := Step(given, event)
	o.check(slices.Equal(memory, before), "Step changed the state that it was given")
	again, same := Step(given, event)
	o.check(reflect.DeepEqual(next, again) && slices.Equal(effects, same), "Step gave two answers")

	o.state = next
	for _, effect := range effects {
		o.trace = append(o.trace, "    "+describe(effect))
		switch e := effect.(type) {
		case Do:
			o.start(e)
		case Cancel:
			o.check(o.doing.Action != "" && o.doing.Action != Destroy, "%q was cancelled", o.doing.Action)
			o.check(!e.Kill || errors.Is(e.Cause, ErrReleased), "a VM was killed for %v", e.Cause)
		case Vacate:
			o.check(o.seated && o.vm == 0, "a place was given up, with one: %t, and the VM %d", o.seated, o.vm)
			o.seated = false
		case Reply:
			o.answer(e)
		}
	}
	phase, idle := next.Phase, o.doing.Action == ""
	o.check(!idle || len(o.waiting) == 0 && !o.dead && !o.stale, "idle, with %v unanswered or a VM that is of no use", o.waiting)
	o.check(!idle || o.seated == (o.vm != 0), "idle, with a place: %t, and the VM %d", o.seated, o.vm)
	o.check(phase == api.StateResuming || (o.vm != 0) == (phase == api.StateRunning || phase == api.StateSuspended), "%s, with the VM %d", phase, o.vm)
	o.check(o.paused == (phase == api.StateSuspended), "%s, paused: %t", phase, o.paused)
	o.check(o.released == (phase == api.StateReleased), "%s, with a release answered: %t", phase, o.released)
	o.check(next.Active(o.now) == o.active, "active for %v, not %v", next.Active(o.now), o.active)
}

func (o *owner) start(do Do) {
	o.check(o.doing.Action == "", "%s began during %s", do.Action, o.doing.Action)
	o.check(!o.released, "%s began after a release was answered", do.Action)
	o.check(!o.stale || do.Action == Replace || do.Action == Destroy, "%s began on a VM that is not the head's", do.Action)
	o.doing = do
	verb, waits := o.waiting[do.For.ID]
	o.check(waits || do.For.ID == 0, "%s is for request %d", do.Action, do.For.ID)
	switch do.Action {
	case Load:
		o.check(o.vm == 0, "a second VM was loaded")
		wakes := !waits || verb == Use || verb == Resume || verb == Commit
		o.check(wakes || o.state.Phase == api.StateCreating, "%s woke the branch", verb)
		o.check(!o.woke[do.For.ID], "request %d woke the branch twice", do.For.ID)
		o.woke[do.For.ID], o.seated = waits, true
		if !waits {
			o.ownWakes++
			o.check(o.ownWakes == 1, "the branch woke itself again, though it has saved nothing")
		}
	case Replace:
		o.check(o.stale && o.seated, "a VM was replaced, stale: %t, with a place: %t", o.stale, o.seated)
	case Recover:
		o.check(o.dead && do.Death.VM == o.vm, "a VM that did not die was buried")
	case Destroy:
		o.check(verb.releases(), "%s destroyed the branch", verb)
	case Amend:
		o.check(verb == Configure, "%s amended the branch", verb)
	case Record, UndoBoot, Checkpoint:
		o.check(!o.dead, "%s began before a recovery", do.Action)
	default:
		o.check(o.vm != 0 && !o.dead, "%s began without a living VM", do.Action)
		o.check(do.Action != Serve || !o.paused, "a paused VM served a request")
	}
}

func (o *owner) answer(r Reply) {
	verb, waits := o.waiting[r.To]
	o.check(waits, "request %d was answered twice", r.To)
	delete(o.waiting, r.To)
	if verb.releases() {
		o.released = o.released || r.Err == nil
		return
	}
	o.check(verb != Drain || r.Err != nil || o.vm == 0, "a drain left the VM %d", o.vm)
	o.check(!o.released || errors.Is(r.Err, ErrReleased), "a released branch answered %s with %v", verb, r.Err)
	for id, other := range o.waiting {
		o.check(id > r.To || other.releases(), "request %d went ahead of %d", r.To, id)
	}
}
