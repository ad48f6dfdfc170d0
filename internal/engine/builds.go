package engine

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

func (dir BuildCache) Default(ctx context.Context, report func(image.Progress)) (*image.Image, error) {
	return image.Default(ctx, string(dir), report)
}

func (dir BuildCache) Desktop(ctx context.Context, report func(image.Progress)) (*image.Image, error) {
	return image.Desktop(ctx, string(dir), report)
}

func (dir BuildCache) Cached() (*image.Image, error) { return image.Cached(string(dir)) }

func (dir BuildCache) CachedDesktop() (*image.Image, error) { return image.CachedDesktop(string(dir)) }

func (BuildCache) Initramfs(kernel *image.Image, agent string, drivers ...string) ([]byte, error) {
	return kernel.Initramfs(agent, drivers...)
}
