package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// NamePath names an image or a secret.
type NamePath struct {
	Name string `path:"name" doc:"As the list gives it."`
}

type (
	secretPut struct {
		NamePath
		Body api.SecretRequest
	}
	imageLoad struct {
		Upload
		Name string `query:"name" doc:"By default its own tag, or else its id."`
	}
	usageQuery struct {
		LabelFilter
		By string `query:"by" doc:"A label, for each of whose values there is a line. Otherwise each branch has one."`
	}
)

// orgRoutes are for what all of an org's branches share.
func (s *server) orgRoutes() {
	route(s, "GET /org", "getOwnOrg", "Describe the caller's org, with its quotas", func(ctx context.Context, _ *struct{}) (api.Org, error) {
		return org(ctx).Describe(), nil
	})
	route(s, "GET /images", "listImages", "List the stored images", func(ctx context.Context, _ *struct{}) (list api.ImageList, err error) {
		list.Items, err = org(ctx).Images(ctx)
		return list, err
	})
	route(s, "POST /images/pull", "pullImage", "Store what a reference names now", func(ctx context.Context, in *body[api.PullRequest]) (api.Image, error) {
		return org(ctx).PullImage(ctx, in.Body)
	})
	upload(s, "POST /images/load", "loadImage", "Store a file from docker save", func(ctx context.Context, in *imageLoad) (api.Image, error) {
		return org(ctx).LoadImage(ctx, in.Name, in.content)
	})
	action(s, "DELETE /images/{name}", "removeImage", "Remove a stored image", func(ctx context.Context, in *NamePath) error {
		return org(ctx).RemoveImage(ctx, in.Name)
	})
	route(s, "GET /egress", "getEgress", "Describe the org's egress rules", func(ctx context.Context, _ *struct{}) (api.Egress, error) {
		return org(ctx).Egress(ctx)
	})
	route(s, "PUT /egress", "setEgress", "Replace the org's egress rules", func(ctx context.Context, in *body[api.Egress]) (api.Egress, error) {
		return org(ctx).SetEgress(ctx, in.Body)
	})
	route(s, "GET /secrets", "listSecrets", "List the secrets, without their values", func(ctx context.Context, _ *struct{}) (api.SecretList, error) {
		return api.SecretList{Items: org(ctx).Secrets()}, nil
	})
	route(s, "PUT /secrets/{name}", "setSecret", "Add or change a secret", func(ctx context.Context, in *secretPut) (api.Secret, error) {
		return org(ctx).SetSecret(ctx, in.Name, in.Body)
	})
	action(s, "DELETE /secrets/{name}", "removeSecret", "Remove a secret", func(ctx context.Context, in *NamePath) error {
		return org(ctx).RemoveSecret(ctx, in.Name)
	})
	route(s, "GET /usage", "getUsage", "Report what machines have used", func(ctx context.Context, in *usageQuery) (api.UsageReport, error) {
		labels, err := in.labels()
		if err != nil {
			return api.UsageReport{}, err
		}
		return org(ctx).Usage(ctx, labels, in.By)
	})
}
