// Package lease keeps a host's place in a fleet. The host gives up after two thirds of
// a lease without a renewal, and the others wait for all of it, so it has stopped
// before they take over. Only the rates of their clocks need agree.
package lease

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// Default and Min are stated in docs/reference/cli.md.
const (
	Default = 15 * time.Second
	Min     = 3 * time.Second
)

// Lease is safe for concurrent use.
type Lease struct {
	rows   *catalog.Catalog
	length time.Duration
	lose   context.CancelCauseFunc
	until  atomic.Int64 // on the clock of uptime
	stop   func()

	renewing sync.Mutex // so that an older description never follows a newer
	mu       sync.Mutex
	host     api.Host
}

// uptime runs on while the host sleeps, as Go's monotonic clock does not.
func uptime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t) // every kernel that runs Ramet has it
	return time.Duration(t.Nano())
}

// Take joins the fleet. lose is called with catalog.ErrLeaseLost if the lease ends unasked.
func Take(ctx context.Context, rows *catalog.Catalog, host api.Host, length time.Duration, lose context.CancelCauseFunc, log *slog.Logger) (*Lease, error) {
	l := &Lease{rows: rows, length: length, lose: lose, host: host}
	asked := uptime()
	if _, err := rows.Join(ctx, host, length); err != nil {
		return nil, err
	}
	l.extend(asked)
	keeping, stop := context.WithCancel(context.Background())
	var keeper sync.WaitGroup
	keeper.Go(func() { l.keep(keeping, log) })
	l.stop = func() {
		stop()
		keeper.Wait()
	}
	return l, nil
}

func (l *Lease) extend(asked time.Duration) { l.until.Store(int64(asked + l.length*2/3)) }

func (l *Lease) left() time.Duration { return time.Duration(l.until.Load()) - uptime() }

// Beat returns the time between renewals.
func (l *Lease) Beat() time.Duration { return l.length / 5 }

// Check fails once the lease may have ended, and from then on.
func (l *Lease) Check() error {
	if l.left() > 0 {
		return nil
	}
	l.lose(catalog.ErrLeaseLost)
	return catalog.ErrLeaseLost
}

func (l *Lease) keep(ctx context.Context, log *slog.Logger) {
	for wait := l.Beat(); l.Check() == nil; {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(wait, l.left())):
		}
		wait = l.Beat()
		if err := l.Renew(ctx); err != nil && ctx.Err() == nil {
			log.Warn("cannot renew the lease", "error", err)
			wait /= 5
		}
	}
}

// Renew also tells the other hosts what Describe has changed.
func (l *Lease) Renew(ctx context.Context) error {
	l.renewing.Lock()
	defer l.renewing.Unlock()
	asked := uptime()
	ctx, cancel := context.WithTimeout(ctx, min(l.left(), l.length/3))
	defer cancel()
	err := l.rows.Renew(ctx, l.Host(), l.length)
	if errors.Is(err, catalog.ErrLeaseLost) {
		l.until.Store(0)
	}
	if lost := l.Check(); lost != nil {
		return lost
	} else if err == nil {
		l.extend(asked)
	}
	return err
}

// Host describes this one.
func (l *Lease) Host() api.Host {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.host
}

// Describe changes what the next renewal says of the host.
func (l *Lease) Describe(change func(*api.Host)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.host)
}

// Close gives the lease up, so that the others need not wait for its end. No VM may be running.
func (l *Lease) Close() error {
	l.stop()
	l.until.Store(0)
	ctx, cancel := context.WithTimeout(context.Background(), l.Beat())
	defer cancel()
	_ = l.rows.Leave(ctx) // or it ends by itself
	return nil
}
