package bench

import (
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// coldFork is what is measured of a fork on a host that has none of a guest's pages.
type coldFork struct{ storedBytes, readBytes, requests, firstCommand Quantity }

func coldForkOf(name, title string) coldFork {
	return coldFork{
		storedBytes:  measured(name+"_stored", "fleet: what is stored of "+title, Bytes),
		readBytes:    measured(name+"_read", "  a cold fork reads, until a first command is committed", Bytes),
		requests:     measured(name+"_reads", "  in requests", Count),
		firstCommand: measured(name+"_first", "  in the time", Millis),
	}
}

// fleetMiB is how much the fleet's 1 GiB guest holds in its memory once it is in use.
const fleetMiB = 768

// fleet measures a fleet on the user's Postgres and S3. The host "near" owns the guest, and hosts
// named "far" come and go.
func (r *run) fleet(ctx context.Context) error {
	return r.withServices(ctx, func(s services) error {
		return s.withHost(ctx, "near", func(near *ramet.Client) error { return s.measureFleet(ctx, near) })
	})
}

func (s services) measureFleet(ctx context.Context, near *ramet.Client) error {
	shape := api.Shape{MemoryBytes: 1 << 30}
	branch, err := near.Spawn(ctx, api.SpawnRequest{Shape: shape})
	if err != nil {
		return err
	}
	if err := s.coldForks(ctx, near, branch.ID, "true", coldFresh); err != nil {
		return err
	}
	err = s.withBranch(ctx, shape, func(alone string) error { return s.fleetCommits(ctx, near, branch.ID, alone) })
	if err != nil {
		return err
	}
	if err := s.secondHost(ctx, near, branch.ID); err != nil {
		return err
	}
	return s.coldForks(ctx, near, branch.ID, fillLine("used", fleetMiB), coldInUse)
}

// storeTraffic returns what a host has read from and written to S3 so far.
func storeTraffic(ctx context.Context, c *ramet.Client) (api.StoreTraffic, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return api.StoreTraffic{}, err
	}
	return *status.Store, nil
}

// coldForks runs a shell line, and then forks its commit on a new host in each round.
func (s services) coldForks(ctx context.Context, near *ramet.Client, branch, line string, kind coldFork) error {
	s.Progress(api.Task{Step: "preparing a guest in the fleet"})
	if _, err := shell(ctx, near, branch, line); err != nil {
		return err
	}
	return s.repeat("forking on a cold host", s.slowRounds(), func(int) error {
		if _, err := near.GC(ctx); err != nil {
			return err
		}
		stored, err := near.GetStorage(ctx)
		if err != nil {
			return err
		}
		s.add(kind.storedBytes, float64(stored.StoredBytes))
		return s.withHost(ctx, "far", func(far *ramet.Client) error { return s.forkOnColdHost(ctx, far, branch, kind) })
	})
}

func (s services) forkOnColdHost(ctx context.Context, far *ramet.Client, branch string, kind coldFork) error {
	start := time.Now()
	fork, err := far.Fork(ctx, branch, api.ForkOptions{BranchOptions: api.BranchOptions{Region: "far"}})
	if err != nil {
		return err
	}
	if _, err := shell(ctx, far, fork.ID, "true"); err != nil {
		return err
	}
	s.since(kind.firstCommand, start)
	traffic, err := storeTraffic(ctx, far)
	if err != nil {
		return err
	}
	s.add(kind.readBytes, float64(traffic.ReadBytes))
	s.add(kind.requests, float64(traffic.Reads))
	_, err = far.Release(ctx, fork.ID)
	return err
}

// queryNumber runs a query whose result is one number.
func (s services) queryNumber(ctx context.Context, query string) (value float64, err error) {
	err = s.db.QueryRow(ctx, query).Scan(&value)
	return value, err
}

// written returns a host's traffic with S3 so far, and how many bytes Postgres has written to its
// log.
func (s services) written(ctx context.Context, host *ramet.Client) (_ api.StoreTraffic, logBytes float64, _ error) {
	traffic, err := storeTraffic(ctx, host)
	if err != nil {
		return traffic, 0, err
	}
	logBytes, err = s.queryNumber(ctx, `SELECT pg_current_wal_insert_lsn() - '0/0'`)
	return traffic, logBytes, err
}

// fleetCommits compares commits of branch, in the fleet, with commits of alone, on a host outside
// it. The two take turns.
func (s services) fleetCommits(ctx context.Context, near *ramet.Client, branch, alone string) error {
	before, logBefore, err := s.written(ctx, near)
	if err != nil {
		return err
	}
	commit := func(c *ramet.Client, branch string, q Quantity) error {
		result, err := shell(ctx, c, branch, "echo")
		if err == nil {
			s.since(q, result.EndedAt)
		}
		return err
	}
	n := 10 * s.Rounds
	err = s.repeat("committing in the fleet", n, func(int) error {
		if err := commit(near, branch, fleetDurable); err != nil {
			return err
		}
		return commit(s.client, alone, aloneDurable)
	})
	if err != nil {
		return err
	}
	after, logAfter, err := s.written(ctx, near)
	if err != nil {
		return err
	}
	s.add(fleetWrites, float64(after.Writes-before.Writes)/float64(n))
	s.add(fleetWritten, float64(after.WrittenBytes-before.WrittenBytes)/float64(n))
	s.add(fleetLogged, (logAfter-logBefore)/float64(n))
	return nil
}

// secondHost starts a second host, and measures its requests to the first, its idle load on
// Postgres, and a collection.
func (s services) secondHost(ctx context.Context, near *ramet.Client, branch string) error {
	return s.withHost(ctx, "far", func(far *ramet.Client) error {
		if err := s.forwardedRequests(ctx, near, far, branch); err != nil {
			return err
		}
		if err := s.idleTransactions(ctx); err != nil {
			return err
		}
		return s.collect(ctx, far)
	})
}

// forwardedRequests times a request to a branch's owner, and the same request through another host.
func (s services) forwardedRequests(ctx context.Context, owner, other *ramet.Client, branch string) error {
	get := func(c *ramet.Client, q Quantity) error {
		defer s.since(q, time.Now())
		_, err := c.GetBranch(ctx, branch)
		return err
	}
	return s.repeat("passing requests on", 10*s.Rounds, func(int) error {
		if err := get(owner, fleetDirect); err != nil {
			return err
		}
		return get(other, fleetPassed)
	})
}

// idleTransactions counts the transactions that each of two idle hosts makes in a second.
func (s services) idleTransactions(ctx context.Context) error {
	const (
		hosts = 2
		span  = 30 * time.Second
		query = `SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = current_database()`
	)
	s.Progress(api.Task{Step: "watching idle hosts"})
	// Postgres's statistics lag by up to 10 seconds, so first let them take in the earlier work.
	sleep(ctx, span/2)
	before, err := s.queryNumber(ctx, query)
	if err != nil {
		return err
	}
	sleep(ctx, span)
	after, err := s.queryNumber(ctx, query)
	if err != nil {
		return err
	}
	s.add(fleetIdle, (after-before)/hosts/span.Seconds())
	return nil
}

// collect measures a collection on a host that has read no pages yet.
func (s services) collect(ctx context.Context, far *ramet.Client) error {
	start := time.Now()
	if _, err := far.GC(ctx); err != nil {
		return err
	}
	s.since(fleetCollect, start)
	traffic, err := storeTraffic(ctx, far)
	if err != nil {
		return err
	}
	s.add(fleetCollectReads, float64(traffic.Reads))
	s.add(fleetCollectRead, float64(traffic.ReadBytes))
	return nil
}
