package engine

import (
	"context"
	"sync"
)

// logHolds counts, for each branch, the exports on this host that have yet to read its log.
type logHolds struct {
	mu      sync.Mutex
	exports map[string]int
}

func (h *logHolds) add(branch string, exports int) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.exports == nil {
		h.exports = map[string]int{}
	}
	h.exports[branch] += exports
	if h.exports[branch] == 0 {
		delete(h.exports, branch)
	}
}

func (h *logHolds) has(branch string) bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.exports[branch] > 0
}

// holdLog keeps a branch's log from collection until release. The caller has paused collections.
//
// In a fleet, only one host at a time can hold a log. If another has it, holdLog does not wait
// for that host's client, and the log is safe from other hosts only until that hold ends.
func (o *Org) holdLog(ctx context.Context, branch string) (release func(), err error) {
	unlock, _, err := o.tryLock(ctx, exportLock+branch)
	if err != nil {
		return nil, err
	}
	o.heldLogs.add(branch, 1)
	return func() {
		o.heldLogs.add(branch, -1)
		if unlock != nil {
			unlock()
		}
	}, nil
}

// logIsHeld reports whether an export on any host holds a branch's log.
func (o *Org) logIsHeld(ctx context.Context, branch string) (bool, error) {
	if held := o.heldLogs.has(branch); held || o.fleet == nil {
		return held, nil
	}
	holder, err := o.catalog.Holder(ctx, exportLock+branch)
	return holder != 0, err
}
