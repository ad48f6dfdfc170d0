// Package jobs has River, a job queue in Postgres, run a fleet's background work on whichever host is
// free: collections, the deliveries of webhooks, and the removal of old rows.
package jobs

import (
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"time"

	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverdatabasesql"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine"
	"github.com/ramet-vm/ramet/internal/fleet"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// These are the jobs. Their kinds and their JSON are stored.
type (
	// deliver makes one attempt to deliver an event to a webhook.
	deliver struct{ catalog.DeliveryRef }
	// tidy finishes failed removals of orgs, and removes old receipts and deliveries.
	tidy struct{}
	// plan adds a collect job for each org.
	plan struct{}
	// collect does an org's regular collection.
	collect struct {
		Org string `json:"org"`
	}
)

func (deliver) Kind() string { return "deliver" }
func (tidy) Kind() string    { return "tidy" }
func (plan) Kind() string    { return "plan" }
func (collect) Kind() string { return "collect" }

// Deliveries have a queue of their own, so that no long collection holds them up.
const deliveryQueue = "deliveries"

const (
	// deliveriesAtOnce and upkeepAtOnce are how many jobs of each queue one host runs at a time.
	deliveriesAtOnce = 64
	upkeepAtOnce     = 2
	// deliveryLimit and upkeepLimit are how long a job may run before it counts as lost.
	deliveryLimit = 30 * time.Second
	upkeepLimit   = 24 * time.Hour
	// stopLimit is how long a host that stops waits for its jobs.
	stopLimit = 2 * time.Second
)

// Prepare makes River's tables, and has the catalog add a job with each delivery.
func Prepare(ctx context.Context, rows *catalog.Catalog, log *slog.Logger) error {
	driver := riverdatabasesql.New(rows.DB())
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: onlyWarnings(log)})
	if err == nil {
		err = rows.WithMigrationLock(ctx, func(ctx context.Context) error {
			_, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("make the tables of the job queue: %w", err)
	}
	inserter, err := river.NewClient(driver, &river.Config{Logger: onlyWarnings(log)})
	if err != nil {
		return err
	}
	rows.Queue = func(ctx context.Context, tx *sql.Tx, d catalog.DeliveryRef) error {
		opts := &river.InsertOpts{Queue: deliveryQueue}
		if time.Until(d.Due) > 0 {
			opts.ScheduledAt = d.Due
		}
		_, err := inserter.InsertTx(ctx, tx, deliver{d}, opts)
		return err
	}
	return nil
}

// Start works on jobs until stop is called, which does not wait long for a Postgres that is away.
func Start(
	ctx context.Context,
	rows *catalog.Catalog,
	orgs *engine.Orgs,
	host *fleet.Host,
	gcInterval time.Duration,
	log *slog.Logger,
) (stop func() error, err error) {
	periodic := []*river.PeriodicJob{every(time.Hour, tidy{}, &river.PeriodicJobOpts{RunOnStart: true})}
	if gcInterval > 0 {
		periodic = append(periodic, every(gcInterval, plan{}, nil))
	}
	client, err := river.NewClient(riverdatabasesql.New(rows.DB()), &river.Config{
		Workers:      newWorkers(rows, orgs, host),
		PeriodicJobs: periodic,
		Queues: map[string]river.QueueConfig{
			river.QueueDefault: {MaxWorkers: upkeepAtOnce},
			deliveryQueue:      {MaxWorkers: deliveriesAtOnce},
		},
		JobTimeout:                  deliveryLimit,
		RescueStuckJobsAfter:        2 * deliveryLimit,
		CompletedJobRetentionPeriod: time.Hour,
		Logger:                      onlyWarnings(log),
	})
	if err == nil {
		err = client.Start(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("start the job queue: %w", err)
	}
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), stopLimit)
		defer cancel()
		// Another host takes up the jobs that are left.
		_ = client.StopAndCancel(ctx)
		return nil
	}, nil
}

func newWorkers(rows *catalog.Catalog, orgs *engine.Orgs, host *fleet.Host) *river.Workers {
	workers := river.NewWorkers()
	addWorker(workers, deliveryLimit, func(ctx context.Context, job deliver) error {
		return inOrg(ctx, host, job.Org, func(ctx context.Context, o *engine.Org) error { return o.Webhooks.Send(ctx, job.DeliveryRef) })
	})
	addWorker(workers, upkeepLimit, func(ctx context.Context, _ tidy) error { return orgs.Tidy(ctx) })
	addWorker(workers, upkeepLimit, func(ctx context.Context, job collect) error {
		return inOrg(ctx, host, job.Org, func(ctx context.Context, o *engine.Org) error { return o.Collector.CollectRegularly(ctx) })
	})
	addWorker(workers, upkeepLimit, func(ctx context.Context, _ plan) error {
		all, err := rows.Orgs(ctx)
		if err != nil {
			return err
		}
		client := river.ClientFromContext[*sql.Tx](ctx)
		for _, org := range all {
			if _, err := client.Insert(ctx, collect{Org: org.ID}, &river.InsertOpts{MaxAttempts: 3}); err != nil {
				return err
			}
		}
		return nil
	})
	return workers
}

// inOrg does a job inside an org. The job of an org that was removed counts as done.
func inOrg(ctx context.Context, host *fleet.Host, org string, do func(context.Context, *engine.Org) error) error {
	entered := false
	err := host.InOrg(ctx, org, func(ctx context.Context, o *engine.Org) error {
		entered = true
		return do(ctx, o)
	})
	if !entered && api.CodeOf(err) == api.CodeNotFound {
		return nil
	}
	return err
}

// worker is a river.Worker that calls a function.
type worker[T river.JobArgs] struct {
	river.WorkerDefaults[T]
	limit time.Duration
	work  func(context.Context, T) error
}

func (w *worker[T]) Timeout(*river.Job[T]) time.Duration             { return w.limit }
func (w *worker[T]) Work(ctx context.Context, j *river.Job[T]) error { return w.work(ctx, j.Args) }

func addWorker[T river.JobArgs](to *river.Workers, limit time.Duration, work func(context.Context, T) error) {
	river.AddWorker(to, &worker[T]{limit: limit, work: work})
}

// every returns a periodic job. It is not retried, since its next run does the same.
func every(period time.Duration, job river.JobArgs, opts *river.PeriodicJobOpts) *river.PeriodicJob {
	return river.NewPeriodicJob(river.PeriodicInterval(period), func() (river.JobArgs, *river.InsertOpts) {
		return job, &river.InsertOpts{MaxAttempts: 1}
	}, opts)
}

// onlyWarnings returns a logger that drops River's account of its routine.
func onlyWarnings(log *slog.Logger) *slog.Logger {
	return slog.New(warningHandler{log.With("in", "jobs").Handler()})
}

type warningHandler struct{ slog.Handler }

func (warningHandler) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn
}
