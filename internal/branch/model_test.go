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

	doing            Action
	vm, paused, dead bool
	active           time.Duration
	released         bool // a release was answered with success
}

func TestRandomEvents(t *testing.T) {
	for seed := range uint64(2000) {
		o := &owner{
			t: t, seed: seed, random: rand.New(rand.NewPCG(seed, 0)), now: time.Unix(0, 0),
			state:   New([]api.State{api.StateCreating, api.StateHibernated}[seed%2], 0),
			waiting: map[uint64]Verb{}, woke: map[uint64]bool{},
		}
		for range 100 {
			switch n := o.random.IntN(100); {
			case n < 35:
				o.request()
			case n < 42:
				o.dead = o.dead || o.vm || o.doing == Load
				o.step(Died{Cause: errDied})
			case o.doing != "":
				o.finish()
			}
		}
		for left := 1000; o.doing != ""; left-- {
			o.check(left > 0, "the branch never comes to rest")
			o.finish()
		}
	}
}

func (o *owner) check(ok bool, format string, args ...any) {
	if !ok {
		o.t.Fatalf("seed %d: %s, after\n%s", o.seed, fmt.Sprintf(format, args...), strings.Join(o.trace, "\n"))
	}
}

func (o *owner) request() {
	verb := verbs[o.random.IntN(len(verbs))]
	if verb == Release && o.random.IntN(4) > 0 { // or most lives would be short
		verb = Use
	}
	o.lastID++
	o.waiting[o.lastID] = verb
	o.step(Request{ID: o.lastID, Verb: verb})
}

func (o *owner) finish() {
	action := o.doing
	o.doing, o.now = "", o.now.Add(time.Second)
	if o.vm {
		o.active += time.Second
	}
	var err error
	if o.random.IntN(5) == 0 {
		err = errAction
	}
	switch {
	case action == Bury, err == nil && (action == Sleep || action == Destroy), err != nil && action == Load:
		o.vm, o.paused, o.dead = false, false, false
	case err == nil && action == Load:
		o.vm = true
	case err == nil && (action == Pause || action == Unpause):
		o.paused = action == Pause
	}
	o.step(Finished{Err: err, At: o.now})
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
			o.check(o.doing != "" && o.doing != Destroy, "%q was cancelled", o.doing)
		case Reply:
			o.answer(e)
		}
	}
	phase := next.Phase
	o.check(o.doing != "" || len(o.waiting) == 0 && !o.dead, "idle, with %v unanswered or a VM unburied", o.waiting)
	o.check(o.vm == (phase == api.StateRunning || phase == api.StateSuspended) && o.paused == (phase == api.StateSuspended),
		"%s, with a VM: %t, paused: %t", phase, o.vm, o.paused)
	o.check(o.released == (phase == api.StateReleased), "%s, with a release answered: %t", phase, o.released)
	o.check(next.Active(o.now) == o.active, "active for %v, not %v", next.Active(o.now), o.active)
}

func (o *owner) start(do Do) {
	o.check(o.doing == "", "%s began during %s", do.Action, o.doing)
	o.check(!o.released, "%s began after a release was answered", do.Action)
	o.doing = do.Action
	verb, waits := o.waiting[do.For]
	o.check(waits == (do.Action != Bury), "%s is for request %d", do.Action, do.For)
	switch do.Action {
	case Load:
		o.check(!o.vm, "a second VM was loaded")
		o.check(verb != Settle, "a command's end woke the branch")
		o.check(verb != Configure || o.state.Phase == api.StateCreating, "a setting woke the branch")
		o.check(!o.woke[do.For], "request %d woke the branch twice", do.For)
		o.woke[do.For] = true
	case Bury:
		o.check(o.dead && errors.Is(do.Cause, errDied), "a VM that did not die was buried")
	case Destroy:
		o.check(verb == Release, "%s destroyed the branch", verb)
	case Amend:
		o.check(verb == Configure, "%s amended the branch", verb)
	default:
		o.check(o.vm && !o.dead, "%s began without a living VM", do.Action)
		o.check(do.Action != Serve || !o.paused, "a paused VM served a request")
	}
}

func (o *owner) answer(r Reply) {
	verb, waits := o.waiting[r.To]
	o.check(waits, "request %d was answered twice", r.To)
	delete(o.waiting, r.To)
	if verb == Release {
		o.released = o.released || r.Err == nil
		return
	}
	o.check(!o.released || errors.Is(r.Err, ErrReleased), "a released branch answered %s with %v", verb, r.Err)
	for id, other := range o.waiting {
		o.check(id > r.To || other == Release, "request %d went ahead of %d", r.To, id)
	}
}
