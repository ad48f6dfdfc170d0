package guestlink

import (
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

const fixtureKey = 0xfedcba9876543211 // more than a float64 holds

// version1 loads a state that has every field. Users' commits hold states like
// it, so the file may never change.
func version1(t *testing.T) State {
	data, err := os.ReadFile("testdata/state-v1.json")
	must(t, err)
	state, err := ParseState(data)
	must(t, err)
	return state
}

func TestVersion1Loads(t *testing.T) {
	at := func(sec, nsec int) time.Time { return time.Date(2026, 1, 2, 3, 4, sec, nsec, time.UTC) }
	wantEqual(t, "the commands", version1(t).Commands, []*Command{{
		ID: "running", Invocation: api.Invocation{Command: "cat -n", Argv: []string{"cat", "-n"}, Cwd: "/srv", User: "dev"},
		Stdin: true, Terminal: true, StartedAt: at(5, 6), AfterSeq: 7,
		Handle: 2, Started: true, InputSent: 131078, InputTaken: 131072, InputClosed: true,
	}, {
		ID: "ended", Invocation: api.Invocation{Command: "make"}, StartedAt: at(6, 0), AfterSeq: 8, Handle: 3, Started: true,
		Outcome: &api.Outcome{ExitCode: new(124), Signal: "SIGKILL", TimedOut: true, OutOfMemory: true, DurationMS: 1.5},
	}, {
		ID: "refused", Invocation: api.Invocation{Command: "ls"}, StartedAt: at(7, 0), AfterSeq: 8, Handle: 4,
		Refusal: &api.Error{Code: api.CodeInvalidCwd, Message: "cannot run in /nowhere", Hint: "Make the folder first."},
	}})
}

func TestVersion1CarriesOn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// The agent took the first of the three messages that the host still has.
		r := loadHarness(t, version1(t), guestproto.LinkState{Key: fixtureKey, Received: 7, Acked: 9})
		r.connect()
		r.start("new")
		r.wantAgentReceived(0, &guestproto.Input{Handle: 2, EOF: true}, &guestproto.Signal{Handle: 2, Number: 15},
			&guestproto.Start{Handle: 6, Line: "new", Stdin: true, Recorded: 2})
		r.agentSends(&guestproto.Output{Handle: 2, Data: []byte("out")})
		wantEqual(t, "the log", r.log.all(), []frame{{"running", api.Stdout, "out"}})
	})
}

func TestCaptureLeavesOutOnlyTheCommandThatItRecords(t *testing.T) {
	s := New(version1(t), &memoryLog{}, nil)
	data, _, err := s.Capture("ended")
	must(t, err)
	got, err := ParseState(data)
	must(t, err)
	want := version1(t)
	want.Version, want.Commands = stateVersion, []*Command{want.Commands[0], want.Commands[2]}
	wantEqual(t, "the state", got, want)

	c, _ := s.FirstEnded() // the commit may yet fail
	wantEqual(t, "the first to be recorded", c.ID, "ended")
}

func TestUnusableStates(t *testing.T) {
	for data, want := range map[string]error{
		``:                            seal.ErrDamaged,
		`{"version":1,"link":`:        seal.ErrDamaged,
		`{"version":1,"commands":{}}`: seal.ErrDamaged,
		`{}`:                          seal.ErrDamaged,
		`{"version":2}`:               seal.ErrNewer,
		`{"version":2,"commands":{}}`: seal.ErrNewer,
	} {
		_, err := ParseState([]byte(data))
		wantIs(t, err, want)
	}
}
