package guestlink

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// stateVersion is the version of State's JSON, which commits store.
const stateVersion = 1

// State is all that the host knows about a guest at one instant. A commit stores it as JSON, so
// that a Session can continue from it.
type State struct {
	Version int                  `json:"version"`
	Link    guestproto.LinkState `json:"link"`
	// LastHandle is the highest handle given to a command, a stream or a probe.
	LastHandle uint64 `json:"last_handle"`
	// Commands has the commands whose ends are not recorded yet, oldest first.
	Commands []*Command `json:"commands"`
	Files    Files      `json:"files,omitzero"`
	Service  Service    `json:"service,omitzero"`
	// Alone says that the agent was the only process left when the last command ended.
	Alone bool `json:"alone,omitempty"`
	// Protocol is the agent's version. It is 0 for a version 2 agent, whose release did not store
	// it.
	Protocol int `json:"protocol,omitempty"`
	// Work is the count of work that activity.go describes.
	Work uint64 `json:"work,omitempty"`
	// Clock is how long the vCPUs have run since the boot.
	Clock time.Duration `json:"clock_ns,omitempty"`
	// Trusted is the digest of the certificates that Session.Trust last sent.
	Trusted string `json:"trusted,omitempty"`
}

// NewState returns the state for a guest that is about to boot.
func NewState() State {
	var random [8]byte
	rand.Read(random[:])
	// A link's key must not be 0.
	key := binary.LittleEndian.Uint64(random[:]) | 1
	return State{Version: stateVersion, Protocol: guestproto.Version, Link: guestproto.LinkState{Key: key}}
}

// ParseState reads the JSON that Session.Capture returned. Its errors wrap seal.ErrNewer or
// seal.ErrDamaged.
func ParseState(data []byte) (State, error) {
	var state State
	err := json.Unmarshal(data, &state)
	// The version is checked first. Unmarshal reads it even if a newer version has changed the type
	// of another field.
	switch {
	case state.Version > stateVersion:
		return state, fmt.Errorf("%w: link state version %d", seal.ErrNewer, state.Version)
	case err != nil:
		return state, fmt.Errorf("%w: the link's state: %w", seal.ErrDamaged, err)
	case state.Version < 1:
		return state, fmt.Errorf("%w: link state version %d", seal.ErrDamaged, state.Version)
	}
	return state, nil
}

// Capture returns the session's State as JSON, and the number of the last frame of output that
// belongs with it. The VM must be paused. The command whose id is without is left out, which is how
// a commit records that command's end.
func (s *Session) Capture(without string) (state []byte, outputSeq uint64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	commands := slices.DeleteFunc(slices.Clone(s.commands), func(c *Command) bool { return c.ID == without })
	state, err = json.Marshal(State{
		Version:    stateVersion,
		Link:       s.link.State(),
		LastHandle: s.lastHandle,
		Commands:   commands,
		Files:      s.files,
		Service:    s.service,
		Alone:      s.alone,
		Protocol:   s.protocol,
		Work:       s.work,
		Clock:      s.clock.now(),
		Trusted:    s.trusted,
	})
	s.noteCapture()
	return state, s.log.Head(), err
}

// noteCapture records that a stored machine may now hold each command, with the input that it has
// got so far. The caller holds mu.
func (s *Session) noteCapture() {
	for _, c := range s.commands {
		c.captured = true
		c.capturedInput = c.InputPosition()
	}
}
