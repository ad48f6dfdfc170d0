package network

import (
	"encoding/json"
	"fmt"
	"net/netip"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

const stateVersion = 1

// State is what a commit keeps of a stack. The zero State is that of a guest that has not used the
// network.
type State struct {
	Version int `json:"version"`
	// Names lists the addresses that the guest looked up, with the least recently used first.
	Names []resolvedAddress `json:"names,omitempty"`
	// Flows are the TCP connections that the guest may believe to be open.
	Flows []flow `json:"flows,omitempty"`
	// Tallies are those of the running commands, by the commands' ids.
	Tallies map[string]tally `json:"tallies,omitempty"`
}

// resolvedAddress is an address and the names that resolved to it, with the newest name first.
type resolvedAddress struct {
	Addr  netip.Addr `json:"addr"`
	Names []string   `json:"names"`
}

// Capture returns the stack's state, for a commit.
func (s *Stack) Capture() State {
	s.mu.Lock()
	defer s.mu.Unlock()
	state := State{Version: stateVersion, Tallies: map[string]tally{}}
	for id, t := range s.tallies {
		if sum := s.withOpenLocked(t); len(sum) > 0 {
			state.Tallies[id] = sum
		}
	}
	for _, addr := range s.names.Keys() {
		names, _ := s.names.Peek(addr)
		state.Names = append(state.Names, resolvedAddress{Addr: addr, Names: names})
	}
	for _, f := range s.flows {
		if !f.finished() {
			state.Flows = append(state.Flows, *f)
		}
	}
	return state
}

// Encode returns the state as a commit stores it, which is nil if the state is empty.
func (s State) Encode() []byte {
	if len(s.Names)+len(s.Flows)+len(s.Tallies) == 0 {
		return nil
	}
	// Every field of a State can be encoded.
	data, _ := json.Marshal(s)
	return data
}

// ParseState reads what Encode returned.
func ParseState(data []byte) (s State, err error) {
	if len(data) == 0 {
		return s, nil
	}
	err = json.Unmarshal(data, &s)
	// A newer state may fail to decode, and must not be reported as damaged.
	if s.Version > stateVersion {
		return s, fmt.Errorf("%w: network state version %d", seal.ErrNewer, s.Version)
	}
	if err != nil {
		return s, fmt.Errorf("%w: the network's state: %w", seal.ErrDamaged, err)
	}
	return s, nil
}
