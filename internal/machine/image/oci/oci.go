// Package oci finds container images: in a registry, an OCI layout, or a file
// from `docker save`. Their layers are unpacked by a guest, never on the host. Start with Pull and Open.
package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/plaintext"
)

var platform = v1.Platform{OS: "linux", Architecture: "amd64"}

// Image is a container image for Ramet's platform, with the settings that its commands run under.
type Image struct {
	v1.Image
	// ID is the digest of the image's configuration.
	ID string
	// Tag is the image's first tag in a file from `docker save`. It is empty for other sources.
	Tag string
	// Config is the image's settings, without any defaults.
	Config v1.Config
}

// Canonical returns a reference with its registry and tag spelled out, or "" if it is not a valid
// reference.
func Canonical(reference string) string {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return ""
	}
	return ref.Name()
}

// Credentials returns the credentials that `docker login` or `podman login` stored for a
// reference's registry. They are zero if there are none.
func Credentials(ctx context.Context, reference string) (api.RegistryAuth, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		// Pull reports a malformed reference.
		return api.RegistryAuth{}, nil
	}
	var found *authn.AuthConfig
	source, err := authn.Resolve(ctx, authn.DefaultKeychain, ref.Context())
	if err == nil {
		found, err = authn.Authorization(ctx, source)
	}
	if err != nil {
		registry := ref.Context().Registry
		return api.RegistryAuth{}, api.Errorf(api.CodeImageUnavailable, "read the credentials for %s: %v", registry, err).
			WithHint("Log in again, or point DOCKER_CONFIG to another folder.")
	}
	return api.RegistryAuth{
		Username:      found.Username,
		Password:      found.Password,
		IdentityToken: found.IdentityToken,
		RegistryToken: found.RegistryToken,
	}, nil
}

// Pull returns an image in a registry. Its layers are fetched as they are read, for as long as ctx
// lasts. All requests go through via, or through the host's own network if via is nil. With
// credentials it uses no plain HTTP beyond the loopback, unless allowPlaintext.
func Pull(ctx context.Context, reference string, auth api.RegistryAuth, via http.RoundTripper, allowPlaintext bool) (Image, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return Image{}, api.Errorf(api.CodeNotFound, "%.200q is no tag, stored image or OCI reference", reference).
			WithHint("Write one such as python:3.13-slim, or a path that starts with ./ or /. " +
				"`ramet image ls` lists the stored ones.")
	}
	via = cmp.Or(via, remote.DefaultTransport)
	credentials := authn.Anonymous
	if auth != (api.RegistryAuth{}) {
		credentials = authn.FromConfig(authn.AuthConfig{
			Username:      auth.Username,
			Password:      auth.Password,
			IdentityToken: auth.IdentityToken,
			RegistryToken: auth.RegistryToken,
		})
		if !allowPlaintext {
			via = encryptedOnly{via}
		}
	}
	img, err := remote.Image(ref,
		remote.WithContext(ctx),
		remote.WithAuth(credentials),
		remote.WithPlatform(platform),
		remote.WithTransport(via),
	)
	if err == nil {
		return inspect(reference, img)
	}
	failure := api.Errorf(api.CodeImageUnavailable,
		"no tag or stored image is named %s, and pulling it failed: %v", reference, err)
	if errors.Is(err, errPlainHTTP) {
		return Image{}, failure.WithHint("Give the registry a certificate that the daemon's host trusts. "+
			"If something else protects the link, restart the daemon with %s=1.", plaintext.Variable)
	}
	if answer, ok := errors.AsType[*transport.Error](err); ok && answer.StatusCode == http.StatusNotFound {
		failure.Code = api.CodeNotFound
	}
	return Image{}, failure.WithHint("Check the name, and that the daemon can reach the registry. " +
		"A private one needs `docker login` or `podman login`.")
}

// Open reads an OCI layout, which is a folder, or a file from `docker save`.
func Open(path string) (Image, error) {
	img, err := fromPath(path)
	if err != nil {
		return Image{}, api.Errorf(api.CodeImageUnavailable, "cannot read the image: %v", err).
			WithHint("Give a folder with an OCI layout, or an uncompressed file from `docker save` with one image.")
	}
	found, err := inspect("the image", img)
	found.Tag = savedTag(path)
	return found, err
}

// savedTag returns the first tag in a file from `docker save`. It returns "" if that tag is not a
// valid reference, or if path is no such file.
func savedTag(path string) string {
	saved, _ := tarball.LoadManifest(func() (io.ReadCloser, error) { return os.Open(path) })
	if len(saved) == 0 || len(saved[0].RepoTags) == 0 || Canonical(saved[0].RepoTags[0]) == "" {
		return ""
	}
	return saved[0].RepoTags[0]
}

func fromPath(path string) (v1.Image, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if info.IsDir() {
		return fromLayout(path)
	}
	return tarball.ImageFromPath(path, nil)
}

// fromLayout returns the image for Ramet's platform in an OCI layout. It fails unless there is
// exactly one.
func fromLayout(dir string) (v1.Image, error) {
	index, err := layout.ImageIndexFromPath(dir)
	if err != nil {
		return nil, err
	}
	found, err := imagesIn(index)
	if err != nil {
		return nil, err
	}
	if len(found) != 1 {
		return nil, fmt.Errorf("it holds %d images for %s", len(found), platform)
	}
	return found[0], nil
}

// imagesIn returns the images in an index, and in the indexes inside it, that are for Ramet's
// platform or name no platform.
func imagesIn(index v1.ImageIndex) ([]v1.Image, error) {
	fits := func(d v1.Descriptor) bool { return d.Platform == nil || d.Platform.Satisfies(platform) }
	found, err := partial.FindImages(index, fits)
	inner, innerErr := partial.FindIndexes(index, fits)
	for _, index := range inner {
		more, moreErr := imagesIn(index)
		found = append(found, more...)
		err = errors.Join(err, moreErr)
	}
	return found, errors.Join(err, innerErr)
}

// inspect checks an image's platform and reads its settings. what names the image in an error.
func inspect(what string, img v1.Image) (Image, error) {
	file, err := img.ConfigFile()
	id, idErr := img.ConfigName()
	if err = errors.Join(err, idErr); err == nil && file.Architecture != "" && !file.Platform().Satisfies(platform) {
		err = fmt.Errorf("it is for %s", file.Platform())
	}
	if err != nil {
		return Image{}, api.Errorf(api.CodeImageUnavailable, "cannot use %s: %v", what, err).
			WithHint("Use a container image for %s.", platform)
	}
	return Image{Image: img, ID: id.String(), Config: file.Config}, nil
}
