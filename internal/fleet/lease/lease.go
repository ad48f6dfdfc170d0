// Package lease keeps a host's membership of a fleet, by renewing a lease in the catalog. Start with Take.
//
// A host gives up once two thirds of the lease have passed without a renewal, while the other hosts
// wait for the whole lease. It has therefore stopped before they take over its branches. The hosts'
// clocks need not show the same time, but must run at about the same rate.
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

// Default and Min are the default and the shortest length of a lease. Users are told of them in
// docs/reference/cli.md.
const (
	Default = 15 * time.Second
	Min     = 3 * time.Second
)

const (
	// renewalsPerLease is how many renewals are due within the length of one lease.
	renewalsPerLease = 5
	// retrySpeedup is how many times sooner than usual a renewal follows a failed renewal.
	retrySpeedup = 5
)

// Lease is this host's lease, which renews itself in the background. It is safe for concurrent use.
type Lease struct {
	rows   *catalog.Catalog
	length time.Duration
	onLost context.CancelCauseFunc
	// deadline is the uptime at which this host gives up. It is zero once the lease is known to be over.
	deadline atomic.Int64
	// stopRenewing ends the goroutine that renews the lease, and waits for it.
	stopRenewing func()

	// renewing is held during a renewal, so that an older description of the host never overwrites a
	// newer description. It is taken before mu.
	renewing sync.Mutex
	// mu guards host.
	mu   sync.Mutex
	host api.Host
}

// uptime returns the time since the host booted. Unlike Go's monotonic clock, it includes the time
// for which the host was asleep.
func uptime() time.Duration {
	var t unix.Timespec
	// The call cannot fail, since every kernel that runs Ramet has this clock.
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &t)
	return time.Duration(t.Nano())
}

// Take joins the fleet, and renews the lease until Close. If the lease is lost, onLost is called with
// catalog.ErrLeaseLost, possibly more than once.
func Take(
	ctx context.Context, rows *catalog.Catalog, host api.Host, length time.Duration,
	onLost context.CancelCauseFunc, log *slog.Logger,
) (*Lease, error) {
	l := &Lease{rows: rows, length: length, onLost: onLost, host: host}
	requestedAt := uptime()
	if _, err := rows.Join(ctx, host, length); err != nil {
		return nil, err
	}
	l.extend(requestedAt)
	renewCtx, cancel := context.WithCancel(context.Background())
	var renewer sync.WaitGroup
	renewer.Go(func() { l.keepRenewing(renewCtx, log) })
	l.stopRenewing = func() {
		cancel()
		renewer.Wait()
	}
	return l, nil
}

// extend moves the deadline after the catalog has granted the lease. It counts from when the request
// was sent, because the catalog's own count cannot have begun earlier.
func (l *Lease) extend(requestedAt time.Duration) {
	l.deadline.Store(int64(requestedAt + l.length*2/3))
}

func (l *Lease) remaining() time.Duration { return time.Duration(l.deadline.Load()) - uptime() }

// Interval returns the time between renewals.
func (l *Lease) Interval() time.Duration { return l.length / renewalsPerLease }

// Check returns nil while the lease is surely held. After the deadline it calls onLost, and returns
// catalog.ErrLeaseLost. A lost lease is never regained.
func (l *Lease) Check() error {
	if l.remaining() > 0 {
		return nil
	}
	l.onLost(catalog.ErrLeaseLost)
	return catalog.ErrLeaseLost
}

// keepRenewing renews the lease until it is lost or ctx ends.
func (l *Lease) keepRenewing(ctx context.Context, log *slog.Logger) {
	wait := l.Interval()
	for l.Check() == nil {
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(wait, l.remaining())):
		}
		wait = l.Interval()
		if err := l.Renew(ctx); err != nil && ctx.Err() == nil {
			log.Warn("cannot renew the lease", "error", err)
			wait /= retrySpeedup
		}
	}
}

// Renew extends the lease now, and publishes the host's description to the other hosts.
func (l *Lease) Renew(ctx context.Context) error {
	l.renewing.Lock()
	defer l.renewing.Unlock()
	requestedAt := uptime()
	ctx, cancel := context.WithTimeout(ctx, min(l.remaining(), l.length/3))
	defer cancel()
	err := l.rows.Renew(ctx, l.Host(), l.length)
	if errors.Is(err, catalog.ErrLeaseLost) {
		l.deadline.Store(0)
	}
	// Even a successful renewal does not count if its answer came after the deadline.
	if lost := l.Check(); lost != nil {
		return lost
	}
	if err != nil {
		return err
	}
	l.extend(requestedAt)
	return nil
}

// Host returns this host's description.
func (l *Lease) Host() api.Host {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.host
}

// UpdateHost changes this host's description. The other hosts see the change after the next renewal.
func (l *Lease) UpdateHost(change func(*api.Host)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change(&l.host)
}

// Close gives the lease up, so that the other hosts need not wait for it to expire. They may take
// over this host's branches at once, so no VM may still be running.
func (l *Lease) Close() error {
	l.stopRenewing()
	l.deadline.Store(0)
	ctx, cancel := context.WithTimeout(context.Background(), l.Interval())
	defer cancel()
	// If the catalog cannot be told, the lease expires by itself.
	_ = l.rows.Leave(ctx)
	return nil
}
