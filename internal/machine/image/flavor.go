package image

import (
	"fmt"
	"path/filepath"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// DefaultName names the image whose kernel every machine boots with.
const DefaultName = "default"

// flavor describes one of the images that Ramet builds.
type flavor struct {
	name string
	// version is part of the cache folder's name. Raise it with every change to
	// what a build produces.
	version string
	// size is the size of the file system, as mke2fs takes it.
	size string
	// space is how much free space a build needs, for an error's hint.
	space string

	// The remaining fields add to what the default image has.
	packages []string
	// hook names a script in the recipe that customizes the tree, or is empty.
	hook string
	env  []string
	// service runs in every spawn, if it has a Cmd.
	service api.Service
	// display says that the image starts a display at each boot.
	display bool
}

var defaultFlavor = flavor{name: DefaultName, version: "3", size: "2G", space: "1 GiB"}

// flavors has every image that Ramet builds. docs/reference/images.md and the help of `ramet spawn`
// list them too.
var flavors = []flavor{
	defaultFlavor,
	{
		name:    "desktop",
		version: "1",
		size:    "4G",
		space:   "3 GiB",
		packages: []string{
			"xvfb", "x11-xserver-utils", "openbox", "xdotool", "xterm", "chromium",
			"fonts-liberation", "fonts-dejavu-core", "fonts-noto-core", "fonts-wqy-microhei", "fonts-noto-color-emoji",
		},
		hook:    "desktop.sh",
		env:     []string{"DISPLAY=:0"},
		display: true,
	},
	{
		name:     "docker",
		version:  "1",
		size:     "2G",
		space:    "2 GiB",
		packages: []string{"docker.io", "docker-cli", "docker-compose", "docker-buildx", "xz-utils"},
		hook:     "docker.sh",
		service: api.Service{
			Cmd:         []string{"/usr/local/bin/ramet-docker"},
			Healthcheck: &api.Healthcheck{Test: []string{"CMD", "docker", "info"}},
		},
	},
}

// Names returns the names of the images that Ramet builds.
func Names() []string {
	names := make([]string, len(flavors))
	for i, f := range flavors {
		names[i] = f.name
	}
	return names
}

func flavorNamed(name string) (flavor, error) {
	i := slices.Index(Names(), name)
	if i < 0 {
		return flavor{}, fmt.Errorf("no built-in image is named %q", name)
	}
	return flavors[i], nil
}

// ConfigOf returns the Config of the image with one of the Names, whether or not that is built.
func ConfigOf(name string) (Config, error) {
	f, err := flavorNamed(name)
	return f.config(), err
}

// config returns how commands and the service run in the flavor's image.
func (f flavor) config() Config {
	return Config{
		Env:     append([]string{defaultPath, "LANG=C.UTF-8"}, f.env...),
		User:    "root",
		Service: f.service,
		Started: len(f.service.Cmd) > 0,
		Display: f.display,
	}
}

// dir returns the folder in the cache that holds the flavor's image.
func (f flavor) dir(cacheDir string) (string, error) {
	return filepath.Abs(filepath.Join(cacheDir, "images", f.name+"-v"+f.version))
}
