package engine

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/branch"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// This file has what a front end for another protocol needs to keep sandboxes of its own.

// AccountImage names the default image with an account `user`, who may use sudo.
const AccountImage = "default+user"

// Warm builds and boots an image of Ramet's own, so that a spawn of it need not.
func (o *Org) Warm(ctx context.Context, image string, shape api.Shape) (err error) {
	if shape, err = completeShape(shape); err == nil {
		err = o.checkStorage()
	}
	if err == nil {
		o.rooting.RLock()
		defer o.rooting.RUnlock()
		_, err = o.template(ctx, image, shape)
	}
	return err
}

// SpawnFrom is Spawn with any ref for a tag.
func (o *Org) SpawnFrom(ctx context.Context, ref string, req api.SpawnRequest) (api.Branch, error) {
	return only(o.spawnTag(ctx, ref, req))
}

// AsLabels returns as many of some pairs as can be labels.
func AsLabels(pairs map[string]string) map[string]string {
	labels := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(pairs)) {
		if len(labels) < maxLabels && checkLabels(map[string]string{key: pairs[key]}) == nil {
			labels[key] = pairs[key]
		}
	}
	return labels
}

// SetNote stores a front end's record with a branch. No fork or export has it.
func (o *Org) SetNote(ctx context.Context, ref string, note json.RawMessage) error {
	_, err := o.amend(ctx, ref, func(row *catalog.Branch) error {
		row.Note = note
		return nil
	})
	return err
}

// Notes returns those of the living branches, by id.
func (o *Org) Notes(ctx context.Context) (map[string]json.RawMessage, error) {
	rows, err := o.catalog.Branches(ctx, false)
	notes := map[string]json.RawMessage{}
	for _, row := range rows {
		if row.Note != nil {
			notes[row.ID] = row.Note
		}
	}
	return notes, err
}

// Retire hibernates a branch, drops its note, and leaves it to the org's retention.
func (o *Org) Retire(ctx context.Context, ref, message string) error {
	a, err := o.living(ctx, ref)
	if err != nil {
		return err
	}
	defer a.done()
	if err := a.ask(ctx, branch.Hibernate, &task{message: message}); err != nil {
		return err
	}
	_, err = o.amend(ctx, ref, func(row *catalog.Branch) error {
		row.Note, row.RetiredAt = nil, time.Now().UTC()
		return nil
	})
	return err
}

// releaseRetired spares a branch that was used after it retired, for as long again.
func (o *Org) releaseRetired(ctx context.Context) error {
	keep := o.terms.Load().KeepEnded
	if keep == 0 {
		return nil
	}
	rows, err := o.catalog.Branches(ctx, false)
	for _, row := range rows {
		if row.RetiredAt.IsZero() || time.Since(row.RetiredAt) < keep || o.present(row).State != api.StateHibernated {
			continue
		}
		if head, err := o.catalog.Head(ctx, row); err != nil || time.Since(head.CreatedAt) < keep {
			continue // `ramet check` reports a head that cannot be read
		}
		if _, err := o.moveAnywhere(ctx, row.ID, branch.Release); err != nil {
			return err
		}
	}
	return err
}

// Admit is Enter, under the limits that the org's keys have.
func (e *Engine) Admit(ctx context.Context, org string) (_ context.Context, leave func(), err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	o, err := e.lookupOrg(org)
	if err != nil {
		return ctx, nil, err
	}
	return o.enterWith(ctx, &liveKey{life: o.life})
}

// sharedKey is the one kind of API key whose secret is stored.
type sharedKey struct {
	Name   string `json:"name"`
	Secret string `json:"secret"`
}

const sharedKeySetting catalog.Setting[sharedKey] = "shared-key"

// SharedKey returns the secret of a full key with a name: the same, until that is revoked.
func (o *Org) SharedKey(ctx context.Context, name string) (string, error) {
	o.sharing.Lock()
	defer o.sharing.Unlock()
	all, err := sharedKeySetting.All(ctx, o.catalog)
	if err != nil {
		return "", err
	}
	for _, k := range all {
		o.Engine.mu.Lock()
		live := o.keys[sha256.Sum256([]byte(k.Secret))]
		o.Engine.mu.Unlock()
		if k.Name == name && live != nil {
			return k.Secret, nil
		}
	}
	var made api.Key
	defer o.broadcast(ctx)
	err = o.Administer(func() (err error) { // not by the org's name, which a new org may have by now
		made, err = o.putKey(ctx, api.KeyRequest{Name: name}, "")
		return err
	})
	if err != nil {
		return "", err
	}
	return made.Secret, sharedKeySetting.Put(ctx, o.catalog, name, sharedKey{name, made.Secret})
}
