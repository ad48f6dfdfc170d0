package boot

import (
	"context"

	"github.com/ramet-vm/ramet/internal/machine/image"
)

// Builds supplies the images that Ramet builds itself. The default image has the kernel of
// every machine. Package image documents each method.
type Builds interface {
	Default(ctx context.Context, report func(image.Progress)) (*image.Image, error)
	Desktop(ctx context.Context, report func(image.Progress)) (*image.Image, error)
	Cached() (*image.Image, error)
	CachedDesktop() (*image.Image, error)
	Initramfs(kernel *image.Image, agent string, drivers ...string) ([]byte, error)
}

// BuildCache is the Builds that keeps its images in a folder.
type BuildCache string

// Default implements Builds.
func (dir BuildCache) Default(ctx context.Context, report func(image.Progress)) (*image.Image, error) {
	return image.Default(ctx, string(dir), report)
}

// Desktop implements Builds.
func (dir BuildCache) Desktop(ctx context.Context, report func(image.Progress)) (*image.Image, error) {
	return image.Desktop(ctx, string(dir), report)
}

// Cached implements Builds.
func (dir BuildCache) Cached() (*image.Image, error) { return image.Cached(string(dir)) }

// CachedDesktop implements Builds.
func (dir BuildCache) CachedDesktop() (*image.Image, error) { return image.CachedDesktop(string(dir)) }

// Initramfs implements Builds.
func (BuildCache) Initramfs(kernel *image.Image, agent string, drivers ...string) ([]byte, error) {
	return kernel.Initramfs(agent, drivers...)
}

// builtImages are the images that Ramet has built. A field is nil for an image that is not built.
type builtImages struct {
	// kernel is the default image, whose kernel every machine boots with.
	kernel  *image.Image
	desktop *image.Image
}

// cachedImages returns the images that are already built, and builds none.
func cachedImages(builds Builds) (built builtImages, err error) {
	if built.kernel, err = builds.Cached(); err != nil {
		return built, err
	}
	built.desktop, err = builds.CachedDesktop()
	return built, err
}
