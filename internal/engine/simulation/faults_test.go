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

// injector injects the faults of one history.
type injector struct {
	*world
	random *rand.Rand
	// repairs has the goroutines that end an outage after its time.
	repairs sync.WaitGroup
	// outage is true during an outage. world.mu guards it.
	outage bool
}

// injectFaults injects up to maxFaults faults, until ctx ends. Each history has only some kinds of
// fault, so that one kind does not always hide what another would show.
func (w *world) injectFaults(ctx context.Context) {
	s := &injector{world: w, random: w.random(faultStream)}
	defer s.repairs.Wait()
	var faults []func()
	kinds := []func(){s.kill, s.hang, s.powerOff, s.reboot, s.failPages, s.failCatalog, s.failStarts, s.stop, s.crash}
	for _, fault := range kinds {
		if s.random.IntN(3) == 0 {
			faults = append(faults, fault)
		}
	}
	if len(faults) == 0 {
		return
	}
	for range maxFaults {
		if !sleep(ctx, randomDelay(s.random, 40*time.Second)) {
			return
		}
		faults[s.random.IntN(len(faults))]()
	}
}

// randomDelay returns a delay of up to limit. Half of the time it is under two seconds, so that
// events often come close together.
func randomDelay(random *rand.Rand, limit time.Duration) time.Duration {
	if random.IntN(2) == 0 {
		limit = 2 * time.Second
	}
	return between(random, time.Millisecond, limit)
}

// faultVM applies a fault to the VM of a random branch, if that branch has a VM. It does so in a
// goroutine, because a fault in the guest waits for as long as the VM is paused.
func (s *injector) faultVM(what string, losesWork bool, do func(*enginetest.VM)) {
	d := s.awaitDaemon()
	var b *branchModel
	s.locked(func() { b = s.branches[s.random.IntN(len(s.branches))] })
	m := d.Host.VM(b.id)
	if m == nil {
		return
	}
	s.locked(func() { b.faulted = true })
	go func() {
		do(m)
		s.locked(func() {
			s.log("FAULT: %s %s", b.name, what)
			if losesWork || s.outage {
				b.losses = append(b.losses, time.Now())
			}
		})
	}()
}

func (s *injector) kill()     { s.faultVM("is killed", true, (*enginetest.VM).Die) }
func (s *injector) hang()     { s.faultVM("hangs", true, (*enginetest.VM).Hang) }
func (s *injector) powerOff() { s.faultVM("powers off", false, (*enginetest.VM).PowerOff) }
func (s *injector) reboot()   { s.faultVM("reboots", false, (*enginetest.VM).Reboot) }

// failFor starts an outage of a random length, unless another outage is under way. It calls set to
// turn the fault on, and later to turn it off.
func (s *injector) failFor(what string, set func(d *daemon, failing bool)) {
	length := randomDelay(s.random, 20*time.Second)
	d := s.awaitDaemon()
	var busy bool
	s.locked(func() {
		busy = s.outage
		if !busy {
			s.log("FAULT: %s for %v", what, length)
			s.outage = true
			s.outages = append(s.outages, span{time.Now(), time.Now().Add(length)})
			s.allFaulted = true
		}
	})
	if busy {
		return
	}
	set(d, true)
	s.repairs.Go(func() {
		time.Sleep(length)
		set(s.awaitDaemon(), false)
		s.locked(func() { s.outage = false })
	})
}

func (s *injector) failPages() {
	s.failFor("the disk is full", func(d *daemon, failing bool) {
		d.Home.Files.SetHook(func(op, _ string) error {
			if failing && (op == "Write" || op == "Create") {
				return syscall.ENOSPC
			}
			return nil
		})
	})
}

func (s *injector) failCatalog() {
	s.failFor("the catalog fails", func(d *daemon, failing bool) {
		if failing {
			d.SQL(addCatalogFault)
		} else {
			d.SQL(dropCatalogFault)
		}
	})
}

func (s *injector) failStarts() {
	s.failFor("no VM starts", func(_ *daemon, failing bool) { s.startsFail.Store(failing) })
}

// stop restarts the daemon cleanly, which must not lose any work.
func (s *injector) stop() {
	began := time.Now()
	err := s.call("FAULT: stop", func(ctx context.Context, _ *engine.Org) error {
		return s.awaitDaemon().Engine.Stop(ctx)
	})
	s.locked(func() {
		if took := time.Since(began); took > stopLimit {
			s.fail("the stop took %v", took)
		}
		if err != nil && !s.allFaulted {
			s.fail("the stop failed: %v", err)
		}
	})
	if err == nil {
		d := s.takeDown()
		d.Close()
		s.open(d.Home)
	}
}

// crash simulates a power failure, and starts a daemon on what is left of the home.
func (s *injector) crash() {
	left := s.awaitDaemon().Survivor(s.random.Uint64())
	d := s.takeDown()
	s.locked(func() {
		s.log("FAULT: crash")
		d.crashed = true
		s.allFaulted = true
		for _, b := range s.branches {
			b.losses = append(b.losses, time.Now())
		}
	})
	d.Close()
	s.open(left)
}

// takeDown makes new calls wait for the next daemon, and returns the daemon that was running.
func (s *injector) takeDown() *daemon {
	s.mu.Lock()
	defer s.mu.Unlock()
	d := s.daemon
	s.daemon = nil
	s.up = make(chan struct{})
	return d
}
