package idempotency_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	. "github.com/ramet-vm/ramet/internal/engine/enginetest"
	"github.com/ramet-vm/ramet/internal/engine/fault/faulttest"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
)

func spawnOnce(r *Rig, key string) (api.Branch, error) {
	return idempotency.Once(r.Ctx, r.Idempotency, idempotency.Call{Key: key}, func(ctx context.Context) (api.Branch, error) {
		return r.Creator.Spawn(ctx, api.SpawnRequest{})
	})
}

func wantBranches(r *Rig, count int) {
	r.T.Helper()
	all, err := r.Branches.List(r.Ctx, "", nil)
	Must(r.T, err)
	Equal(r.T, "the branches", len(all), count)
}

// counter is an effect that returns how often it has taken place.
type counter int

func (c *counter) once(r *Rig, call idempotency.Call) int {
	r.T.Helper()
	count, err := idempotency.Once(r.Ctx, r.Idempotency, call, func(context.Context) (int, error) {
		*c++
		return int(*c), nil
	})
	Must(r.T, err)
	return count
}

func TestARepeatedSpawnGivesTheSameBranchAsItIsNowEvenAfterACrash(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		first, err := spawnOnce(r, "spawn")
		Must(t, err)
		r.Ask(first.ID, branch.Hibernate)
		r = r.Crash()
		again, err := spawnOnce(r, "spawn")
		Must(t, err)
		Equal(t, "the branch", again.ID, first.ID)
		Equal(t, "its state", again.State, api.StateHibernated)
		wantBranches(r, 1)

		r.Ask(first.ID, branch.Release)
		_, err = r.Collector.Collect(r.Ctx)
		Must(t, err)
		_, err = spawnOnce(r, "spawn")
		faulttest.WantRefusal(t, err, api.CodeBranchReleased, first.ID)
		wantBranches(r, 0)
	})
}

func TestARepeatedForkGivesTheSameForksInTheSameOrder(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		forkOnce := func() (ids string) {
			forks, err := idempotency.Once(r.Ctx, r.Idempotency, idempotency.Call{Key: "fork"}, func(ctx context.Context) (api.BranchList, error) {
				forks, err := r.Creator.Fork(ctx, api.ForkRequest{Ref: b, Count: 3})
				return api.BranchList{Items: forks}, err
			})
			Must(t, err)
			for _, fork := range forks.Items {
				ids += fork.ID + " "
			}
			return ids
		}
		first := forkOnce()
		r = r.Restart()
		Equal(t, "the forks", forkOnce(), first)
		wantBranches(r, 4)
	})
}

func TestARepeatedUploadWritesNothingAndMustHaveTheSameContent(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		b := r.NewBranch()
		upload := func(request, content string) (api.Commit, error) {
			call := idempotency.Call{Key: "upload", Digest: []byte(request), Content: func() ([]byte, error) { return []byte(content), nil }}
			return idempotency.Once(r.Ctx, r.Idempotency, call, func(ctx context.Context) (api.Commit, error) {
				return r.Files.OfBranch(b, nil).WriteFile(ctx, "/f", 0o644, strings.NewReader(content))
			})
		}
		first, err := upload("write /f", "uploaded")
		Must(t, err)
		r.Sh(b, "echo later > /f")
		r = r.Crash()

		again, err := upload("write /f", "uploaded")
		Must(t, err)
		Equal(t, "the commit", again.ID, first.ID)
		_, err = upload("write /f", "different")
		WantCode(t, "other content", err, api.CodeKeyConflict)
		_, err = upload("write /g", "uploaded")
		WantCode(t, "another request", err, api.CodeKeyConflict)
		Equal(t, "the file", r.Sh(b, "cat /f"), "later")
	})
}

func TestAFailureLeavesAKeyUnusedUnlessCommandsHadStarted(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		runs := 0
		var crashed *Home
		failOnce := func(key string, spends bool) error {
			_, err := idempotency.Once(r.Ctx, r.Idempotency, idempotency.Call{Key: key}, func(ctx context.Context) (int, error) {
				runs++
				if spends {
					Must(t, idempotency.Spend(ctx))
					crashed = r.Survivor(0)
				}
				return 0, errors.New("the command broke")
			})
			return err
		}
		for range 2 {
			faulttest.WantRefusal(t, failOnce("unused", false), api.CodeInternal, "the command broke")
			faulttest.WantRefusal(t, failOnce("spent", true), api.CodeInternal, "the command broke")
		}
		r = Open(t, crashed)
		faulttest.WantRefusal(t, failOnce("spent", true), api.CodeInterrupted, "cut short")
		Equal(t, "the runs of both calls", runs, 3)
	})
}

func TestAKeyLastsADayAndAVolatileKeyOnlyAsLongAsTheDaemon(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		var durable, volatile counter
		durableCall, volatileCall := idempotency.Call{Key: "durable"}, idempotency.Call{Key: "volatile", Volatile: true}
		for range 2 {
			Equal(t, "the durable call", durable.once(r, durableCall), 1)
			Equal(t, "the volatile call", volatile.once(r, volatileCall), 1)
		}
		r = r.Restart()
		Equal(t, "the volatile call after a restart", volatile.once(r, volatileCall), 2)

		time.Sleep(23 * time.Hour)
		Must(t, r.Engine.Orgs.Tidy(r.Ctx))
		Equal(t, "the durable call after 23 hours", durable.once(r, durableCall), 1)
		time.Sleep(2 * time.Hour)
		Must(t, r.Engine.Orgs.Tidy(r.Ctx))
		Equal(t, "the durable call after 25 hours", durable.once(r, durableCall), 2)
		Equal(t, "a call without a key", durable.once(r, idempotency.Call{}), 3)
	})
}

func TestACallWhoseReceiptCannotBeStoredSucceedsAndIsNotRepeated(t *testing.T) {
	Run(t, func(t *testing.T, r *Rig) {
		r.SQL(`CREATE TRIGGER fault BEFORE INSERT ON receipts BEGIN SELECT RAISE(ABORT, 'the disk is full'); END`)
		var effect counter
		for range 2 {
			Equal(t, "the reply", effect.once(r, idempotency.Call{Key: "release"}), 1)
		}
	})
}
