package cli

import (
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/image/oci"
)

func TestALoadIsSkippedOnlyIfItWouldChangeNothing(t *testing.T) {
	source := oci.Saved{
		Image: oci.Image{ID: "sha256:1", Config: v1.Config{Entrypoint: []string{}, Cmd: []string{"serve"}}},
		Names: []string{"app:v1", "app:latest"},
	}
	stored := func(name string, cmd ...string) api.Image {
		return api.Image{Name: name, ID: source.ID, Service: api.Service{Cmd: cmd}}
	}
	for what, c := range map[string]struct {
		stored     []api.Image
		name, want string
	}{
		"under both names":     {stored: []api.Image{stored("app:latest", "serve"), stored("app:v1", "serve")}, want: "app:v1"},
		"under one of them":    {stored: []api.Image{stored("app:v1", "serve")}},
		"under the given name": {stored: []api.Image{stored("mine", "serve")}, name: "mine", want: "mine"},
		"without its settings": {stored: []api.Image{stored("mine")}, name: "mine"},
	} {
		if image, found := findLoaded(c.stored, source, c.name); found != (c.want != "") || found && image.Name != c.want {
			t.Errorf("stored %s: got %q, %v", what, image.Name, found)
		}
	}
}
