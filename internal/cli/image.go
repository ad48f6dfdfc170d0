package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/image/oci"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const imageHelp = `An OCI image must be for linux/amd64. Its ENV, WORKDIR and USER apply to
commands, shells, SSH and uploads, and its ENTRYPOINT and CMD are not run. It
needs no shell or C library: without a shell, give each command as a program and
its arguments.

Neither root nor Docker is needed, since a throwaway VM unpacks the layers.
Every image boots the default image's kernel, so the default image is built
first.`

func (a *app) imageCommand() *cobra.Command {
	return parentCommand(&cobra.Command{Use: "image", Short: "Pull, load, list and remove images", Long: imageHelp},
		a.imagePullCommand(),
		a.imageLoadCommand(),
		listCommand(a, listing[api.Image]{
			short:  "List the stored images",
			long:   "With --json it prints a list of images.",
			fetch:  (*ramet.Client).ListImages,
			header: []string{"NAME", "ID", "SIZE", "STORED"},
			row: func(image api.Image) []string {
				id := shortID(strings.TrimPrefix(image.ID, "sha256:"))
				return []string{image.Name, id, formatSize(image.Bytes), formatTime(image.CreatedAt)}
			},
		}),
		a.removeCommand("NAME", "Remove images",
			"What was spawned from them stays whole, and collection frees the rest.", (*ramet.Client).RemoveImage),
	)
}

const imagePullHelp = `A spawn pulls an image that is not stored yet, but never checks for a newer one.
The credentials from "docker login" or "podman login", helpers included, are
sent with the pull, and the daemon does not keep them.

It prints the image's name, or with --json the image.`

func (a *app) imagePullCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "pull REFERENCE",
		Short:   "Store the image that an OCI reference names now",
		Long:    imagePullHelp,
		Example: "  ramet image pull python:3.13-slim",
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return a.storeImage(ctx, client, func() (api.Image, error) {
				auth, err := oci.Credentials(ctx, args[0])
				if err != nil {
					return api.Image{}, err
				}
				return client.PullImage(ctx, api.PullRequest{Reference: args[0], RegistryAuth: auth})
			})
		}),
	}
}

const imageLoadHelp = `PATH must hold one image, and a file must be uncompressed. It prints the image's
name, or with --json the image.`

func (a *app) imageLoadCommand() *cobra.Command {
	var storedName string
	cmd := &cobra.Command{
		Use:     "load PATH",
		Short:   "Store an OCI layout, or a file from docker save",
		Long:    imageLoadHelp,
		Example: "  ramet image load app.tar --name app:v2",
		Args:    operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return a.storeImage(ctx, client, func() (api.Image, error) { return loadImage(ctx, client, args[0], storedName) })
		}),
	}
	cmd.Flags().Func("name", "give the image a `NAME` (default its own tag, or else its id)", into(&storedName, parseName))
	return cmd
}

// storeImage shows the daemon's progress while store runs, and then reports the image.
func (a *app) storeImage(ctx context.Context, client *ramet.Client, store func() (api.Image, error)) error {
	stopShowing := a.showTasks(ctx, client)
	image, err := store()
	stopShowing()
	if err != nil {
		return err
	}
	return a.report(image, image.Name+"\n")
}

// isLocalImage reports whether the value of --image is a path on this computer.
func isLocalImage(source string) bool {
	if _, err := os.Stat(filepath.Join(source, "oci-layout")); err == nil {
		return true
	}
	return strings.HasPrefix(source, "/") || strings.HasPrefix(source, ".") || strings.HasSuffix(source, ".tar")
}

// prepareImage uploads a spawn's image if it is local, and puts its stored name in req. For any other
// image it adds the credentials that a pull may need.
func prepareImage(ctx context.Context, client *ramet.Client, req *api.SpawnRequest) error {
	if req.Image == "" || req.Image == "default" {
		return nil
	}
	if !isLocalImage(req.Image) {
		// An error is ignored, since a tag or a stored image needs no credentials. If a pull does need
		// them, its refusal says what to do.
		req.RegistryAuth, _ = oci.Credentials(ctx, req.Image)
		return nil
	}
	image, err := loadImage(ctx, client, req.Image, "")
	if err != nil {
		return err
	}
	req.Image = image.Name
	return nil
}

// loadImage stores the local image at path. If storedName is empty, the image keeps its own tag. It
// uploads nothing if the daemon already has the image under the wanted name.
func loadImage(ctx context.Context, client *ramet.Client, path, storedName string) (api.Image, error) {
	source, err := oci.Open(path)
	if err != nil {
		return api.Image{}, err
	}
	storedName = cmp.Or(storedName, source.Tag)
	stored, err := client.ListImages(ctx)
	if err != nil {
		return api.Image{}, err
	}
	for _, image := range stored {
		if image.ID == source.ID && (storedName == "" || storedName == image.Name) {
			return image, nil
		}
	}
	if isFolder(path) {
		// The daemon takes a tar file, so a layout is packed on the way. An image's id is always a valid
		// digest, and a reference by digest gives the packed image no tag.
		untagged, _ := name.NewDigest("layout@" + source.ID)
		reader, writer := io.Pipe()
		defer reader.Close()
		go func() { writer.CloseWithError(tarball.Write(untagged, source.Image, writer)) }()
		return client.LoadImage(ctx, reader, storedName)
	}
	file, err := os.Open(path)
	if err != nil {
		return api.Image{}, err
	}
	defer file.Close()
	return client.LoadImage(ctx, file, storedName)
}

func isFolder(path string) bool {
	info, err := os.Stat(path)
	return err == nil && info.IsDir()
}
