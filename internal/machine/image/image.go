// Package image builds and caches what a VM boots from: a root file system, a
// kernel, and an initramfs that holds the agent. docs/reference/images.md describes the
// built-in images and the cache.
//
// Start with Build. flavor.go lists the images, cache.go finds or publishes an image, build.go runs
// mmdebstrap with the scripts in the folder recipe, and initramfs.go packs the agent.
package image

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/ramet-vm/ramet/api"
)

// These are the entries of a built image's folder.
const (
	manifestName = "image.json"
	rootFSName   = "rootfs.ext4"
	kernelName   = "vmlinux"
	modulesName  = "modules"
)

const defaultPath = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// Config is how commands run in an image unless they ask otherwise.
type Config struct {
	Env []string
	// WorkDir is empty for the home of the user that a command runs as.
	WorkDir string
	User    string
	// Service is the program that the image is made to run. With Started, every spawn begins with it running.
	Service api.Service
	Started bool
	// Display says that a machine of the image has not booted properly unless it shows a screen.
	Display bool
}

// Image is a built image. Its files never change; callers only read them.
type Image struct {
	Name string
	// ID is hexadecimal, and differs for every build.
	ID string
	// RootFS is the path of a sparse ext4 file.
	RootFS string
	// Kernel is the path of the uncompressed ELF kernel, for PVH boot.
	Kernel string
	Config Config

	// modules is the kernel's module tree: the folder that holds modules.dep.
	modules string
}

// Modules returns the folder of the kernel's modules, which is named for the kernel's release.
func (img *Image) Modules() string { return img.modules }

// Progress says that Step has begun, and that Done of Total steps are over.
type Progress struct {
	Step        string
	Done, Total int
}

// manifest is the content of image.json.
type manifest struct {
	ID            string `json:"id"`
	KernelRelease string `json:"kernel_release"`
}

var errBadManifest = errors.New(manifestName + " is damaged")

// Build returns the image with one of the Names from cacheDir, building it first if
// needed. Any number of processes may call it on one cacheDir: one builds and
// the others wait. report may be nil; it is called on the caller's goroutine,
// and not at all for a cached image.
func Build(ctx context.Context, name, cacheDir string, report func(Progress)) (*Image, error) {
	f, err := flavorNamed(name)
	if err != nil {
		return nil, err
	}
	return thisHost().image(ctx, f, cacheDir, report)
}

// Default is Build for the default image.
func Default(ctx context.Context, cacheDir string, report func(Progress)) (*Image, error) {
	return Build(ctx, DefaultName, cacheDir, report)
}

// Cached returns the image with one of the Names if it is built, or nil, nil. An image that
// has lost a file, as to a cache cleaner, or whose manifest is damaged, counts
// as not built.
func Cached(name, cacheDir string) (*Image, error) {
	f, err := flavorNamed(name)
	if err != nil {
		return nil, err
	}
	return f.cached(cacheDir)
}

// cached returns the flavor's image, or nil, nil if it is not built or is damaged.
func (f flavor) cached(cacheDir string) (*Image, error) {
	dir, err := f.dir(cacheDir)
	if err != nil {
		return nil, err
	}
	img, err := f.load(dir)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, errBadManifest) {
		return nil, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the image in %s: %w", dir, err)
	}
	return img, nil
}

// load reads the image in dir, and checks that its files exist.
func (f flavor) load(dir string) (*Image, error) {
	data, err := os.ReadFile(filepath.Join(dir, manifestName))
	if err != nil {
		return nil, err
	}
	var m manifest
	if json.Unmarshal(data, &m) != nil || m.ID == "" {
		return nil, errBadManifest
	}
	img := &Image{
		Name:    f.name,
		ID:      m.ID,
		RootFS:  filepath.Join(dir, rootFSName),
		Kernel:  filepath.Join(dir, kernelName),
		Config:  f.config(),
		modules: filepath.Join(dir, modulesName, m.KernelRelease),
	}
	for _, path := range []string{img.RootFS, img.Kernel, filepath.Join(img.modules, "modules.dep")} {
		if _, err := os.Stat(path); err != nil {
			return nil, err
		}
	}
	return img, nil
}
