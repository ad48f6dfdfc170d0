// Package namelock provides a mutex for each of any number of names. It waits on channels, because
// the fake clock of testing/synctest stands still while a goroutine waits for a sync.Mutex.
package namelock

import (
	"context"
	"sync"
)

// Locks is a set of mutexes, by name. The zero value is ready to use.
type Locks struct {
	mu   sync.Mutex
	held map[string]chan struct{} // Each channel is closed when its name is unlocked.
}

// Lock waits until nobody holds the name, and then holds it until unlock is called.
func (l *Locks) Lock(name string) (unlock func()) {
	// Without an end to the context, there is no error.
	unlock, _ = l.LockContext(context.Background(), name)
	return unlock
}

// LockContext is Lock for a caller who may give up.
func (l *Locks) LockContext(ctx context.Context, name string) (unlock func(), err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for l.held[name] != nil {
		unlocked := l.held[name]
		l.mu.Unlock()
		select {
		case <-unlocked:
		case <-ctx.Done():
		}
		l.mu.Lock()
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
	}
	if l.held == nil {
		l.held = map[string]chan struct{}{}
	}
	unlocked := make(chan struct{})
	l.held[name] = unlocked
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		delete(l.held, name)
		close(unlocked)
	}, nil
}
