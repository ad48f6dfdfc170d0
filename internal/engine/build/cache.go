package build

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/build/tree"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

const (
	// CacheLife is how long a cache mount, or a step that no stored image has, is kept after its last use.
	CacheLife = 7 * 24 * time.Hour
	// touchPeriod is how far a step's time of use may lag, so that a build which changes nothing writes little.
	touchPeriod = time.Hour
	// mountPrefix starts the names of the volumes that hold cache mounts. No user's volume can have a slash.
	mountPrefix = "build-cache/"
)

// Cache is what an org's builds keep for later builds: steps, and the content of cache mounts. It is safe
// for concurrent use.
type Cache struct {
	repo *repo.Repo
	// stageDigests has the digests of files that steps took from stages, by the commit and the query.
	stageDigests *lru.Cache[string, tree.Digest]
}

// NewCache returns the Cache of an org.
func NewCache(r *repo.Repo) *Cache {
	const digests = 4096
	// This fails only for a size below 1.
	stageDigests, _ := lru.New[string, tree.Digest](digests)
	return &Cache{repo: r, stageDigests: stageDigests}
}

// find returns the commit of the step with a key, and adds its disk to held.
func (c *Cache) find(ctx context.Context, key string, held *repo.Holds) (_ catalog.Commit, found bool, err error) {
	step, err := c.repo.Catalog.BuildStep(ctx, key)
	if err != nil {
		return catalog.Commit{}, false, fault.IgnoreMissing(err)
	}
	if time.Since(step.UsedAt) > touchPeriod {
		if err := c.repo.Catalog.TouchBuildStep(ctx, step); err != nil {
			return catalog.Commit{}, false, err
		}
	}
	commit, opened, err := c.repo.Open(ctx, step.Commit)
	if api.CodeOf(err) == api.CodeNotFound {
		// The step was pruned just now.
		return commit, false, nil
	}
	*held = append(*held, opened...)
	return commit, err == nil, err
}

// keepForImage gives an image's last step a key of its own, since a build without the cache may take over
// its other key. No prune drops the step until release is called, by when the image must be stored.
func (c *Cache) keepForImage(ctx context.Context, commit string) (release func(), err error) {
	if release, err = c.repo.HoldBuildStep(ctx, commit); err != nil {
		return nil, err
	}
	if err := c.repo.Catalog.PutBuildStep(ctx, "image/"+commit, commit); err != nil {
		release()
		return nil, fault.OfCommit(err, commit)
	}
	return release, nil
}

func mountName(id string) string { return mountPrefix + keyOf(id) }

// openMount returns a cache mount as the last step left it, or else empty, and adds it to held.
func (c *Cache) openMount(ctx context.Context, id string, held *repo.Holds) (store.Volume, error) {
	_, content, err := c.repo.OpenVolume(ctx, mountName(id), 0)
	if errors.Is(err, catalog.ErrNotFound) {
		content, err = c.repo.EmptyVolume(ctx)
	}
	if err != nil {
		return store.Volume{}, err
	}
	*held = append(*held, content)
	return content.Volume(), nil
}

// saveMount replaces a cache mount. Steps that run at once each have their own copy, and the last to end wins.
func (c *Cache) saveMount(ctx context.Context, id string, content store.Volume) error {
	_, err := c.repo.AddVolumeVersion(ctx, repo.NewVersion{Name: mountName(id), Content: content, Keep: 1})
	return err
}

// DropUnused removes what has outlived CacheLife.
func (c *Cache) DropUnused(ctx context.Context) error {
	_, err := c.dropBefore(ctx, time.Now().Add(-CacheLife))
	return err
}

// Prune removes the cache mounts, and the steps that no stored image or running build has. The next
// collection frees their bytes.
func (c *Cache) Prune(ctx context.Context) (api.Pruned, error) { return c.dropBefore(ctx, time.Now()) }

func (c *Cache) dropBefore(ctx context.Context, lastUse time.Time) (pruned api.Pruned, err error) {
	if pruned.Steps, err = c.dropSteps(ctx, lastUse); err != nil {
		return pruned, err
	}
	volumes, err := c.repo.Catalog.NamedVolumes(ctx)
	if err != nil {
		return pruned, err
	}
	for _, v := range volumes {
		if !strings.HasPrefix(v.Name, mountPrefix) || v.Latest().CreatedAt.After(lastUse) {
			continue
		}
		if err := fault.IgnoreMissing(c.repo.DropVolume(ctx, v.Name)); err != nil {
			return pruned, err
		}
		pruned.Mounts++
	}
	return pruned, nil
}

// dropSteps returns the number of commits that have left the cache.
func (c *Cache) dropSteps(ctx context.Context, lastUse time.Time) (int, error) {
	steps, err := c.repo.Catalog.BuildSteps(ctx)
	steps = slices.DeleteFunc(steps, func(s catalog.BuildStep) bool { return s.UsedAt.After(lastUse) })
	if err != nil || len(steps) == 0 {
		return 0, err
	}
	// The builds come first, since a build lets go of its last step only once the image has it.
	var kept []string
	for _, step := range steps {
		isHeld, err := c.repo.IsBuildStepHeld(ctx, step.Commit)
		if err != nil {
			return 0, err
		}
		if isHeld {
			kept = append(kept, step.Commit)
		}
	}
	templates, err := c.repo.Catalog.Templates(ctx)
	if err != nil {
		return 0, err
	}
	for _, t := range templates {
		kept = append(append(kept, t.Commit), t.OtherStages...)
	}
	needed, err := c.withAncestors(ctx, kept)
	if err != nil {
		return 0, err
	}
	steps = slices.DeleteFunc(steps, func(s catalog.BuildStep) bool { return needed[s.Commit] })
	commits := map[string]bool{}
	for _, step := range steps {
		commits[step.Commit] = true
	}
	return len(commits), c.repo.Catalog.DeleteBuildSteps(ctx, steps)
}

// withAncestors returns the ids of some commits and of all before them. It leaves out an id without a commit.
func (c *Cache) withAncestors(ctx context.Context, ids []string) (map[string]bool, error) {
	all := map[string]bool{}
	for _, id := range ids {
		history, err := c.repo.Catalog.History(ctx, id)
		if err != nil {
			return nil, err
		}
		for _, step := range history {
			all[step.ID] = true
		}
	}
	return all, nil
}
