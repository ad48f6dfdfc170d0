package guestproto

import (
	"errors"
	"io"
	"testing"
)

func TestAStreamBoundsWhatThePeerCanQueue(t *testing.T) {
	all := NewStreams(NewLink(LinkState{}))
	s := all.Add(1)
	if err := all.Deliver(&StreamData{Handle: 1, Data: make([]byte, StreamWindow)}); err != nil {
		t.Fatal(err)
	}
	if _, err := io.ReadFull(s, make([]byte, StreamWindow/2)); err != nil {
		t.Fatal(err)
	}
	if err := all.Deliver(&StreamData{Handle: 1, Data: make([]byte, StreamWindow/2)}); err != nil {
		t.Errorf("into the room that reading made: %v", err)
	}
	if err := all.Deliver(&StreamData{Handle: 1, Data: []byte{0}}); !errors.Is(err, ErrViolation) {
		t.Errorf("past the window: %v", err)
	}
}

func TestACloseIsNoEndOfFile(t *testing.T) {
	for _, finished := range []bool{true, false} {
		all := NewStreams(NewLink(LinkState{}))
		s := all.Add(1)
		for _, m := range []Message{
			&StreamData{Handle: 1, Data: []byte("last"), EOF: finished},
			&StreamClose{Handle: 1},
			&StreamData{Handle: 1, Data: []byte("late")},
		} {
			if err := all.Deliver(m); err != nil {
				t.Fatal(err)
			}
		}
		if got, err := io.ReadAll(s); string(got) != "last" || (err == nil) != finished {
			t.Errorf("finished %t: %q, %v", finished, got, err)
		}
	}
}
