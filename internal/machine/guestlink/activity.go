package guestlink

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// A session counts the work that its guest is given, and what its commands report: each start,
// input, signal, output and end, and each change of files. The count is stored with the machine.
// From it, this file tells whether a machine can have changed, and whether anybody has used it.

// countWork is called under the lock. The work is that of c, unless c is nil.
func (s *Session) countWork(c *Command) {
	s.work++
	if c != nil {
		c.excuseWork()
	}
}

// excuseWork advances the command's baseline along with the count of work, so that its rollback
// does not take the command's own work for another caller's.
func (c *Command) excuseWork() {
	if c.Baseline != nil {
		c.Baseline.Work++
	}
}

// countInput is countWork for input.
func (s *Session) countInput(c *Command) {
	s.inputs++
	s.countWork(c)
}

// CountInput counts input that is for no command, such as bytes for a port.
func (s *Session) CountInput() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.countInput(nil)
}

// BeginWork counts work that lasts until end is called, such as a transfer of files.
func (s *Session) BeginWork() (end func()) {
	add := func(workers int) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.workers += workers
		s.countWork(nil)
	}
	add(1)
	return func() { add(-1) }
}

// Activity is how far a guest has come at one instant.
type Activity struct {
	Work         uint64
	Inputs       uint64 // how often this VM was sent keys, standard input or bytes for a port
	Transferring bool   // a call of BeginWork has not ended
	clock        time.Duration
	idle         bool // it has no process but the agent
}

// Same reports whether nothing can have run in the guest between two instants.
func (a Activity) Same(b Activity) bool {
	return a.Work == b.Work && (a.idle && b.idle || a.clock == b.clock)
}

// Activity returns the guest's, as it would be without the command named without.
func (s *Session) Activity(without string) Activity {
	s.mu.Lock()
	defer s.mu.Unlock()
	busy := s.workers > 0 || slices.ContainsFunc(s.commands, func(c *Command) bool { return c.ID != without })
	return Activity{Work: s.work, Inputs: s.inputs, Transferring: s.workers > 0, clock: s.clock.now(), idle: s.alone && !busy}
}

// Activity returns that of a stored guest.
func (st State) Activity() Activity {
	return Activity{Work: st.Work, clock: st.Clock, idle: st.Alone && len(st.Commands) == 0}
}

// Baseline is what a guest's callers had done at one instant. A machine may go back to that
// instant only if none of them has done more. Its JSON is part of State.
type Baseline struct {
	Work  uint64        `json:"work"`
	Clock time.Duration `json:"clock_ns"`
	// CPU has, by handle, how much each command had computed. A command that merely waits,
	// as a shell does at its prompt, loses nothing by going back.
	CPU map[uint64]int64 `json:"cpu,omitempty"`
}

// measureLimit bounds the wait for the commands' CPU times. Without them, each counts as working.
const measureLimit = 10 * time.Second

// Baseline returns that of a stored guest.
func (st State) Baseline() Baseline {
	b := Baseline{Work: st.Work, Clock: st.Clock, CPU: map[uint64]int64{}}
	for _, c := range st.Commands {
		b.CPU[c.Handle] = c.Measured.cpuAt(st.Clock)
	}
	return b
}

// Baseline returns the guest's.
func (s *Session) Baseline(ctx context.Context) Baseline {
	s.mu.Lock()
	b := State{Work: s.work, Clock: s.clock.now(), Commands: s.commands}.Baseline()
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, measureLimit)
	defer cancel()
	for handle := range b.CPU {
		b.CPU[handle] = s.measure(ctx, handle)
	}
	return b
}

// MeasureCommands notes how much each command has computed, since a guest that is about to be
// paused or stored can no longer be asked.
func (s *Session) MeasureCommands(ctx context.Context) { s.Baseline(ctx) }

// Measurement is how much a command had computed at one instant. Its JSON is part of State.
type Measurement struct {
	CPU   int64         `json:"cpu"`
	Clock time.Duration `json:"clock_ns"`
}

// measurementLife is how long the vCPUs may run before a measurement is out of date. It covers
// the time from MeasureCommands to the pause that follows.
const measurementLife = 2 * time.Second

// cpuAt returns guestproto.UnknownCPU if m is nil or out of date.
func (m *Measurement) cpuAt(clock time.Duration) int64 {
	if m == nil || clock-m.Clock > measurementLife {
		return guestproto.UnknownCPU
	}
	return m.CPU
}

// measure returns how much the command with a handle has computed, or guestproto.UnknownCPU.
func (s *Session) measure(ctx context.Context, handle uint64) int64 {
	s.mu.Lock()
	canAnswer := !s.clock.paused() && !s.frozen
	s.mu.Unlock()
	var cpu int64
	if canAnswer {
		var err error
		if cpu, err = s.probe(ctx, handle); err != nil {
			return guestproto.UnknownCPU
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	c := s.byHandle(handle)
	if c == nil {
		return guestproto.UnknownCPU
	}
	if canAnswer {
		c.Measured = &Measurement{CPU: cpu, Clock: s.clock.now()}
	}
	return c.Measured.cpuAt(s.clock.now())
}

// UsedSince reports whether the stored guest's callers may have done anything since b.
func (st State) UsedSince(b Baseline) bool {
	now := st.Baseline()
	return now.Work != b.Work || now.Clock != b.Clock && !b.sameCPU(func(handle uint64) int64 { return now.CPU[handle] })
}

// sameCPU reports whether each command of b is known to have computed nothing since.
func (b Baseline) sameCPU(measure func(handle uint64) int64) bool {
	for handle, cpu := range b.CPU {
		if cpu == guestproto.UnknownCPU || measure(handle) != cpu {
			return false
		}
	}
	return true
}

// FreezeIfUnusedSince is Freeze, unless the guest's callers may have done anything since b.
// Then it returns nil.
func (s *Session) FreezeIfUnusedSince(ctx context.Context, b Baseline) (thaw func()) {
	s.mu.Lock()
	ran := s.clock.now() != b.Clock
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, measureLimit)
	defer cancel()
	if ran && !b.sameCPU(func(handle uint64) int64 { return s.measure(ctx, handle) }) {
		return nil
	}
	thaw = s.Freeze()
	s.mu.Lock()
	used := s.work != b.Work || s.workers > 0
	s.mu.Unlock()
	if used {
		thaw()
		return nil
	}
	return thaw
}
