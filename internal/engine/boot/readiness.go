package boot

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
	"github.com/ramet-vm/ramet/internal/machine/guestlink"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

const (
	// ServiceStartLimit is how long a service may take to get ready, unless its HEALTHCHECK allows more.
	ServiceStartLimit = 10 * time.Minute

	// These are Docker's defaults for a HEALTHCHECK.
	defaultCheckInterval = 30 * time.Second
	defaultCheckTimeout  = 30 * time.Second
	defaultCheckRetries  = 3
	// emulationFactor stretches a check's timeout, which its author chose for a real CPU.
	emulationFactor = 10

	// The pause between two checks is as long as the last check took, within these bounds. That
	// leaves the service most of a single vCPU.
	shortestPause = 200 * time.Millisecond
	longestPause  = 5 * time.Second

	// A service is busy while it uses at least one part in busyShare of a CPU.
	busyShare = 10
	// A service without a HEALTHCHECK may still be starting when its port opens, as a database is while
	// it recovers. It is ready once it has been idle for settleTime since then, or after longestSettle.
	settleTime    = time.Second
	longestSettle = 10 * time.Second
)

// readiness waits until a service that was started is ready.
//
// Docker waits an interval between two checks, and calls a service unhealthy once a number of checks
// have failed after its start period. Here the checks follow one another quickly, and the service has
// the time that Docker would give it. Time in which it is busy does not count, since it may then only
// be starting slowly, as under emulation.
type readiness struct {
	link *guestlink.Session
	// healthcheck is the HEALTHCHECK's command. Its Argv is empty if the image has none.
	healthcheck  guestproto.Start
	checkTimeout time.Duration
	// ports are the image's TCP ports, which stand in for a HEALTHCHECK.
	ports []uint16

	// The service has failed once it has failed retries checks, and has been idle for patience.
	retries  int
	patience time.Duration

	usage serviceUsage
}

// newReadiness returns the wait for an image's service, which was started with the given message.
func newReadiness(link *guestlink.Session, img catalog.Image, service guestproto.Start, emulated bool) *readiness {
	var health api.Healthcheck
	if img.Service.Healthcheck != nil {
		health = *img.Service.Healthcheck
	}
	milliseconds := func(ms int64) time.Duration { return time.Duration(ms) * time.Millisecond }
	r := &readiness{
		link:         link,
		healthcheck:  service,
		checkTimeout: cmp.Or(milliseconds(health.TimeoutMS), defaultCheckTimeout),
		ports:        tcpPorts(img.Service.Expose),
		retries:      cmp.Or(health.Retries, defaultCheckRetries),
	}
	r.healthcheck.Argv = checkCommand(health.Test, img.Shell)
	r.patience = milliseconds(health.StartPeriodMS) + time.Duration(r.retries)*cmp.Or(milliseconds(health.IntervalMS), defaultCheckInterval)
	if emulated {
		r.checkTimeout *= emulationFactor
	}
	return r
}

// checkCommand returns the program and arguments of a HEALTHCHECK's test, or nil if it runs nothing.
func checkCommand(test, shell []string) []string {
	if len(shell) == 0 {
		shell = []string{"/bin/sh", "-c"}
	}
	switch {
	case len(test) > 1 && test[0] == "CMD":
		return test[1:]
	case len(test) > 1 && test[0] == "CMD-SHELL":
		return slices.Concat(shell, test[1:])
	}
	return nil
}

// tcpPorts returns the TCP ports among those of an EXPOSE.
func tcpPorts(exposed []string) (ports []uint16) {
	for _, text := range exposed {
		if port, err := strconv.ParseUint(strings.TrimSuffix(text, "/tcp"), 10, 16); err == nil {
			ports = append(ports, uint16(port))
		}
	}
	return ports
}

// await returns nil once the service is ready, and a serviceFailure if it ends or is not ready in time.
func (r *readiness) await(ctx context.Context) error {
	if err := r.awaitCheck(ctx); err != nil || len(r.healthcheck.Argv) > 0 {
		return err
	}
	return r.awaitSettling(ctx)
}

// awaitCheck waits until the service passes a check.
func (r *readiness) awaitCheck(ctx context.Context) error {
	limit := max(ServiceStartLimit, r.patience)
	began := time.Now()
	r.usage.measuredAt = began
	for checks := 1; ; checks++ {
		checkBegan := time.Now()
		problem, err := r.check(ctx, limit-time.Since(began))
		if err != nil {
			return err
		}
		pause := min(max(time.Since(checkBegan), shortestPause), longestPause)
		if err := r.measure(ctx); err != nil || problem == "" {
			return err
		}
		if elapsed := time.Since(began); elapsed >= limit || checks >= r.retries && r.usage.idle >= r.patience {
			return serviceFailure(fmt.Sprintf("is not ready after %v: %s", elapsed.Round(time.Second), problem))
		}
		if err := sleep(ctx, pause); err != nil {
			return err
		}
	}
}

// awaitSettling waits until the service has calmed down.
func (r *readiness) awaitSettling(ctx context.Context) error {
	began := time.Now()
	r.usage.busyAt = began
	for time.Since(r.usage.busyAt) < settleTime && time.Since(began) < longestSettle {
		if err := sleep(ctx, shortestPause); err != nil {
			return err
		}
		if err := r.measure(ctx); err != nil {
			return err
		}
	}
	return nil
}

// measure brings the service's usage up to date, and fails if the service has ended.
func (r *readiness) measure(ctx context.Context) error {
	cpu, err := r.link.ServiceCPU(ctx)
	if err != nil {
		return err
	}
	if cpu == guestproto.UnknownCPU {
		// The service has most likely just ended, and the agent reports that only after its last output.
		if err := r.link.AwaitServiceEnd(ctx, longestPause); err != nil {
			return err
		}
	}
	r.usage.add(time.Duration(cpu)*time.Microsecond, time.Now())
	return whyEnded(r.link.Service())
}

func sleep(ctx context.Context, length time.Duration) error {
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case <-time.After(length):
		return nil
	}
}

// check looks at the service once, and takes little more than timeLeft. It returns why the service is
// not ready, or "" if nothing says so.
func (r *readiness) check(ctx context.Context, timeLeft time.Duration) (problem string, err error) {
	timeout := min(r.checkTimeout, max(timeLeft, longestPause))
	switch {
	case len(r.healthcheck.Argv) > 0:
		return r.runHealthcheck(ctx, timeout)
	case len(r.ports) > 0:
		return r.tryPorts(ctx, timeout)
	}
	return "", nil
}

func (r *readiness) runHealthcheck(ctx context.Context, timeout time.Duration) (problem string, err error) {
	outcome, output, err := r.link.RunQuietly(ctx, r.healthcheck, timeout)
	switch {
	case err != nil:
		return "", err
	case outcome.TimedOut:
		problem = fmt.Sprintf("its HEALTHCHECK took more than %v", timeout)
	case *outcome.ExitCode != 0:
		problem = fmt.Sprintf("its HEALTHCHECK exited with %d", *outcome.ExitCode)
	default:
		return "", nil
	}
	return problem + quoteOutput("The check's output", output), nil
}

// tryPorts is content with any one port, since many images expose ports that they do not always use.
func (r *readiness) tryPorts(ctx context.Context, timeout time.Duration) (problem string, err error) {
	attempt, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for _, port := range r.ports {
		stream, err := r.link.Open(attempt, guestproto.StreamOpen{Service: guestproto.ServiceTCP, Port: port})
		if err == nil {
			return "", stream.Close()
		}
		if errors.Is(err, guestlink.ErrClosed) {
			return "", err
		}
	}
	return fmt.Sprintf("nothing listens on the ports that it exposes, %v", r.ports), context.Cause(ctx)
}

// whyEnded returns nil for a service that runs.
func whyEnded(service guestlink.Service) error {
	outcome := service.Outcome
	switch {
	case service.Refusal != nil:
		return service.Refusal
	case outcome == nil:
		return nil
	case outcome.OutOfMemory:
		return serviceFailure(fmt.Sprintf("ran out of memory, and exited with %d", *outcome.ExitCode))
	}
	return serviceFailure(fmt.Sprintf("exited with %d", *outcome.ExitCode))
}

// serviceUsage tells the time in which a service was busy from the time in which it was idle.
type serviceUsage struct {
	cpu        time.Duration // The service's CPU time at measuredAt.
	measuredAt time.Time
	busyAt     time.Time     // The end of the last period in which it was busy.
	idle       time.Duration // The sum of all other periods.
}

// add takes a new measurement of the service's CPU time.
func (u *serviceUsage) add(cpu time.Duration, now time.Time) {
	period := now.Sub(u.measuredAt)
	if (cpu-u.cpu)*busyShare > period {
		u.busyAt = now
	} else {
		u.idle += period
	}
	u.cpu = cpu
	u.measuredAt = now
}
