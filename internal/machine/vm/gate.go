package vm

import "sync"

// PauseGate keeps a driver from using its link to the guest while the VM is paused. The zero
// PauseGate is not paused. It is safe for concurrent use.
type PauseGate struct {
	mu sync.Mutex
	// resumed is non-nil during a pause, and is closed at the end of it.
	resumed chan struct{}
}

// Pause shuts the gate. Once it has returned, no function given to IfRunning is running, and none runs
// before Resume.
func (g *PauseGate) Pause() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.resumed == nil {
		g.resumed = make(chan struct{})
	}
}

// Resume opens the gate.
func (g *PauseGate) Resume() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.resumed != nil {
		close(g.resumed)
		g.resumed = nil
	}
}

// IfRunning calls do and returns nil if the gate is open. do runs under the gate's lock, so it must
// not block. During a pause IfRunning does not call do, and returns a channel that Resume closes.
func (g *PauseGate) IfRunning(do func()) (resumed <-chan struct{}) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.resumed == nil {
		do()
	}
	return g.resumed
}
