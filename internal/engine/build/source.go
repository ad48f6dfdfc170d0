package build

import (
	"context"
	"errors"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/build/dockerfile"
	"github.com/ramet-vm/ramet/internal/engine/build/tree"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/store"
)

// source is the files that a step takes from the build's folder, or from a stage.
type source struct {
	job *job
	// stage is nil for the folder.
	stage *dockerfile.Stage
	query tree.Query
	// selected is nil until the files are first needed.
	selected *tree.Selection
}

func (s *source) files(ctx context.Context) (_ *tree.Selection, err error) {
	if s.selected != nil {
		return s.selected, nil
	}
	view := s.job.folder
	if s.stage != nil {
		if view, err = s.job.view(ctx, s.job.built[s.stage].Disk); err != nil {
			return nil, err
		}
	}
	s.selected, err = view.Select(ctx, s.query)
	if missing, ok := errors.AsType[tree.MissingError](err); ok {
		return nil, s.explainMissing(string(missing))
	}
	return s.selected, fileFailure(err)
}

func (s *source) explainMissing(path string) error {
	if s.stage == nil {
		return api.Errorf(api.CodeBuildFailed, "the build's folder has no %s", path).
			WithHint("A source is relative to that folder, cannot lie outside it, and must not be in .dockerignore.")
	}
	return withCommit(api.Errorf(api.CodeBuildFailed, "%s has no %s", s.stage.Name, path), s.job.built[s.stage].ID)
}

// digest identifies the files' content. That of a stage's files is remembered, since a commit never changes.
func (s *source) digest(ctx context.Context) (tree.Digest, error) {
	known := s.job.cfg.Cache.stageDigests
	key := keyOf(s.job.built[s.stage].ID, s.query)
	if digest, ok := known.Get(key); ok {
		return digest, nil
	}
	files, err := s.files(ctx)
	if err != nil {
		return tree.Digest{}, err
	}
	digest, err := files.Digest(ctx)
	if err == nil && s.stage != nil {
		known.Add(key, digest)
	}
	return digest, fileFailure(err)
}

// view returns the files of a step's disk.
func (j *job) view(ctx context.Context, disk store.Volume) (tree.View, error) {
	files, err := j.cfg.Machines.Files(ctx, disk)
	return tree.NewView(files), fileFailure(err)
}

// fileFailure makes a failure to read or place files that of the build, unless it has another known
// cause, such as damage to the store. It returns nil for nil.
func fileFailure(err error) error {
	if err == nil || fault.Explain(err).Code != api.CodeInternal {
		return err
	}
	hint := "Mend the Dockerfile, or the files that it copies."
	if errors.As(err, new(tree.ChangedError)) {
		hint = "Build again."
	}
	return api.Errorf(api.CodeBuildFailed, "%v", err).WithHint("%s", hint)
}
