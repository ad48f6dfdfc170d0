package catalog

import (
	"context"
	"database/sql"
	"errors"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/storage/seal"
)

// Template is a row of templates. It is what a spawn starts from: either an image's disk, or the
// image booted in one shape.
type Template struct {
	ID string
	TemplateDetail
}

// TemplateDetail is the sealed part of a Template.
type TemplateDetail struct {
	// Machine has only its Disk set, unless the template is a booted image.
	Machine
	// Build identifies the build of the image.
	Build string `json:"build"`
	// Agent is a digest of the agent that the machine booted with.
	Agent string `json:"agent,omitempty"`

	// The remaining fields are set only for the disk of a stored image, which stays until its user removes it.

	Image     Image     `json:"image,omitzero"`
	Bytes     int64     `json:"bytes,omitempty"`
	CreatedAt time.Time `json:"created_at,omitzero"`

	// These are set only if a build made the image.

	// Commit is the build's last step, and OtherStages has the last step of each stage before that one.
	Commit      string   `json:"commit,omitempty"`
	OtherStages []string `json:"other_stages,omitempty"`
	// Egress has the rules that the image has from a tag. They are a spawn's, unless that gives its own.
	Egress api.Egress `json:"egress,omitzero"`
}

func (t Template) purpose() string { return "templates/" + t.ID }

const selectTemplates = `SELECT id, detail FROM templates WHERE org = $1 `

// scanTemplate fails with seal.ErrDamaged for a damaged row, and then still returns its ID.
func (o *Org) scanTemplate(rows *sql.Rows) (Template, error) {
	var t Template
	var detail []byte
	if err := rows.Scan(&t.ID, &detail); err != nil {
		return t, err
	}
	err := o.openDetail(t.purpose(), detail, &t.TemplateDetail)
	return t, err
}

// Template returns the template with an id, or fails with ErrNotFound.
func (o *Org) Template(ctx context.Context, id string) (Template, error) {
	return queryOne(o.reader(ctx), o.scanTemplate, selectTemplates+`AND id = $2`, o.ID, id)
}

// Templates returns every template, in no particular order.
func (o *Org) Templates(ctx context.Context) ([]Template, error) {
	return queryAll(o.reader(ctx), o.scanTemplate, selectTemplates, o.ID)
}

// AddTemplate adds a template, or replaces the template with its id.
func (o *Org) AddTemplate(ctx context.Context, t Template) error {
	return o.writeExclusive(ctx, func(q querier) error {
		return q.execOne(`INSERT INTO templates (org, id, detail) VALUES ($1, $2, $3)
			ON CONFLICT (org, id) DO UPDATE SET detail = excluded.detail`,
			o.ID, t.ID, o.sealDetail(t.purpose(), t.TemplateDetail))
	})
}

// DeleteTemplate deletes a template, or fails with ErrNotFound. The commits that were spawned
// from it do not depend on its row.
func (o *Org) DeleteTemplate(ctx context.Context, id string) error {
	return o.writeExclusive(ctx, func(q querier) error {
		return q.execOne(`DELETE FROM templates WHERE org = $1 AND id = $2`, o.ID, id)
	})
}

// DropDamagedTemplates deletes the templates whose details do not open, since nothing can use them.
func (o *Org) DropDamagedTemplates(ctx context.Context) error {
	var damaged []string
	noteDamage := func(rows *sql.Rows) error {
		t, err := o.scanTemplate(rows)
		if errors.Is(err, seal.ErrDamaged) {
			damaged = append(damaged, t.ID)
			return nil
		}
		return err
	}
	if err := forEachRow(o.reader(ctx), noteDamage, selectTemplates, o.ID); err != nil {
		return err
	}
	for _, id := range damaged {
		if err := o.DeleteTemplate(ctx, id); err != nil {
			return err
		}
	}
	return nil
}
