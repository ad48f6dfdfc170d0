package httpapi

import (
	"context"

	"github.com/ramet-vm/ramet/api"
)

// NamePath is the path parameter that names an image, a volume or a secret.
type NamePath struct {
	Name string `path:"name" doc:"The name, as the list gives it."`
}

type (
	secretPut struct {
		NamePath
		Body api.SecretRequest
	}
	imageLoad struct {
		Upload
		Name string `query:"name" doc:"The name to store the image under. By default it gets each of its own names, or else its id. In an archive of several images, it also chooses one."`
	}
	usageQuery struct {
		LabelFilter
		By string `query:"by" doc:"A label's key. The report then has a line for each value of that label, and not for each branch."`
	}
)

func (s *server) orgRoutes() {
	sec := s.section("The org",
		"These operations manage what all branches of the caller's org share: images, egress rules, "+
			"secrets and usage.")

	route(sec, operation{
		id:          "getOwnOrg",
		pattern:     "GET /org",
		summary:     "Describe the caller's org",
		description: "Returns the org in which the caller acts, with its quotas and how much of them it uses.",
		policy:      policy{page: pageAllowed},
	}, func(ctx context.Context, _ *struct{}) (api.Org, error) {
		return org(ctx).Account.Describe(ctx), nil
	})

	route(sec, operation{
		id:          "listImages",
		pattern:     "GET /images",
		summary:     "List the stored images",
		description: "Lists the images that the org has stored, sorted by name.",
	}, func(ctx context.Context, _ *struct{}) (list api.ImageList, err error) {
		list.Items, err = org(ctx).Images.List(ctx)
		return list, err
	})

	route(sec, operation{
		id:          "getImage",
		pattern:     "GET /images/{name}",
		summary:     "Describe an image",
		description: "Returns the stored or built-in image with a name or an id, and its settings.",
	}, func(ctx context.Context, in *NamePath) (api.Image, error) {
		return org(ctx).Images.Get(ctx, in.Name)
	})

	route(sec, operation{
		id:          "pullImage",
		pattern:     "POST /images/pull",
		summary:     "Pull an image",
		description: "Pulls the image that an OCI reference names now, and stores it.",
	}, func(ctx context.Context, in *body[api.PullRequest]) (api.Image, error) {
		return org(ctx).Images.Pull(ctx, in.Body)
	})

	upload(sec, operation{
		id:      "loadImage",
		pattern: "POST /images/load",
		summary: "Load an image from a file",
		description: "Stores the image in the request's body, which is an OCI archive or a file from `docker save`. " +
			"It may be compressed with gzip, zstd, xz or bzip2.",
	}, func(ctx context.Context, in *imageLoad) (api.Image, error) {
		return org(ctx).Images.Load(ctx, in.Name, in.content)
	})

	action(sec, operation{
		id:          "removeImage",
		pattern:     "DELETE /images/{name}",
		summary:     "Remove a stored image",
		description: "Removes an image from those that the org has stored.",
	}, func(ctx context.Context, in *NamePath) error {
		return org(ctx).Images.Remove(ctx, in.Name)
	})

	route(sec, operation{
		id:          "getEgress",
		pattern:     "GET /egress",
		summary:     "Describe the org's egress rules",
		description: "Returns the rules that apply to all of the org's machines, beside each branch's own.",
	}, func(ctx context.Context, _ *struct{}) (api.Egress, error) {
		return org(ctx).Rules.Egress(ctx)
	})

	route(sec, operation{
		id:          "setEgress",
		pattern:     "PUT /egress",
		summary:     "Replace the org's egress rules",
		description: "Replaces the rules that apply to all of the org's machines.",
	}, func(ctx context.Context, in *body[api.Egress]) (api.Egress, error) {
		return org(ctx).Rules.SetEgress(ctx, in.Body)
	})

	route(sec, operation{
		id:          "listSecrets",
		pattern:     "GET /secrets",
		summary:     "List the secrets",
		description: "Lists the org's secrets, sorted by name and without their values.",
	}, func(ctx context.Context, _ *struct{}) (api.SecretList, error) {
		return api.SecretList{Items: org(ctx).Rules.Secrets()}, nil
	})

	route(sec, operation{
		id:      "setSecret",
		pattern: "PUT /secrets/{name}",
		summary: "Add or change a secret",
		description: "Stores a value that the host puts into guests' HTTPS requests to the given hosts. A guest sees " +
			"only a placeholder.",
	}, func(ctx context.Context, in *secretPut) (api.Secret, error) {
		return org(ctx).Rules.SetSecret(ctx, in.Name, in.Body)
	})

	action(sec, operation{
		id:          "removeSecret",
		pattern:     "DELETE /secrets/{name}",
		summary:     "Remove a secret",
		description: "Removes one of the org's secrets.",
	}, func(ctx context.Context, in *NamePath) error {
		return org(ctx).Rules.RemoveSecret(ctx, in.Name)
	})

	route(sec, operation{
		id:      "getUsage",
		pattern: "GET /usage",
		summary: "Report usage",
		description: "Reports the time, vCPUs and memory that the org's branches have used, including released " +
			"branches.",
		policy: policy{page: pageAllowed},
	}, func(ctx context.Context, in *usageQuery) (api.UsageReport, error) {
		labels, err := in.labels()
		if err != nil {
			return api.UsageReport{}, err
		}
		return org(ctx).Usage.Report(ctx, labels, in.By)
	})
}
