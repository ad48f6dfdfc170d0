package guestproto

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
)

// cutOnce holds a conversation in which only the first down bytes reach the
// agent, and the first up bytes the host. A second host then carries on from the
// first one's stored state, as after a fork, while the agent keeps its stream.
// If stale, the second host first gets the bytes that the first one missed.
// cutOnce reports whether either limit cut anything off.
func cutOnce(t *testing.T, down, up int, stale bool) (wasCut bool) {
	toAgent := []Message{&Start{Handle: 1, Line: "cat"}, &Input{Handle: 1, Data: make([]byte, 9)}, &Signal{Handle: 1}}
	toHost := []Message{&Started{Handle: 1}, &Output{Handle: 1, Data: []byte(welcomeMagic)}, &Exited{Handle: 1}}
	defer func() {
		if t.Failed() {
			t.Logf("cut after %d bytes down and %d up; stale = %v", down, up, stale)
		}
	}()
	agent, first := startEndpoint(t, NewLink(LinkState{}).Accept), startEndpoint(t, NewLink(LinkState{Key: testKey}).Dial)
	var missed []byte
	downLeft, upLeft := down, up
	carry := func(from, to *endpoint, left *int) []byte {
		data := from.sent()
		n := min(len(data), *left)
		to.feed(data[:n])
		*left, wasCut = *left-n, wasCut || n < len(data)
		return data[n:]
	}
	for i := range 2 {
		first.link.Send(toAgent[i])
		agent.link.Send(toHost[i])
		carry(first, agent, &downLeft)
		missed = append(missed, carry(agent, first, &upLeft)...)
	}
	first.stop()

	var state LinkState
	stored, err := json.Marshal(first.link.State())
	if err != nil || json.Unmarshal(stored, &state) != nil {
		t.Fatalf("the state does not survive JSON: %s, %v", stored, err)
	}
	second := startEndpoint(t, NewLink(state).Dial)
	if stale {
		second.feed(missed)
	}
	second.link.Send(toAgent[2])
	agent.link.Send(toHost[2])
	exchange(second, agent)
	agent.wantReceived(toAgent...)
	second.received = slices.Concat(first.received, second.received)
	second.wantReceived(toHost...)
	return wasCut
}

func TestEachMessageArrivesOnceAndInOrderAfterACutAtAnyByte(t *testing.T) {
	const never = 1 << 20
	for name, limits := range map[string]func(at int) (down, up int){
		"down": func(at int) (int, int) { return at, never },
		"up":   func(at int) (int, int) { return never, at },
		"both": func(at int) (int, int) { return at, at - min(at, 20) },
	} {
		t.Run(name, func(t *testing.T) {
			for at, wasCut := 0, true; wasCut && !t.Failed(); at++ {
				down, up := limits(at)
				for _, stale := range []bool{false, true} {
					synctest.Test(t, func(t *testing.T) { wasCut = cutOnce(t, down, up, stale) })
				}
			}
		})
	}
}

// A fork of a fork can leave the agent a cut frame, then a cut or unanswered
// hello, and then the hello that counts, all in one read.
func TestCutsInARow(t *testing.T) {
	frame, hello := unhex(hostFrameV2), unhex(strings.ReplaceAll(helloV2, testNonce, "b1b2b3b4b5b6b7b8"))
	synctest.Test(t, func(t *testing.T) {
		agent := startEndpoint(t, agentV2().Accept)
		for frameCut := range frame {
			for helloCut := range len(hello) + 1 {
				agent.feed(unhex(helloV2))
				agent.wantSent(unhex(welcomeV2 + agentFrameV2))
				agent.feed(slices.Concat(frame[:frameCut], hello[:helloCut], hello))
				agent.wantSent(unhex(strings.ReplaceAll(welcomeV2+agentFrameV2, testNonce, "b1b2b3b4b5b6b7b8")))
			}
		}
		agent.wantReceived()
	})
}

func TestASenderWaitsForAReceiverThatOnlyListens(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		agent, host := startEndpoint(t, NewLink(LinkState{}).Accept), startEndpoint(t, NewLink(LinkState{Key: testKey}).Dial)
		var want []Message
		go func() {
			for i := range 3 * sendWindow / MaxData {
				agent.link.WaitRoom()
				want = append(want, &Output{Handle: uint64(i), Data: make([]byte, MaxData)})
				agent.link.Send(want[i])
			}
		}()
		synctest.Wait()
		if len(want) != sendWindow/MaxData {
			t.Fatalf("%d messages were queued with nobody listening", len(want))
		}
		exchange(host, agent)
		host.wantReceived(want...)
		if len(want) != 3*sendWindow/MaxData {
			t.Fatalf("the sender is stuck after %d messages", len(want))
		}
	})
}

func TestTheLargestMessageThatFitsArrives(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		m := &Start{Line: strings.Repeat("x", maxPayload+1-20)}
		for Fits(m) {
			m.Line += "x"
		}
		m.Line = m.Line[1:]
		agent, host := startEndpoint(t, NewLink(LinkState{}).Accept), startEndpoint(t, NewLink(LinkState{Key: testKey}).Dial)
		host.link.Send(m)
		exchange(host, agent)
		agent.wantReceived(m)
	})
}

func TestForksDoNotShareTheStateTheyStartFrom(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state := agentV2().State()
		startEndpoint(t, NewLink(state).Accept).feed(unhex(helloV2))
		if want := agentV2().State(); !reflect.DeepEqual(state, want) {
			t.Errorf("the state became %v, want %v", state, want)
		}
	})
}

func TestVersion1State(t *testing.T) {
	stored := fmt.Sprintf(`{"key":"%d","received":5,"acked":1,"unacked":["Agg=","Agk="]}`, testKey)
	var state LinkState
	if err := json.Unmarshal([]byte(stored), &state); err != nil || !reflect.DeepEqual(state, agentV2().State()) {
		t.Errorf("got %+v, %v", state, err)
	}
}
