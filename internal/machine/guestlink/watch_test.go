package guestlink

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// watch runs the watchdog of a guest that has a command, and says nothing unless the test has it.
func (r *harness) watch(withheld func() time.Duration) <-chan error {
	r.connect()
	r.SetPaused(false)
	r.start("command")
	r.agentSends(&guestproto.Ready{}, &guestproto.Started{Handle: 1})
	return background(func() error { return r.Watch(r.t.Context(), withheld) })
}

func nothingWithheld() time.Duration { return 0 }

// wantHungSoon checks that the watchdog gives up after its limit from now, and not before.
func wantHungSoon(t *testing.T, r *harness, watching <-chan error) {
	t.Helper()
	time.Sleep(r.HangLimit - 5*watchPeriod)
	wantWaiting(t, "the watchdog", watching)
	time.Sleep(pingAfter + 10*watchPeriod)
	wantEqual(t, "the watchdog has ended", len(watching), 1)
	wantEqual[error](t, "its error", <-watching, ErrHung)
}

func TestTimeThatTheHostWithholdsIsNotHeldAgainstTheGuest(t *testing.T) {
	for name, withhold := range map[string]func(r *harness, starved chan struct{}) (end func()){
		"no CPU": func(_ *harness, starved chan struct{}) func() {
			starved <- struct{}{}
			return func() { <-starved }
		},
		"a pause": func(r *harness, _ chan struct{}) func() {
			r.SetPaused(true)
			return func() { r.SetPaused(false) }
		},
		"a log that takes no output": func(r *harness, _ chan struct{}) func() {
			r.log.full <- struct{}{}
			r.agentSends(&guestproto.Output{Handle: 1, Data: []byte("waits")})
			return func() { <-r.log.full }
		},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r, starved := loadHarness(t, NewState(), guestproto.LinkState{}), make(chan struct{}, 1)
				watching := r.watch(func() time.Duration { return time.Duration(len(starved)) * watchPeriod })
				end := withhold(r, starved)
				time.Sleep(time.Hour)
				wantWaiting(t, "the watchdog", watching)
				end()
				wantHungSoon(t, r, watching)
			})
		})
	}
}

func TestAGuestThatAnswersItsPingsIsNotHung(t *testing.T) {
	for name, protocol := range map[string]int{"this release's agent": guestproto.Version, "an agent without probes": 0} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				state := NewState()
				state.Protocol = protocol
				r := loadHarness(t, state, guestproto.LinkState{})
				r.HangLimit = 20 * time.Second
				watching := r.watch(nothingWithheld)
				for range 10 {
					time.Sleep(r.HangLimit)
					agentReceived := r.agentReceived.all()
					switch ping := agentReceived[len(agentReceived)-1].(type) {
					case *guestproto.Probe:
						wantEqual(t, "the agent knows probes", protocol >= guestproto.ProbeVersion, true)
						r.agentSends(&guestproto.Probed{Handle: ping.Handle})
					case *guestproto.StreamOpen:
						r.agentSends(&guestproto.StreamClose{Handle: ping.Handle, Failure: "connection refused"})
					default:
						t.Fatalf("the last message is %T, and no ping", ping)
					}
				}
				wantHungSoon(t, r, watching)
			})
		})
	}
}

func TestAGuestThatNobodyWaitsForIsNotPinged(t *testing.T) {
	withHarness(t, nil, func(t *testing.T, r *harness) {
		r.SetPaused(false)
		watching := background(func() error { return r.Watch(t.Context(), nothingWithheld) })
		time.Sleep(time.Hour)
		wantWaiting(t, "the watchdog", watching)
		r.wantAgentReceived(0)
	})
}
