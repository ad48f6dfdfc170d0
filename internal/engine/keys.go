package engine

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// Keys makes and revokes the API keys of every org. It is safe for concurrent use.
type Keys struct{ orgs *Orgs }

// List lists an org's keys, without their secrets.
func (k *Keys) List(ctx context.Context, org string) (keys []api.Key, err error) {
	err = k.orgs.withOrg(org, func(o *Org) (err error) {
		keys, err = o.apiKeys.List(ctx)
		return err
	})
	return keys, err
}

// Create is tenant.APIKeys.Create for an org.
func (k *Keys) Create(ctx context.Context, org string, req api.KeyRequest, idempotencyKey string) (made api.Key, err error) {
	defer k.orgs.cfg.Deployment.AnnounceChange(ctx)
	err = k.orgs.withOrg(org, func(o *Org) (err error) {
		made, err = o.apiKeys.Create(ctx, req, idempotencyKey)
		return err
	})
	return made, err
}

// Revoke removes a key, with the SSH keys that only it has added, and ends all that they have opened.
func (k *Keys) Revoke(ctx context.Context, org, id string) error {
	defer k.orgs.cfg.Deployment.AnnounceChange(ctx)
	return k.orgs.withOrg(org, func(o *Org) error {
		if err := o.apiKeys.Revoke(ctx, id); err != nil {
			return err
		}
		o.SSHKeys.RemoveAddedBy(ctx, id)
		return nil
	})
}

// Shared returns the secret of the org's key with full access and the given name. It is the same secret
// until that key is revoked.
func (k *Keys) Shared(ctx context.Context, o *Org, name string) (secret string, err error) {
	// A key that exists is found without waiting for a backup or a stop.
	if secret, err = o.apiKeys.FindShared(ctx, name); secret != "" || err != nil {
		return secret, err
	}
	defer k.orgs.cfg.Deployment.AnnounceChange(ctx)
	err = k.orgs.withOrg(o.ID, func(current *Org) (err error) {
		if current != o {
			// The caller's org was removed, and a new org has its name.
			return errBadKey
		}
		secret, err = o.apiKeys.EnsureShared(ctx, name)
		return err
	})
	return secret, err
}
