package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/image/oci"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

func isLocalImage(source string) bool {
	_, notLayout := os.Stat(filepath.Join(source, "oci-layout"))
	return notLayout == nil || strings.HasPrefix(source, "/") || strings.HasPrefix(source, ".") || strings.HasSuffix(source, ".tar")
}

// prepareImage uploads a spawn's image if it is local, and otherwise adds the
// credentials that a pull may need.
func prepareImage(ctx context.Context, c *ramet.Client, req *api.SpawnRequest) error {
	if req.Image == "" || req.Image == "default" {
		return nil
	}
	if !isLocalImage(req.Image) {
		// The name may be a tag's or a stored image's, and a pull that is refused says what to do.
		req.RegistryAuth, _ = oci.Credentials(ctx, req.Image)
		return nil
	}
	img, err := loadImage(ctx, c, req.Image, "")
	req.Image = img.Name
	return err
}

// loadImage sends nothing if the image is stored, and needs no other name.
func loadImage(ctx context.Context, c *ramet.Client, path, as string) (api.Image, error) {
	source, err := oci.Open(path)
	if err != nil {
		return api.Image{}, err
	}
	as = cmp.Or(as, source.Tag)
	stored, err := c.ListImages(ctx)
	if err != nil {
		return api.Image{}, err
	}
	if i := slices.IndexFunc(stored, func(img api.Image) bool { return img.ID == source.ID && (as == "" || as == img.Name) }); i >= 0 {
		return stored[i], nil
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		untagged, _ := name.NewDigest("layout@" + source.ID) // an id is a digest
		r, w := io.Pipe()
		defer r.Close()
		go func() { w.CloseWithError(tarball.Write(untagged, source.Image, w)) }()
		return c.LoadImage(ctx, r, as)
	}
	file, err := os.Open(path)
	if err != nil {
		return api.Image{}, err
	}
	defer file.Close()
	return c.LoadImage(ctx, file, as)
}

func (a *app) imageCommand() *cobra.Command {
	var as string
	store := func(use, short string, do func(context.Context, *ramet.Client, string) (api.Image, error)) *cobra.Command {
		return subcommand(use, short, func(ctx context.Context, c *ramet.Client, args []string) error {
			stop := a.showTasks(ctx, c)
			img, err := do(ctx, c, args[0])
			if stop(); err != nil {
				return err
			}
			return a.report(img, img.Name+"\n")
		})
	}
	load := store("load PATH", "Store an OCI layout, or a file from docker save", func(ctx context.Context, c *ramet.Client, path string) (api.Image, error) {
		return loadImage(ctx, c, path, as)
	})
	load.Flags().Func("name", "give it a `NAME` (default its own tag, or else its id)", into(&as, parseName))
	return group("image", "Pull, load, list and remove images", load,
		store("pull REFERENCE", "Store what a reference names now", func(ctx context.Context, c *ramet.Client, ref string) (api.Image, error) {
			auth, err := oci.Credentials(ctx, ref)
			if err != nil {
				return api.Image{}, err
			}
			return c.PullImage(ctx, api.PullRequest{Reference: ref, RegistryAuth: auth})
		}),
		listCommand(a, "List the stored images", (*ramet.Client).ListImages, []string{"NAME", "ID", "SIZE", "STORED"}, func(img api.Image) []string {
			return []string{img.Name, shortID(strings.TrimPrefix(img.ID, "sha256:")), formatSize(img.Bytes), formatTime(img.CreatedAt)}
		}),
		a.removeCommand("NAME", "Remove images; what was spawned from them stays whole", (*ramet.Client).RemoveImage),
	)
}
