package build

import (
	"context"
	"io"
	"strings"
	"sync"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/boot"
	"github.com/ramet-vm/ramet/internal/engine/build/dockerfile"
	"github.com/ramet-vm/ramet/internal/engine/build/tree"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/repo"
	"github.com/ramet-vm/ramet/internal/engine/sizing"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// This file finds the images that a Dockerfile names, and makes the first step of a stage.

// base is an image that a stage starts from.
type base struct {
	// id changes whenever the image's files do.
	id       string
	settings catalog.Image
	// disk returns the image's disk, and adds it to the job's holds. It may be slow.
	disk func(context.Context) (store.Volume, error)
}

// scratch names the image without files.
const scratch = "scratch"

// base finds an image as a spawn does: a path, a tag, or a stored, built-in or OCI image.
func (j *job) base(ctx context.Context, name string) (found base, err error) {
	if found, ok := j.bases[name]; ok {
		return found, nil
	}
	namesTag, err := isTag(ctx, j.cfg.Repo, name)
	switch {
	case err != nil:
		return found, err
	case name == scratch:
		found = base{id: scratch, settings: boot.SettingsOf(scratch, v1.Config{}), disk: j.emptyDisk}
	case strings.HasPrefix(name, "."), strings.HasPrefix(name, "/"):
		found, err = j.baseInFolder(ctx, name)
	case namesTag:
		found, err = j.baseOfTag(ctx, name)
	default:
		found, err = j.pulledBase(ctx, name)
	}
	j.bases[name] = found
	return found, err
}

func (j *job) emptyDisk(ctx context.Context) (store.Volume, error) {
	empty, err := j.cfg.Booter.EmptyDisk(ctx)
	if err != nil {
		return store.Volume{}, err
	}
	j.held = append(j.held, empty)
	return empty.Volume(), nil
}

func isTag(ctx context.Context, r *repo.Repo, name string) (bool, error) {
	if validate.Tag(name) != nil {
		return false, nil
	}
	_, err := r.Catalog.Tag(ctx, name)
	return err == nil, fault.IgnoreMissing(err)
}

// inheritNetwork lets the build, and by default its image's machines, reach no more than a base's machines
// may, since their rules may be what keeps the base's files in.
func (j *job) inheritNetwork(rules api.Egress) {
	j.req.Network = api.Stricter(j.req.Network, rules)
	j.imageNetwork = api.Stricter(j.imageNetwork, rules)
}

// baseOfTag gives the image the variables and the network rules of the tag's branch.
func (j *job) baseOfTag(ctx context.Context, name string) (base, error) {
	tag, err := j.cfg.Repo.Resolve(ctx, name)
	if err != nil {
		return base{}, err
	}
	settings := tag.Via.Image
	settings.Name = name
	settings.Env = settings.Environment(tag.Via.Env)
	j.inheritNetwork(tag.Via.Network)
	return base{id: tag.Commit.ID, settings: settings, disk: func(ctx context.Context) (store.Volume, error) {
		return j.cfg.Booter.SyncedDisk(ctx, tag.Commit.ID, &j.held)
	}}, nil
}

// pulledBase pulls an image, unless it is stored or built in.
func (j *job) pulledBase(ctx context.Context, name string) (base, error) {
	needsPull, err := j.cfg.Images.NeedsPull(ctx, name)
	if err != nil {
		return base{}, err
	}
	if needsPull {
		defer j.reportSlowWork(api.BuildProgress{State: api.BuildPulling, Image: name})()
		if _, err := j.cfg.Images.Pull(ctx, api.PullRequest{Reference: name, RegistryAuth: j.req.RegistryAuths[name]}); err != nil {
			return base{}, err
		}
	} else {
		// A built-in image may have to be built first.
		defer j.watchSlowWork(api.BuildProgress{State: api.BuildPulling, Image: name})()
	}
	return j.storedBase(ctx, name)
}

func (j *job) storedBase(ctx context.Context, name string) (base, error) {
	stored, err := j.cfg.Images.Base(ctx, name, &j.held)
	j.inheritNetwork(stored.Network)
	disk := func(context.Context) (store.Volume, error) { return stored.Disk, nil }
	return base{id: stored.ID, settings: stored.Settings, disk: disk}, err
}

// baseInFolder loads an image's archive or OCI layout from the build's folder.
func (j *job) baseInFolder(ctx context.Context, name string) (base, error) {
	if !strings.HasPrefix(name, "./") {
		return base{}, fault.Invalid("%.200q is not a path in the build's folder", name).
			WithHint("Start it with ./, or first store the image with `ramet image load`.")
	}
	archive, err := j.folder.Select(ctx, tree.Query{Paths: []string{name}, Literal: true})
	if err != nil {
		return base{}, fileFailure(err)
	}
	defer j.reportSlowWork(api.BuildProgress{State: api.BuildPulling, Image: name})()
	from, to := io.Pipe()
	var writer sync.WaitGroup
	defer writer.Wait()
	defer from.Close()
	writer.Go(func() { to.CloseWithError(fileFailure(archive.WriteArchive(ctx, to))) })
	loaded, err := j.cfg.Images.Load(ctx, "", from)
	if err != nil {
		return base{}, err
	}
	return j.storedBase(ctx, loaded.ID)
}

// fromStep leaves the stage's name out, so that all stages of one image share their first commit.
func (j *job) fromStep(stage *dockerfile.Stage) step {
	from := j.bases[stage.Image]
	return step{
		Step:   dockerfile.Step{Line: stage.Line, Text: "FROM " + stage.Image, Settings: from.settings},
		action: fromAction{base: from, diskBytes: j.req.Shape.DiskBytes},
	}
}

// fromAction has the workshop mount an image's disk once. That empties its journal, without which the host
// could not read it, and grows it.
type fromAction struct {
	noAction
	base base
	// diskBytes is the size that the build asks for.
	diskBytes int64
}

func (a fromAction) inputs(context.Context) (any, error) { return []any{a.base.id, a.diskBytes}, nil }

func (a fromAction) do(ctx context.Context, w *work) (err error) {
	if w.detail.Disk, err = a.base.disk(ctx); err != nil {
		return err
	}
	if w.detail.Disk.Size > maxImageDisk {
		return fault.Invalid("the image's disk is larger than the %s that a build can have", sizing.Format(maxImageDisk)).
			WithHint("Start from a smaller one.")
	}
	_, err = w.open(ctx)
	return err
}
