package catalog

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// Template is a row of templates: an image's disk, or the image booted in one
// shape.
type Template struct {
	ID string
	TemplateDetail
}

// TemplateDetail is the sealed part of a Template.
type TemplateDetail struct {
	Machine        // of a disk alone, only Disk is set
	Build   string `json:"build"`           // of the image
	Agent   string `json:"agent,omitempty"` // a digest of the one that booted
	// These are of the disk of an OCI image, which only its user removes.
	Image     Image     `json:"image,omitzero"`
	Bytes     int64     `json:"bytes,omitempty"`
	CreatedAt time.Time `json:"created_at,omitzero"`
}

const selectTemplates = `SELECT id, detail FROM templates WHERE org = $1 `

func (o *Org) scanTemplate(rows *sql.Rows) (t Template, err error) {
	var detail []byte
	if err := rows.Scan(&t.ID, &detail); err != nil {
		return t, err
	}
	err = o.unbox("templates/"+t.ID, detail, &t.TemplateDetail)
	return t, err
}

// Template returns one template.
func (o *Org) Template(ctx context.Context, id string) (Template, error) {
	return first(list(o.read(ctx), o.scanTemplate, selectTemplates+`AND id = $2`, o.ID, id))
}

// Templates returns every template.
func (o *Org) Templates(ctx context.Context) ([]Template, error) {
	return list(o.read(ctx), o.scanTemplate, selectTemplates, o.ID)
}

// AddTemplate adds a template, or replaces the one with its id.
func (o *Org) AddTemplate(ctx context.Context, template Template) error {
	return o.write(ctx, func(t tx) error {
		return t.execOne(`INSERT INTO templates (org, id, detail) VALUES ($1, $2, $3)
			ON CONFLICT (org, id) DO UPDATE SET detail = excluded.detail`,
			o.ID, template.ID, o.box("templates/"+template.ID, template.TemplateDetail))
	})
}

// DeleteTemplate removes a template. Commits that grew from it stay whole.
func (o *Org) DeleteTemplate(ctx context.Context, id string) error {
	return o.write(ctx, func(t tx) error { return t.execOne(`DELETE FROM templates WHERE org = $1 AND id = $2`, o.ID, id) })
}

// DropDamagedTemplates removes those whose rows do not open, which nothing can use.
func (o *Org) DropDamagedTemplates(ctx context.Context) error {
	var damaged []string
	_, err := list(o.read(ctx), func(rows *sql.Rows) (Template, error) {
		t, err := o.scanTemplate(rows)
		if errors.Is(err, seal.ErrDamaged) {
			damaged, err = append(damaged, t.ID), nil
		}
		return t, err
	}, selectTemplates, o.ID)
	for i := 0; i < len(damaged) && err == nil; i++ {
		err = o.DeleteTemplate(ctx, damaged[i])
	}
	return err
}
