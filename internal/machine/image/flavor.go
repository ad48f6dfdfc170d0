package image

import "path/filepath"

// These are the names of the images that Ramet builds.
const (
	DefaultName = "default"
	DesktopName = "desktop"
)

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
}

var (
	defaultFlavor = flavor{name: DefaultName, version: "3", size: "2G", space: "1 GiB"}
	desktopFlavor = flavor{
		name:    DesktopName,
		version: "1",
		size:    "4G",
		space:   "3 GiB",
		packages: []string{
			"xvfb", "x11-xserver-utils", "openbox", "xdotool", "xterm", "chromium",
			"fonts-liberation", "fonts-dejavu-core", "fonts-noto-core", "fonts-wqy-microhei", "fonts-noto-color-emoji",
		},
		hook: "desktop.sh",
		env:  []string{"DISPLAY=:0"},
	}
)

// dir returns the folder in the cache that holds the flavor's image.
func (f flavor) dir(cacheDir string) (string, error) {
	return filepath.Abs(filepath.Join(cacheDir, "images", f.name+"-v"+f.version))
}
