package repo

import (
	"context"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// A template is a stored disk or a booted machine that belongs to no branch. Package boot makes them.

// ImagePrefix, followed by an image's name, is the id of the template that holds a stored image.
const ImagePrefix = "image/"

// IsImage reports whether a template is an image that a user stored. Any other template is a cache
// that Ramet can make again.
func IsImage(t catalog.Template) bool { return strings.HasPrefix(t.ID, ImagePrefix) }

// AddTemplate records a template, once every host can read its pages.
func (r *Repo) AddTemplate(ctx context.Context, t catalog.Template) error {
	if err := r.Flush(ctx); err != nil {
		return err
	}
	return r.Catalog.AddTemplate(ctx, t)
}

// HoldTemplate adds a template's volumes to held. If the template was replaced since it was read, t
// is updated to the replacement.
func (r *Repo) HoldTemplate(ctx context.Context, t *catalog.Template, held *Holds) error {
	for {
		held.Add(r.Store, t.Volumes()...)
		// A collection changes the row before it frees a page. If the row is the same now, the hold was in time.
		current, err := r.Catalog.Template(ctx, t.ID)
		if err != nil {
			return fault.OrMissing(err, api.Errorf(api.CodeUnavailable, "the image was removed meanwhile").
				WithHint("Try again."))
		}
		if slices.Equal(current.Volumes(), t.Volumes()) {
			return nil
		}
		t.Machine = current.Machine
		t.Build = current.Build
	}
}

// DropTemplate removes a template, and leaves its pages to the next collection.
func (r *Repo) DropTemplate(ctx context.Context, id string) error {
	if err := r.Catalog.DeleteTemplate(ctx, id); err != nil {
		return err
	}
	_, err := r.sharing.Garbage.SwapBytesAfterCollection(ctx, 0)
	return err
}
