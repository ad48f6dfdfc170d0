package simulation

import (
	"context"
	"math/rand/v2"
	"sync"
	"syscall"
	"time"

	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/engine/enginetest"
)

const (
	catalogFault     = "the catalog is out of order"
	addCatalogFault  = `CREATE TRIGGER IF NOT EXISTS fault BEFORE UPDATE ON branches BEGIN SELECT RAISE(ABORT, '` + catalogFault + `'); END`
	dropCatalogFault = `DROP TRIGGER IF EXISTS fault`

	// stopLimit allows for a few commits of each branch, and for a guest that never answers.
	stopLimit = 30 * time.Second
	maxFaults = 6
)

// saboteur is what goes wrong in one history.
type saboteur struct {
	*world
	random *rand.Rand
	late   sync.WaitGroup // the faults that take time
	outage bool           // under world.mu
}

// injectFaults goes on until ctx ends. Each history has only some kinds of fault, so that
// one kind does not always hide what another would show.
func (w *world) injectFaults(ctx context.Context) {
	s := &saboteur{world: w, random: w.random(200)}
	defer s.late.Wait()
	var faults []func()
	for _, fault := range []func(){s.kill, s.hang, s.powerOff, s.reboot, s.failPages, s.failCatalog, s.failStarts, s.stop, s.crash} {
		if s.random.IntN(3) == 0 {
			faults = append(faults, fault)
		}
	}
	for i := 0; i < maxFaults && len(faults) > 0 && sleep(ctx, pause(s.random, 40*time.Second)); i++ {
		faults[s.random.IntN(len(faults))]()
	}
}

// pause is mostly short, so that events crowd, and sometimes up to the limit.
func pause(random *rand.Rand, limit time.Duration) time.Duration {
	if random.IntN(2) == 0 {
		limit = 2 * time.Second
	}
	return between(random, time.Millisecond, limit)
}

// strike does something to the VM of some branch. It waits if the VM is paused.
func (s *saboteur) strike(what string, losesWork bool, do func(*enginetest.VM)) {
	d := s.current()
	var l *line
	s.locked(func() { l = s.lines[s.random.IntN(len(s.lines))] })
	m := d.Host.VM(l.id)
	if m == nil {
		return
	}
	s.locked(func() { l.hurt = true })
	go func() {
		do(m)
		s.locked(func() {
			s.log("FAULT: %s %s", l.name, what)
			if losesWork || s.outage {
				l.losses = append(l.losses, time.Now())
			}
		})
	}()
}

func (s *saboteur) kill()     { s.strike("is killed", true, (*enginetest.VM).Die) }
func (s *saboteur) hang()     { s.strike("hangs", true, (*enginetest.VM).Hang) }
func (s *saboteur) powerOff() { s.strike("powers off", false, (*enginetest.VM).PowerOff) }
func (s *saboteur) reboot()   { s.strike("reboots", false, (*enginetest.VM).Reboot) }

// failFor has something fail for a while, unless something else is failing.
func (s *saboteur) failFor(what string, set func(d *daemon, failing bool)) {
	length, d := pause(s.random, 20*time.Second), s.current()
	var busy bool
	s.locked(func() {
		if busy = s.outage; !busy {
			s.log("FAULT: %s for %v", what, length)
			s.outage, s.outages = true, append(s.outages, span{time.Now(), time.Now().Add(length)})
			s.troubled = true
		}
	})
	if busy {
		return
	}
	set(d, true)
	s.late.Go(func() {
		time.Sleep(length)
		set(s.current(), false)
		s.locked(func() { s.outage = false })
	})
}

func (s *saboteur) failPages() {
	s.failFor("the disk is full", func(d *daemon, failing bool) {
		d.Home.Files.SetHook(func(op, _ string) error {
			if failing && (op == "Write" || op == "Create") {
				return syscall.ENOSPC
			}
			return nil
		})
	})
}

func (s *saboteur) failCatalog() {
	s.failFor("the catalog fails", func(d *daemon, failing bool) {
		if failing {
			d.SQL(addCatalogFault)
		} else {
			d.SQL(dropCatalogFault)
		}
	})
}

func (s *saboteur) failStarts() {
	s.failFor("no VM starts", func(_ *daemon, failing bool) { s.flaky.Store(failing) })
}

// stop is a daemon's restart, which may lose nothing.
func (s *saboteur) stop() {
	began := time.Now()
	err := s.call("FAULT: stop", func(ctx context.Context, _ *engine.Org) error { return s.current().Engine.Stop(ctx) })
	s.locked(func() {
		if took := time.Since(began); took > stopLimit {
			s.fail("the stop took %v", took)
		}
		if err != nil && !s.troubled {
			s.fail("the stop failed: %v", err)
		}
	})
	if err == nil {
		d := s.takeDown()
		d.Close()
		s.open(d.Home)
	}
}

func (s *saboteur) crash() {
	left := s.current().Survivor(s.random.Uint64())
	d := s.takeDown()
	s.locked(func() {
		s.log("FAULT: crash")
		d.crashed, s.troubled = true, true
		for _, l := range s.lines {
			l.losses = append(l.losses, time.Now())
		}
	})
	d.Close()
	s.open(left)
}

func (s *saboteur) takeDown() *daemon {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.daemon
	s.daemon, s.up = nil, make(chan struct{})
	return d
}
