package guestlink

import (
	"context"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// A session keeps a count of work. It goes up at each start, input, signal, output and end of a
// command, and at each change of files, and it is stored with the machine. This file uses the count
// to answer two questions. Activity tells whether a machine can have changed between two instants.
// Baseline tells whether any caller has used the machine, so that a rollback would lose that
// caller's work.

// countWork counts one piece of work, which belongs to c unless c is nil. The caller holds mu.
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

// countInput is like countWork, and also counts the work as input. The caller holds mu.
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
	s.addTransfers(1)
	return func() { s.addTransfers(-1) }
}

func (s *Session) addTransfers(delta int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.transfers += delta
	s.countWork(nil)
}

// Activity summarises what a guest has done up to one instant.
type Activity struct {
	// Work is the session's count of work.
	Work uint64
	// Inputs counts how often this VM was sent keys, standard input or bytes for a port.
	Inputs uint64
	// Transferring says that a call of BeginWork has not ended.
	Transferring bool

	clock time.Duration
	// idle says that the guest has no process but the agent.
	idle bool
}

// Same reports whether nothing can have run in the guest between two instants. That is so if it was
// given no work, and either had no program or was paused all the time.
func (a Activity) Same(b Activity) bool {
	return a.Work == b.Work && (a.idle && b.idle || a.clock == b.clock)
}

// Activity returns the guest's activity now. The command whose id is without does not count as
// running.
func (s *Session) Activity(without string) Activity {
	s.mu.Lock()
	defer s.mu.Unlock()
	transferring := s.transfers > 0
	hasCommands := slices.ContainsFunc(s.commands, func(c *Command) bool { return c.ID != without })
	return Activity{
		Work:         s.work,
		Inputs:       s.inputs,
		Transferring: transferring,
		clock:        s.clock.now(),
		idle:         s.alone && !transferring && !hasCommands,
	}
}

// Activity returns the guest's activity at the instant when it was stored.
func (st State) Activity() Activity {
	return Activity{Work: st.Work, clock: st.Clock, idle: st.Alone && len(st.Commands) == 0}
}

// Baseline is what a guest's callers had done at one instant. A machine may be rolled back to that
// instant only if none of them has done more since. Its JSON is part of State.
type Baseline struct {
	Work  uint64        `json:"work"`
	Clock time.Duration `json:"clock_ns"`
	// CPU has the CPU time of each command, by its handle. A command that has only waited since,
	// such as a shell at its prompt, loses nothing in a rollback.
	CPU map[uint64]int64 `json:"cpu,omitempty"`
}

// measureLimit bounds the wait for the commands' CPU times. A command whose time is unknown counts
// as having worked.
const measureLimit = 10 * time.Second

// Baseline returns the baseline at the instant when the guest was stored.
func (st State) Baseline() Baseline {
	b := Baseline{Work: st.Work, Clock: st.Clock, CPU: map[uint64]int64{}}
	for _, c := range st.Commands {
		b.CPU[c.Handle] = c.Measured.cpuAt(st.Clock)
	}
	return b
}

// Baseline returns the baseline of this instant. It asks the guest for each command's CPU time.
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

// MeasureCommands records each command's CPU time. Call it just before a guest is paused or stored,
// since the guest cannot be asked afterwards.
func (s *Session) MeasureCommands(ctx context.Context) { s.Baseline(ctx) }

// Measurement is a command's CPU time at one instant of State.Clock. Its JSON is part of State.
type Measurement struct {
	CPU   int64         `json:"cpu"`
	Clock time.Duration `json:"clock_ns"`
}

// measurementLife is how long the vCPUs may run before a measurement is out of date. It covers
// the time from MeasureCommands to the pause that follows.
const measurementLife = 2 * time.Second

// cpuAt returns the CPU time that stands for the given instant. It returns guestproto.UnknownCPU if
// m is nil or out of date.
func (m *Measurement) cpuAt(clock time.Duration) int64 {
	if m == nil || clock-m.Clock > measurementLife {
		return guestproto.UnknownCPU
	}
	return m.CPU
}

// measure returns the CPU time of the command with the given handle, or guestproto.UnknownCPU. It
// asks the guest if that can answer, and otherwise uses the last measurement.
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

// UsedSince reports whether the callers of a stored guest may have done anything between b and the
// instant when it was stored.
func (st State) UsedSince(b Baseline) bool {
	now := st.Baseline()
	if now.Work != b.Work {
		return true
	}
	ran := now.Clock != b.Clock
	return ran && !b.sameCPU(func(handle uint64) int64 { return now.CPU[handle] })
}

// sameCPU reports whether every command of b is known to have used no CPU time since. measure gives
// a command's present CPU time.
func (b Baseline) sameCPU(measure func(handle uint64) int64) bool {
	for handle, cpu := range b.CPU {
		if cpu == guestproto.UnknownCPU || measure(handle) != cpu {
			return false
		}
	}
	return true
}

// FreezeIfUnusedSince freezes the session as Freeze does, if the guest's callers have done nothing
// since b. If they may have, it leaves the session as it was and returns nil.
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
	used := s.work != b.Work || s.transfers > 0
	s.mu.Unlock()
	if used {
		thaw()
		return nil
	}
	return thaw
}
