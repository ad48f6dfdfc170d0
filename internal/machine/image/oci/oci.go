// Package oci finds container images: in a registry, an OCI layout, or a file
// from `docker save`. Their layers are unpacked by a guest, never on the host.
package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/ramet-vm/ramet/api"
)

var platform = v1.Platform{OS: "linux", Architecture: "amd64"}

// Image is one that Ramet can run.
type Image struct {
	v1.Image
	ID      string
	Tag     string // the first that a saved file gives it, if any
	Env     []string
	WorkDir string
	User    string
}

// Canonical returns a reference in full, or "" if it is none.
func Canonical(reference string) string {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return ""
	}
	return ref.Name()
}

// Credentials returns those that `docker login` or `podman login` left for a reference.
func Credentials(ctx context.Context, reference string) (api.RegistryAuth, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return api.RegistryAuth{}, nil // whoever pulls it will say so
	}
	var found *authn.AuthConfig
	source, err := authn.Resolve(ctx, authn.DefaultKeychain, ref.Context())
	if err == nil {
		found, err = authn.Authorization(ctx, source)
	}
	if err != nil {
		return api.RegistryAuth{}, api.Errorf(api.CodeImageUnavailable, "read the credentials for %s: %v", ref.Context().Registry, err).
			WithHint("Log in again, or point DOCKER_CONFIG to another folder.")
	}
	return api.RegistryAuth{Username: found.Username, Password: found.Password, IdentityToken: found.IdentityToken, RegistryToken: found.RegistryToken}, nil
}

// Pull returns an image whose layers are fetched as they are read, within ctx.
// With a nil via, it reaches what the host does.
func Pull(ctx context.Context, reference string, auth api.RegistryAuth, via http.RoundTripper) (Image, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return Image{}, api.Errorf(api.CodeNotFound, "%.200q is no tag, stored image or OCI reference", reference).
			WithHint("Write one such as python:3.13-slim, or a path that starts with ./ or /. `ramet image ls` lists the stored ones.")
	}
	credentials := authn.Anonymous
	if auth != (api.RegistryAuth{}) {
		credentials = authn.FromConfig(authn.AuthConfig{Username: auth.Username, Password: auth.Password, IdentityToken: auth.IdentityToken, RegistryToken: auth.RegistryToken})
	}
	img, err := remote.Image(ref, remote.WithContext(ctx), remote.WithAuth(credentials), remote.WithPlatform(platform), remote.WithTransport(cmp.Or(via, remote.DefaultTransport)))
	if err == nil {
		return inspect(reference, img)
	}
	failure := api.Errorf(api.CodeImageUnavailable, "no tag or stored image is named %s, and pulling it failed: %v", reference, err)
	if answer, ok := errors.AsType[*transport.Error](err); ok && answer.StatusCode == http.StatusNotFound {
		failure.Code = api.CodeNotFound
	}
	return Image{}, failure.WithHint("Check the name, and that the daemon can reach the registry. A private one needs `docker login` or `podman login`.")
}

// Open reads an OCI layout, which is a folder, or a file from `docker save`.
func Open(path string) (Image, error) {
	var img v1.Image
	info, err := os.Stat(path)
	if err == nil && info.IsDir() {
		img, err = fromLayout(path)
	} else if err == nil {
		img, err = tarball.ImageFromPath(path, nil)
	}
	if err != nil {
		return Image{}, api.Errorf(api.CodeImageUnavailable, "cannot read the image: %v", err).
			WithHint("Give a folder with an OCI layout, or an uncompressed file from `docker save` with one image.")
	}
	found, err := inspect("the image", img)
	if saved, _ := tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open(path) }); len(saved) > 0 && len(saved[0].RepoTags) > 0 && Canonical(saved[0].RepoTags[0]) != "" {
		found.Tag = saved[0].RepoTags[0]
	}
	return found, err
}

func fromLayout(dir string) (v1.Image, error) {
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, err
	}
	found, err := imagesIn(index)
	if err == nil && len(found) != 1 {
		err = fmt.Errorf("it holds %d images for %s", len(found), platform)
	}
	if err != nil {
		return nil, err
	}
	return found[0], nil
}

func imagesIn(index v1.ImageIndex) ([]v1.Image, error) {
	fits := func(d v1.Descriptor) bool { return d.Platform == nil || d.Platform.Satisfies(platform) }
	found, err := partial.FindImages(index, fits)
	inner, innerErr := partial.FindIndexes(index, fits)
	for _, index := range inner {
		more, moreErr := imagesIn(index)
		found, err = append(found, more...), errors.Join(err, moreErr)
	}
	return found, errors.Join(err, innerErr)
}

// inspect fills in what Docker does.
func inspect(what string, img v1.Image) (Image, error) {
	file, err := img.ConfigFile()
	id, idErr := img.ConfigName()
	if err = errors.Join(err, idErr); err == nil && file.Architecture != "" && !file.Platform().Satisfies(platform) {
		err = fmt.Errorf("it is for %s", file.Platform())
	}
	if err != nil {
		return Image{}, api.Errorf(api.CodeImageUnavailable, "cannot use %s: %v", what, err).WithHint("Use a container image for %s.", platform)
	}
	out := Image{Image: img, ID: id.String(), Env: file.Config.Env, WorkDir: "/" + strings.TrimPrefix(file.Config.WorkingDir, "/"), User: file.Config.User}
	if !slices.ContainsFunc(out.Env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") }) {
		out.Env = append(out.Env, "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	}
	return out, nil
}
