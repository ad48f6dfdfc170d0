// Package jobs has River run a fleet's background work, on whichever host: collections,
// the deliveries of webhooks, and the removal of old rows.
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
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// The kinds and their JSON are stored.
type (
	deliver struct{ catalog.DeliveryRef }
	tidy    struct{}
	plan    struct{} // adds a collect for each org
	collect struct {
		Org string `json:"org"`
	}
)

func (deliver) Kind() string { return "deliver" }
func (tidy) Kind() string    { return "tidy" }
func (plan) Kind() string    { return "plan" }
func (collect) Kind() string { return "collect" }

// docs/fleet.md states these.
const (
	deliveryQueue    = "deliveries"
	deliveriesAtOnce = 64
	upkeepAtOnce     = 2
	deliveryLimit    = 30 * time.Second // after which another host takes it for lost
	upkeepLimit      = 24 * time.Hour
)

// Prepare makes River's tables, and has the catalog add a job with each delivery.
func Prepare(ctx context.Context, rows *catalog.Catalog, log *slog.Logger) error {
	driver := riverdatabasesql.New(rows.DB())
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: warnings(log)})
	if err == nil {
		err = rows.Alone(ctx, func(ctx context.Context) error {
			_, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil)
			return err
		})
	}
	if err != nil {
		return fmt.Errorf("make the tables of the job queue: %w", err)
	}
	inserter, err := river.NewClient(driver, &river.Config{Logger: warnings(log)})
	rows.Queue = func(ctx context.Context, tx *sql.Tx, d catalog.DeliveryRef) error {
		opts := &river.InsertOpts{Queue: deliveryQueue}
		if time.Until(d.Due) > 0 {
			opts.ScheduledAt = d.Due
		}
		_, err := inserter.InsertTx(ctx, tx, deliver{d}, opts)
		return err
	}
	return err
}

// quiet drops River's account of its routine.
type quiet struct{ slog.Handler }

func (quiet) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelWarn }

func warnings(log *slog.Logger) *slog.Logger {
	return slog.New(quiet{log.With("in", "jobs").Handler()})
}

type worker[T river.JobArgs] struct {
	river.WorkerDefaults[T]
	limit time.Duration
	work  func(context.Context, T) error
}

func (w *worker[T]) Timeout(*river.Job[T]) time.Duration             { return w.limit }
func (w *worker[T]) Work(ctx context.Context, j *river.Job[T]) error { return w.work(ctx, j.Args) }

func add[T river.JobArgs](to *river.Workers, limit time.Duration, work func(context.Context, T) error) {
	river.AddWorker(to, &worker[T]{limit: limit, work: work})
}

func every(period time.Duration, args river.JobArgs, atStart bool) *river.PeriodicJob {
	return river.NewPeriodicJob(river.PeriodicInterval(period), func() (river.JobArgs, *river.InsertOpts) {
		return args, &river.InsertOpts{MaxAttempts: 1} // the next is as good
	}, &river.PeriodicJobOpts{RunOnStart: atStart})
}

// Start works on jobs until stop, which does not wait long for a Postgres that is away.
func Start(ctx context.Context, rows *catalog.Catalog, e *engine.Engine, gcInterval time.Duration, log *slog.Logger) (stop func() error, err error) {
	inOrg := func(ctx context.Context, id string, do func(context.Context, *engine.Org) error) error {
		ctx, leave, err := e.EnterFresh(ctx, id)
		if api.CodeOf(err) == api.CodeNotFound { // it was removed
			return nil
		} else if err != nil {
			return err
		}
		defer leave()
		return do(ctx, engine.CallerOf(ctx).Org)
	}
	workers := river.NewWorkers()
	add(workers, deliveryLimit, func(ctx context.Context, d deliver) error {
		return inOrg(ctx, d.Org, func(ctx context.Context, o *engine.Org) error { return o.Webhooks.Send(ctx, d.DeliveryRef) })
	})
	add(workers, upkeepLimit, func(ctx context.Context, _ tidy) error { return e.Tidy(ctx) })
	add(workers, upkeepLimit, func(ctx context.Context, c collect) error {
		return inOrg(ctx, c.Org, func(ctx context.Context, o *engine.Org) error { return o.CollectUnlessBusy(ctx) })
	})
	add(workers, upkeepLimit, func(ctx context.Context, _ plan) error {
		orgs, err := rows.Orgs(ctx)
		for i := 0; i < len(orgs) && err == nil; i++ {
			_, err = river.ClientFromContext[*sql.Tx](ctx).Insert(ctx, collect{orgs[i].ID}, &river.InsertOpts{MaxAttempts: 3})
		}
		return err
	})
	periodic := []*river.PeriodicJob{every(time.Hour, tidy{}, true)}
	if gcInterval > 0 {
		periodic = append(periodic, every(gcInterval, plan{}, false))
	}
	client, err := river.NewClient(riverdatabasesql.New(rows.DB()), &river.Config{
		Workers: workers, PeriodicJobs: periodic, Logger: warnings(log), JobTimeout: deliveryLimit, RescueStuckJobsAfter: 2 * deliveryLimit, CompletedJobRetentionPeriod: time.Hour,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: upkeepAtOnce}, deliveryQueue: {MaxWorkers: deliveriesAtOnce}},
	})
	if err == nil {
		err = client.Start(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("start the job queue: %w", err)
	}
	return func() error {
		ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
		defer cancel()
		_ = client.StopAndCancel(ctx) // another host takes up what is left
		return nil
	}, nil
}
