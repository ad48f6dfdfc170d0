// Package oci finds container images: in a registry, an OCI layout, or an archive. Their layers are
// unpacked by a guest, never on the host. Start with Pull and Open.
package oci

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/plaintext"
)

var platform = v1.Platform{OS: "linux", Architecture: "amd64"}

// Image is a container image for Ramet's platform, with the settings that its commands run under.
type Image struct {
	// ID is the digest of the image's configuration.
	ID string
	// Config is the image's settings, without any defaults.
	Config v1.Config
	// Layers are in the order in which they are applied.
	Layers []Layer
}

// newImage returns the image that has a configuration, whose digest is id.
func newImage(id v1.Hash, file *v1.ConfigFile, layers []opener) (Image, error) {
	digests := file.RootFS.DiffIDs
	if len(digests) != len(layers) {
		return Image{}, damaged(fmt.Errorf("its manifest has %d layers, and its configuration %d", len(layers), len(digests)))
	}
	img := Image{ID: id.String(), Config: file.Config}
	for i, open := range layers {
		img.Layers = append(img.Layers, Layer{digest: digests[i], open: open})
	}
	return img, nil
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

// inspect checks the platform of an image in a registry, and reads its settings.
func inspect(reference string, img v1.Image) (Image, error) {
	file, err := img.ConfigFile()
	id, idErr := img.ConfigName()
	if err = errors.Join(err, idErr); err == nil {
		err = checkPlatform(file)
	}
	if err != nil {
		return Image{}, unusable(reference, err)
	}
	layers, err := img.Layers()
	if err != nil {
		return Image{}, unusable(reference, err)
	}
	var openers []opener
	for _, layer := range layers {
		openers = append(openers, layer.Uncompressed)
	}
	return newImage(id, file, openers)
}

// checkPlatform accepts an image that is for Ramet's platform, or that names none.
func checkPlatform(file *v1.ConfigFile) error {
	if file.Architecture != "" && !file.Platform().Satisfies(platform) {
		return fmt.Errorf("it is for %s", file.Platform())
	}
	return nil
}

func unusable(what string, cause error) error {
	return api.Errorf(api.CodeImageUnavailable, "cannot use %s: %.1000v", what, cause).
		WithHint("Use a container image for %s.", platform)
}
