package bench

import (
	"cmp"
	"context"
	"time"

	"github.com/ramet-vm/ramet/api"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

// coldFork is the cost of a fork on a host that has none of a guest's pages.
type coldFork struct{ stored, read, reads, first Quantity }

func coldForkOf(name, title string) coldFork {
	return coldFork{
		measured(name+"_stored", "fleet: what is stored of "+title, Bytes), measured(name+"_read", "  a cold fork reads, until a first command is committed", Bytes),
		measured(name+"_reads", "  in requests", Count), measured(name+"_first", "  in the time", Millis),
	}
}

// fleetMiB is what the 1 GiB guest holds in its memory once it is in use.
const fleetMiB = 768

func (r *run) fleet(ctx context.Context) error {
	return r.withServices(ctx, func(s services) error {
		return s.withHost(ctx, "near", func(near *ramet.Client) error {
			shape := api.Shape{MemoryBytes: 1 << 30}
			b, err := near.Spawn(ctx, api.SpawnRequest{Shape: shape})
			if err == nil {
				err = s.coldForks(ctx, near, b.ID, "true", coldFresh)
			}
			if err == nil {
				err = r.with(ctx, shape, func(alone string) error { return s.commits(ctx, near, b.ID, alone) })
			}
			if err == nil {
				err = s.upkeep(ctx, near, b.ID)
			}
			if err != nil {
				return err
			}
			return s.coldForks(ctx, near, b.ID, fill("used", fleetMiB), coldInUse)
		})
	})
}

func traffic(ctx context.Context, c *ramet.Client) (api.StoreTraffic, error) {
	status, err := c.Status(ctx)
	if err != nil {
		return api.StoreTraffic{}, err
	}
	return *status.Store, nil
}

// coldForks runs a line, and forks that commit on new hosts.
func (s services) coldForks(ctx context.Context, near *ramet.Client, branch, line string, as coldFork) error {
	s.Progress(api.Task{Step: "preparing a guest in the fleet"})
	if _, err := shell(ctx, near, branch, line); err != nil {
		return err
	}
	return s.repeat("forking on a cold host", (s.Rounds+3)/4, func() error {
		_, err := near.GC(ctx)
		var stored api.Storage
		if err == nil {
			stored, err = near.GetStorage(ctx)
		}
		if s.add(as.stored, float64(stored.StoredBytes)); err != nil {
			return err
		}
		return s.withHost(ctx, "far", func(far *ramet.Client) error {
			start := time.Now()
			fork, err := far.Fork(ctx, branch, api.ForkOptions{BranchOptions: api.BranchOptions{Region: "far"}})
			if err == nil {
				_, err = shell(ctx, far, fork.ID, "true")
			}
			if s.since(as.first, start); err != nil {
				return err
			}
			used, err := traffic(ctx, far)
			s.add(as.read, float64(used.ReadBytes))
			if s.add(as.reads, float64(used.Reads)); err == nil {
				_, err = far.Release(ctx, fork.ID)
			}
			return err
		})
	})
}

func (s services) ask(ctx context.Context, query string) (value float64, err error) {
	err = s.db.QueryRow(ctx, query).Scan(&value)
	return value, err
}

// commits has a branch in the fleet and one of a host by itself take turns.
func (s services) commits(ctx context.Context, near *ramet.Client, branch, alone string) error {
	const logged = `SELECT pg_current_wal_insert_lsn() - '0/0'`
	n := 10 * s.Rounds
	before, err := traffic(ctx, near)
	logBefore, failure := s.ask(ctx, logged)
	if err = cmp.Or(err, failure); err != nil {
		return err
	}
	commit := func(c *ramet.Client, branch string, q Quantity) error {
		result, err := shell(ctx, c, branch, "echo")
		if err == nil {
			s.since(q, result.EndedAt)
		}
		return err
	}
	err = s.repeat("committing in the fleet", n, func() error {
		return cmp.Or(commit(near, branch, fleetDurable), commit(s.client, alone, aloneDurable))
	})
	after, failure := traffic(ctx, near)
	logAfter, another := s.ask(ctx, logged)
	s.add(fleetWrites, float64(after.Writes-before.Writes)/float64(n))
	s.add(fleetWritten, float64(after.WrittenBytes-before.WrittenBytes)/float64(n))
	s.add(fleetLogged, (logAfter-logBefore)/float64(n))
	return cmp.Or(err, failure, another)
}

// upkeep measures a second host: its calls to the first, its idle life, and a collection.
func (s services) upkeep(ctx context.Context, near *ramet.Client, branch string) error {
	return s.withHost(ctx, "far", func(far *ramet.Client) error {
		read := func(c *ramet.Client, q Quantity) error {
			defer s.since(q, time.Now())
			_, err := c.GetBranch(ctx, branch)
			return err
		}
		if err := s.repeat("passing requests on", 10*s.Rounds, func() error { return cmp.Or(read(near, fleetDirect), read(far, fleetPassed)) }); err != nil {
			return err
		}
		s.Progress(api.Task{Step: "watching idle hosts"})
		const hosts, span = 2, 30 * time.Second // Postgres counts with a delay of up to 10
		var counts [2]float64
		for i, wait := range []time.Duration{span / 2, span} {
			select {
			case <-time.After(wait):
			case <-ctx.Done():
			}
			var err error
			if counts[i], err = s.ask(ctx, `SELECT xact_commit + xact_rollback FROM pg_stat_database WHERE datname = current_database()`); err != nil {
				return err
			}
		}
		s.add(fleetIdle, (counts[1]-counts[0])/hosts/span.Seconds())
		start := time.Now()
		_, err := far.GC(ctx)
		s.since(fleetCollect, start)
		used, failure := traffic(ctx, far)
		s.add(fleetCollectReads, float64(used.Reads))
		s.add(fleetCollectRead, float64(used.ReadBytes))
		return cmp.Or(err, failure)
	})
}
