package catalog

import (
	"maps"
	"slices"
	"strings"

	"github.com/ramet-vm/ramet/api"
)

// Image names an image, and has its settings.
type Image struct {
	Name string `json:"name"`
	// Env, WorkDir and User are the defaults for the commands that run in the image.
	Env     []string `json:"env,omitempty"`
	WorkDir string   `json:"work_dir,omitempty"`
	User    string   `json:"user,omitempty"`

	Service api.Service `json:"service,omitzero"`
	// Started says that the service is started at every boot. In a stored image, it makes every spawn
	// begin with the service running. A branch has it from its image, or from `spawn --start`.
	Started bool              `json:"started,omitempty"`
	Labels  map[string]string `json:"labels,omitempty"`
	// Shell and OnBuild are a Dockerfile's SHELL and ONBUILD, which a build from the image inherits.
	Shell   []string `json:"shell,omitempty"`
	OnBuild []string `json:"on_build,omitempty"`
}

// Environment lays tables of variables over the image's, and returns them as sorted NAME=value pairs.
func (img Image) Environment(tables ...map[string]string) (env []string) {
	merged := map[string]string{}
	for _, pair := range img.Env {
		name, value, _ := strings.Cut(pair, "=")
		merged[name] = value
	}
	for _, table := range tables {
		maps.Copy(merged, table)
	}
	for _, name := range slices.Sorted(maps.Keys(merged)) {
		env = append(env, name+"="+merged[name])
	}
	return env
}
