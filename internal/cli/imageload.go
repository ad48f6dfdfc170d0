package cli

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/spf13/cobra"

	"github.com/ramet-vm/ramet/api"
	"github.com/ramet-vm/ramet/internal/machine/image/oci"
	ramet "github.com/ramet-vm/ramet/sdk/go"
)

const imageLoadHelp = `PATH is an archive as docker, buildx, podman, buildah or skopeo writes it, a
folder with an OCI layout, or - for standard input. An archive may be compressed
with gzip, zstd, xz or bzip2. Of several platforms, linux/amd64 is taken.

The image is stored under each name that it was saved with, or else under its
id. --name gives it that name instead. If PATH holds several images, --name also
chooses among them.

It prints the image's name, or with --json the image.`

func (a *app) imageLoadCommand() *cobra.Command {
	var storedName string
	cmd := &cobra.Command{
		Use:   "load PATH",
		Short: "Store an image from an archive or an OCI layout",
		Long:  imageLoadHelp,
		Example: `  ramet image load app.tar.gz --name app:v2
  docker save app | ramet image load -`,
		Args: operandsInUsage,
		RunE: withClient(func(ctx context.Context, client *ramet.Client, args []string) error {
			return a.storeImage(ctx, client, func() (api.Image, error) { return a.loadImage(ctx, client, args[0], storedName) })
		}),
	}
	cmd.Flags().Func("name", "give the image a `NAME` (default its own names, or else its id)", into(&storedName, parseName))
	return cmd
}

var looksLikePath = regexp.MustCompile(`^-$|^[./]|\.(tar|tar\.(gz|zst|xz|bz2)|tgz)$`)

// isLocalImage reports whether the value of --image is a path on this computer, or standard input.
func isLocalImage(source string) bool {
	_, err := os.Stat(filepath.Join(source, "oci-layout"))
	return err == nil || looksLikePath.MatchString(source)
}

// loadImage stores the local image at path. If storedName is empty, the image keeps its own names. What
// can be read without decompressing it is checked first, and is not uploaded if the daemon has it.
func (a *app) loadImage(ctx context.Context, client *ramet.Client, path, storedName string) (api.Image, error) {
	if path == "-" {
		return client.LoadImage(ctx, a.stdin, storedName)
	}
	file, err := os.Open(path)
	if err != nil {
		return api.Image{}, api.Errorf(api.CodeImageUnavailable, "cannot read the image: %v", err).
			WithHint("Give the path of an archive, or of a folder with an OCI layout.")
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return api.Image{}, err
	}
	var files oci.Files
	switch {
	case info.IsDir():
		files = oci.FolderFiles(os.DirFS(path))
	case !info.Mode().IsRegular() || oci.IsCompressed(file):
		return client.LoadImage(ctx, file, storedName)
	default:
		if files, err = oci.TarFiles(file, info.Size()); err != nil {
			return api.Image{}, err
		}
	}
	source, err := oci.Open(files, storedName)
	if err != nil {
		return api.Image{}, err
	}
	stored, err := client.ListImages(ctx)
	if err != nil {
		return api.Image{}, err
	}
	if image, found := findLoaded(stored, source, storedName); found {
		return image, nil
	}
	if !info.IsDir() {
		return client.LoadImage(ctx, file, storedName)
	}
	// The daemon takes a tar file, so a folder is packed on the way. Closing the reader ends the goroutine.
	reader, writer := io.Pipe()
	defer reader.Close()
	go func() { writer.CloseWithError(source.WriteTar(writer, os.DirFS(path))) }()
	return client.LoadImage(ctx, reader, storedName)
}

// findLoaded returns the stored image that a load would give, if that load would change nothing.
func findLoaded(stored []api.Image, source oci.Saved, storedName string) (image api.Image, found bool) {
	// An image that an earlier release stored lacks some settings, and a load records them.
	copies := slices.DeleteFunc(stored, func(image api.Image) bool {
		return image.ID != source.ID || len(image.Labels) != len(source.Config.Labels) ||
			!sameJSON(image.Service, oci.ServiceOf(source.Config))
	})
	if len(copies) == 0 {
		return image, false
	}
	names := source.Names
	if storedName != "" {
		names = []string{storedName}
	}
	image = copies[0]
	for _, name := range slices.Backward(names) {
		i := slices.IndexFunc(copies, func(image api.Image) bool { return image.Name == name })
		if i < 0 {
			return image, false
		}
		image = copies[i]
	}
	return image, true
}

// sameJSON compares two services as the API shows them, to which a nil list and an empty one are the same.
func sameJSON(a, b api.Service) bool {
	// Strings and numbers can always be encoded.
	first, _ := json.Marshal(a)
	second, _ := json.Marshal(b)
	return slices.Equal(first, second)
}
