package tenant

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"strings"
	"time"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/engine/fault"
	"github.com/ramet-vm/ramet/internal/engine/idempotency"
	"github.com/ramet-vm/ramet/internal/engine/validate"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// maxKeys is how many API keys an org may have.
const maxKeys = 1024

// APIKeys stores one org's API keys, and keeps a Keyring in step with them. Its caller must not let
// two calls overlap.
type APIKeys struct {
	catalog *catalog.Org
	ring    *Keyring
}

// NewAPIKeys returns the APIKeys of an org.
func NewAPIKeys(rows *catalog.Org, ring *Keyring) *APIKeys {
	return &APIKeys{catalog: rows, ring: ring}
}

// List lists the keys, without their secrets.
func (k *APIKeys) List(ctx context.Context) ([]api.Key, error) {
	rows, err := k.catalog.APIKeys(ctx)
	keys := []api.Key{}
	for _, row := range rows {
		keys = append(keys, row.Key)
	}
	return keys, err
}

// Create makes a key, and returns it with its secret. Since no secret is stored, a repeat with the
// same idempotency key gives the same API key a new secret.
func (k *APIKeys) Create(ctx context.Context, req api.KeyRequest, idempotencyKey string) (api.Key, error) {
	if err := validate.IdempotencyKey(idempotencyKey); err != nil {
		return api.Key{}, err
	}
	if !validate.IsPrintable(req.Name) {
		return api.Key{}, fault.Invalid("%.200q cannot name a key", req.Name).WithHint("Use printable text.")
	}
	secret := "ramet_" + strings.ToLower(rand.Text())
	digest := DigestOf(secret)
	row := catalog.APIKey{Digest: digest[:], Key: api.Key{
		ID:        catalog.KeyID.For(k.catalog, idempotencyKey),
		Org:       k.catalog.ID,
		Name:      req.Name,
		Access:    cmp.Or(req.Access, api.AccessFull),
		CreatedAt: time.Now().UTC(),
	}}
	all, err := k.catalog.APIKeys(ctx)
	if err != nil {
		return api.Key{}, err
	}
	if i := slices.IndexFunc(all, func(old catalog.APIKey) bool { return old.ID == row.ID }); i >= 0 {
		row.CreatedAt = all[i].CreatedAt
		if row.Key != all[i].Key {
			return api.Key{}, idempotency.Conflict(idempotencyKey)
		}
	} else if len(all) >= maxKeys {
		return api.Key{}, fault.Invalid("the org already has %d keys", len(all)).WithHint("Revoke one with `ramet key rm`.")
	}
	if err := k.catalog.PutAPIKey(ctx, row); err != nil {
		return api.Key{}, err
	}
	k.ring.replace(row)
	row.Secret = secret
	return row.Key, nil
}

// Revoke removes a key, and ends its calls and streams.
func (k *APIKeys) Revoke(ctx context.Context, id string) error {
	missing := api.Errorf(api.CodeNotFound, "the org %s has no key with that id", k.catalog.ID).
		WithHint("`ramet key ls` lists the ids. For another org's key, add --org.")
	if !catalog.KeyID.IsValid(id) {
		return missing
	}
	if err := k.catalog.DeleteAPIKey(ctx, id); err != nil {
		return fault.OrMissing(err, missing)
	}
	k.ring.remove(id)
	return nil
}

// sharedKey is the one kind of API key whose secret is stored, so that it can be handed out again.
type sharedKey struct {
	Name   string `json:"name"`
	Secret string `json:"secret"`
}

const sharedKeySetting catalog.Setting[sharedKey] = "shared-key"

// FindShared returns the secret of the shared key with a name, or "" if there is none or it was revoked.
// Unlike the other methods, it may overlap any call.
func (k *APIKeys) FindShared(ctx context.Context, name string) (string, error) {
	stored, err := sharedKeySetting.All(ctx, k.catalog)
	for _, key := range stored {
		if key.Name == name && k.ring.Find(DigestOf(key.Secret)) != nil {
			return key.Secret, nil
		}
	}
	return "", err
}

// EnsureShared is FindShared, but makes a key with full access if there is none.
func (k *APIKeys) EnsureShared(ctx context.Context, name string) (string, error) {
	if secret, err := k.FindShared(ctx, name); secret != "" || err != nil {
		return secret, err
	}
	made, err := k.Create(ctx, api.KeyRequest{Name: name}, "")
	if err != nil {
		return "", err
	}
	return made.Secret, sharedKeySetting.Put(ctx, k.catalog, name, sharedKey{Name: name, Secret: made.Secret})
}
