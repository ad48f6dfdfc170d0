package boot

import (
	"context"

	"github.com/ramet-vm/ramet/internal/machine/image"
)

// Builds supplies the images that Ramet builds itself, by their image.Names. Package image documents
// each method.
type Builds interface {
	Build(ctx context.Context, name string, report func(image.Progress)) (*image.Image, error)
	Cached(name string) (*image.Image, error)
	Initramfs(kernel *image.Image, agent string, drivers ...string) ([]byte, error)
}

// BuildCache is the Builds that keeps its images in a folder.
type BuildCache string

// Build implements Builds.
func (dir BuildCache) Build(ctx context.Context, name string, report func(image.Progress)) (*image.Image, error) {
	return image.Build(ctx, name, string(dir), report)
}

// Cached implements Builds.
func (dir BuildCache) Cached(name string) (*image.Image, error) {
	return image.Cached(name, string(dir))
}

// Initramfs implements Builds.
func (BuildCache) Initramfs(kernel *image.Image, agent string, drivers ...string) ([]byte, error) {
	return kernel.Initramfs(agent, drivers...)
}

// builtImages has images that Ramet has built, by their names.
type builtImages map[string]*image.Image

// kernel returns the default image, whose kernel every machine boots with, or nil if it is not built.
func (built builtImages) kernel() *image.Image { return built[image.DefaultName] }

// cachedImages returns those of the named images that are already built, and builds none.
func cachedImages(builds Builds, names []string) (builtImages, error) {
	built := builtImages{}
	for _, name := range names {
		img, err := builds.Cached(name)
		if err != nil {
			return nil, err
		}
		if img != nil {
			built[name] = img
		}
	}
	return built, nil
}
