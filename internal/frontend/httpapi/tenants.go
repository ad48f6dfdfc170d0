package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// OrgPath names an org.
type OrgPath struct {
	Org string `path:"org" doc:"An org's id."`
}

type (
	orgPatch struct {
		OrgPath
		Body api.OrgSettings
	}
	orgRemoval struct {
		OrgPath
		Force bool `query:"force" doc:"Destroy its living branches and tags too."`
	}
	keyCreation struct {
		OrgPath
		Once string `header:"Idempotency-Key" doc:"A repeat gives the same key a new secret."`
		Body api.KeyRequest
	}
	apiKeyPath struct {
		OrgPath
		Key string `path:"key" doc:"A key's id."`
	}
)

// tenantRoutes are the operator's.
func (s *server) tenantRoutes() {
	route(s, "GET /orgs", "listOrgs", "List the orgs", func(context.Context, *struct{}) (api.OrgList, error) {
		return api.OrgList{Items: s.Engine.Orgs()}, nil
	})
	route(s, "POST /orgs", "createOrg", "Make an org", func(ctx context.Context, in *body[api.OrgRequest]) (api.Org, error) {
		return s.Engine.CreateOrg(ctx, in.Body)
	})
	route(s, "GET /orgs/{org}", "getOrg", "Describe an org", func(ctx context.Context, in *OrgPath) (api.Org, error) {
		return s.Engine.UpdateOrg(ctx, in.Org, api.OrgSettings{})
	})
	route(s, "PATCH /orgs/{org}", "updateOrg", "Change an org's quotas and trust", func(ctx context.Context, in *orgPatch) (api.Org, error) {
		return s.Engine.UpdateOrg(ctx, in.Org, in.Body)
	})
	action(s, "DELETE /orgs/{org}", "removeOrg", "Destroy an org, with all that it stores", func(ctx context.Context, in *orgRemoval) error {
		return s.Engine.RemoveOrg(ctx, in.Org, in.Force)
	})
	route(s, "GET /orgs/{org}/keys", "listKeys", "List an org's API keys", func(ctx context.Context, in *OrgPath) (list api.KeyList, err error) {
		list.Items, err = s.Engine.Keys(ctx, in.Org)
		return list, err
	})
	route(s, "POST /orgs/{org}/keys", "createKey", "Make an API key, and show its secret once", func(ctx context.Context, in *keyCreation) (api.Key, error) {
		return s.Engine.CreateKey(ctx, in.Org, in.Body, in.Once)
	})
	action(s, "DELETE /orgs/{org}/keys/{key}", "revokeKey", "Revoke an API key, and end its streams", func(ctx context.Context, in *apiKeyPath) error {
		return s.Engine.RevokeKey(ctx, in.Org, in.Key)
	})
}
