package boot

import (
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/ramet-vm/ramet/internal/machine/image/oci"
	"github.com/ramet-vm/ramet/internal/storage/catalog"
)

// SettingsOf returns all that is kept of an OCI configuration, with Docker's defaults for the working
// folder and PATH.
func SettingsOf(name string, c v1.Config) catalog.Image {
	img := catalog.Image{
		Name:    name,
		Env:     c.Env,
		WorkDir: "/" + strings.TrimPrefix(c.WorkingDir, "/"),
		User:    c.User,
		Labels:  c.Labels,
		Shell:   c.Shell,
		OnBuild: c.OnBuild,
		Service: oci.ServiceOf(c),
	}
	if !slices.ContainsFunc(img.Env, func(pair string) bool { return strings.HasPrefix(pair, "PATH=") }) {
		img.Env = append(slices.Clip(img.Env), "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin")
	}
	return img
}
