package build

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/internal/engine/build/dockerfile"
	"github.com/ramet-vm/ramet/internal/engine/build/tree"
)

// copyAction carries out a COPY or an ADD.
type copyAction struct {
	job  *job
	plan dockerfile.Copy

	// inputs sets these.
	paths     source
	downloads []*download
}

func (a *copyAction) inputs(ctx context.Context) (any, error) {
	query := tree.Query{Paths: a.plan.Paths, Exclude: a.plan.Exclude, Parents: a.plan.Parents}
	a.paths = source{job: a.job, stage: a.plan.From, query: query}
	digest, err := a.paths.digest(ctx)
	if err != nil {
		return nil, err
	}
	if a.plan.From == nil {
		if err := checkNoSecretFile(a.paths.selected, a.job.req.Secrets); err != nil {
			return nil, err
		}
	}
	all := []any{digest}
	for _, url := range a.plan.URLs {
		d := &download{job: a.job, url: url, sha256: a.plan.SHA256}
		a.downloads = append(a.downloads, d)
		// A file with a checksum is fetched only if the step is not in the cache.
		if d.sha256 == "" {
			if err := d.fetch(ctx); err != nil {
				return nil, err
			}
		}
		all = append(all, d.sha256)
	}
	return all, nil
}

func (a *copyAction) close() {
	for _, d := range a.downloads {
		d.close()
	}
}

func (a *copyAction) do(ctx context.Context, w *work) error {
	files, err := a.paths.files(ctx)
	if err != nil {
		return err
	}
	for _, d := range a.downloads {
		if err := d.fetch(ctx); err != nil {
			return err
		}
	}
	image, err := a.job.view(ctx, w.parent.Disk)
	if err != nil {
		return err
	}
	place := tree.Placement{To: a.plan.To}
	// The plan has checked the mode.
	place.Mode, _ = tree.ParseMode(a.plan.Mode)
	if place.Owner, err = image.FindOwner(ctx, a.plan.Owner); err != nil {
		return fileFailure(err)
	}
	return w.addLayer(ctx, image, func(layer *tree.Layer) error { return a.fill(ctx, layer, files, place) })
}

func (a *copyAction) fill(ctx context.Context, layer *tree.Layer, files *tree.Selection, place tree.Placement) error {
	place.Unpack = a.plan.UnpackPaths
	if err := layer.Add(ctx, files, place); err != nil {
		return err
	}
	place.Unpack = a.plan.UnpackURLs
	for _, d := range a.downloads {
		if err := layer.AddFile(ctx, d.header, io.NewSectionReader(d.spool, 0, d.header.Size), place); err != nil {
			return err
		}
	}
	place.Unpack = false
	for _, heredoc := range a.plan.Heredocs {
		h := tar.Header{
			Name:     path.Base(heredoc.Name),
			Typeflag: tar.TypeReg,
			Mode:     0o644,
			Size:     int64(len(heredoc.Content)),
			ModTime:  time.Now(),
		}
		if err := layer.AddFile(ctx, h, strings.NewReader(heredoc.Content), place); err != nil {
			return err
		}
	}
	return nil
}

// addLayer lays over the step's image, which has the files of image, the layer that fill makes.
func (w *work) addLayer(ctx context.Context, image tree.View, fill func(*tree.Layer) error) error {
	shop, err := w.open(ctx)
	if err != nil {
		return err
	}
	return shop.Add(ctx, layerWriter(image, fill))
}

// layerWriter returns a function that writes a layer for a workshop. The workshop closes the pipe if it
// fails itself, and must know that error again.
func layerWriter(image tree.View, fill func(*tree.Layer) error) func(io.Writer) error {
	return func(to io.Writer) error {
		err := tree.WriteLayer(to, image, fill)
		if errors.Is(err, io.ErrClosedPipe) {
			return err
		}
		return fileFailure(err)
	}
}

// folderAction carries out a WORKDIR.
type folderAction struct {
	noAction
	job        *job
	path, user string
}

func (a folderAction) do(ctx context.Context, w *work) error {
	image, err := a.job.view(ctx, w.parent.Disk)
	if err != nil {
		return err
	}
	folder, err := image.Stat(ctx, a.path)
	if err == nil && folder.IsFolder() || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return fileFailure(err)
	}
	owner, err := image.FindOwner(ctx, a.user)
	if err != nil {
		return fileFailure(err)
	}
	return w.addLayer(ctx, image, func(layer *tree.Layer) error {
		_, err := layer.AddFolder(ctx, a.path, owner)
		return err
	})
}
