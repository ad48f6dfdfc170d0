package catalog

import "github.com/ramet-vm/ramet/api"

// Image names an image, and has its settings.
type Image struct {
	Name string `json:"name"`
	// Env, WorkDir and User are the defaults for the commands that run in the image.
	Env     []string `json:"env,omitempty"`
	WorkDir string   `json:"work_dir,omitempty"`
	User    string   `json:"user,omitempty"`

	Service api.Service       `json:"service,omitzero"`
	Labels  map[string]string `json:"labels,omitempty"`
	// Shell and OnBuild are a Dockerfile's SHELL and ONBUILD, which a build from the image inherits.
	Shell   []string `json:"shell,omitempty"`
	OnBuild []string `json:"on_build,omitempty"`
}
