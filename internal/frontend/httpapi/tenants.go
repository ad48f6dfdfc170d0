package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// OrgPath is the path parameter that names an org.
type OrgPath struct {
	Org string `path:"org" doc:"The org's id."`
}

type (
	orgPatch struct {
		OrgPath
		Body api.OrgSettings
	}
	orgRemoval struct {
		OrgPath
		Force bool `query:"force" doc:"Destroys the org's living branches, tags and volumes too."`
	}
	keyCreation struct {
		OrgPath
		IdempotencyKey string `header:"Idempotency-Key" doc:"A repeat with the same idempotency key returns the same API key, with a new secret."`
		Body           api.KeyRequest
	}
	apiKeyPath struct {
		OrgPath
		Key string `path:"key" doc:"The key's id."`
	}
)

func (s *server) tenantRoutes() {
	sec := s.section("Orgs and keys",
		"An org is a tenant, with its own branches, tags, images and secrets. The operator manages the "+
			"orgs and their API keys.")

	route(sec, operation{
		id:          "listOrgs",
		pattern:     "GET /orgs",
		summary:     "List the orgs",
		description: "Lists all orgs, sorted by id.",
		policy:      policy{access: operatorOnly},
	}, func(ctx context.Context, _ *struct{}) (api.OrgList, error) {
		return api.OrgList{Items: s.Engine.Orgs.List(ctx)}, nil
	})

	route(sec, operation{
		id:          "createOrg",
		pattern:     "POST /orgs",
		summary:     "Make an org",
		description: "Makes an org with the given id and settings.",
		policy:      policy{access: operatorOnly},
	}, func(ctx context.Context, in *body[api.OrgRequest]) (api.Org, error) {
		return s.Engine.Orgs.Create(ctx, in.Body)
	})

	route(sec, operation{
		id:          "getOrg",
		pattern:     "GET /orgs/{org}",
		summary:     "Describe an org",
		description: "Returns any org, with its quotas and how much of them it uses.",
		policy:      policy{access: operatorOnly},
	}, func(ctx context.Context, in *OrgPath) (api.Org, error) {
		return s.Engine.Orgs.Get(ctx, in.Org)
	})

	route(sec, operation{
		id:          "updateOrg",
		pattern:     "PATCH /orgs/{org}",
		summary:     "Change an org's settings",
		description: "Changes the settings that the body gives, and leaves the others as they are.",
		policy:      policy{access: operatorOnly},
	}, func(ctx context.Context, in *orgPatch) (api.Org, error) {
		return s.Engine.Orgs.Update(ctx, in.Org, in.Body)
	})

	action(sec, operation{
		id:          "removeOrg",
		pattern:     "DELETE /orgs/{org}",
		summary:     "Remove an org",
		description: "Destroys an org with all that it stores. If it has branches, tags or volumes, this needs `force`.",
		policy:      policy{access: operatorOnly},
	}, func(ctx context.Context, in *orgRemoval) error {
		return s.Engine.Orgs.Remove(ctx, in.Org, in.Force)
	})

	route(sec, operation{
		id:          "listKeys",
		pattern:     "GET /orgs/{org}/keys",
		summary:     "List an org's API keys",
		description: "Lists an org's API keys, oldest first and without their secrets.",
		policy:      policy{access: operatorOnly},
	}, func(ctx context.Context, in *OrgPath) (list api.KeyList, err error) {
		list.Items, err = s.Engine.Keys.List(ctx, in.Org)
		return list, err
	})

	route(sec, operation{
		id:          "createKey",
		pattern:     "POST /orgs/{org}/keys",
		summary:     "Make an API key",
		description: "Makes an API key for an org. Only this reply holds the key's `secret`.",
		policy:      policy{access: operatorOnly, idempotency: handlerOwnsKey},
	}, func(ctx context.Context, in *keyCreation) (api.Key, error) {
		return s.Engine.Keys.Create(ctx, in.Org, in.Body, in.IdempotencyKey)
	})

	action(sec, operation{
		id:          "revokeKey",
		pattern:     "DELETE /orgs/{org}/keys/{key}",
		summary:     "Revoke an API key",
		description: "Revokes an API key. That ends its open calls and streams, its tokens, and the SSH keys that only it has added.",
		policy:      policy{access: operatorOnly},
	}, func(ctx context.Context, in *apiKeyPath) error {
		return s.Engine.Keys.Revoke(ctx, in.Org, in.Key)
	})
}
