package image

import "path/filepath"

// The names of the images that Ramet builds.
const (
	DefaultName = "default"
	DesktopName = "desktop"
)

// flavor is one of them.
type flavor struct {
	name string
	// version is part of the cache folder's name. Raise it with every change to
	// what a build produces.
	version string
	size    string // of its file system, as mke2fs takes it
	space   string // what a build needs free

	// The rest is what it has beside all that the default image has.
	packages []string
	hook     string // a script of the recipe
	env      []string
}

var (
	defaultFlavor = flavor{name: DefaultName, version: "3", size: "2G", space: "1 GiB"}
	desktopFlavor = flavor{
		name: DesktopName, version: "1", size: "4G", space: "3 GiB", hook: "desktop.sh", env: []string{"DISPLAY=:0"},
		packages: []string{"xvfb", "x11-xserver-utils", "openbox", "xdotool", "xterm", "chromium", "fonts-liberation", "fonts-dejavu-core", "fonts-noto-core", "fonts-wqy-microhei", "fonts-noto-color-emoji"},
	}
)

func (f flavor) dir(cacheDir string) (string, error) {
	return filepath.Abs(filepath.Join(cacheDir, "images", f.name+"-v"+f.version))
}
