package oci

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/ramet-vm/ramet/api"
)

// Saved is an image in an archive or a folder, in Docker's format or as an OCI layout.
type Saved struct {
	Image
	// Names are the references under which the image was saved. A tag alone, such as v1, is none.
	Names []string
	// paths are those of all the files that Open needs to find and read the image again.
	paths []string
}

// Open returns the image for Ramet's platform among some files. If there are several, wanted must be the
// name of one. Its layers are read from files for as long as it is used.
func Open(files Files, wanted string) (Saved, error) {
	found, err := list(files)
	if err != nil {
		return Saved{}, unreadable(err)
	}
	chosen, err := found.choose(wanted)
	if err != nil {
		return Saved{}, err
	}
	img, err := chosen.open()
	if err != nil {
		return Saved{}, err
	}
	return Saved{
		Image: img,
		Names: slices.DeleteFunc(slices.Clone(chosen.names), func(name string) bool { return !isReference(name) }),
		paths: slices.Concat(found.read, chosen.layers),
	}, nil
}

// FolderFiles returns the files in a folder.
func FolderFiles(folder fs.FS) Files {
	return func(name string) (io.ReadCloser, error) { return folder.Open(path.Clean(name)) }
}

// WriteTar writes an archive of an image that was found in a folder, without the layers of any others.
func (s Saved) WriteTar(to io.Writer, folder fs.FS) error {
	w := tar.NewWriter(to)
	for _, name := range slices.Compact(slices.Sorted(slices.Values(s.paths))) {
		if err := addToTar(w, folder, path.Clean(name)); err != nil {
			return err
		}
	}
	return w.Close()
}

func addToTar(w *tar.Writer, folder fs.FS, name string) error {
	file, err := folder.Open(name)
	if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	}
	if err := w.WriteHeader(&tar.Header{Name: name, Mode: 0o644, Size: info.Size()}); err != nil {
		return err
	}
	_, err = io.Copy(w, file)
	return err
}

// choose returns the only image, or else the one with the wanted name.
func (l *listing) choose(wanted string) (*savedImage, error) {
	images := slices.DeleteFunc(slices.Clone(l.images), l.hasPlainerVariant)
	switch len(images) {
	case 0:
		return nil, unusable("the image", cmp.Or(l.passedOver, errors.New("the archive lists none")))
	case 1:
		return images[0], nil
	}
	// A layout often has only tags, and app:v1 then asks for v1.
	var wantedTag string
	if ref, err := name.ParseReference(wanted); err == nil {
		wantedTag = ref.Identifier()
	}
	for _, choice := range []string{wanted, wantedTag} {
		named := slices.DeleteFunc(slices.Clone(images), func(img *savedImage) bool { return !img.isNamed(choice) })
		if len(named) == 1 {
			return named[0], nil
		}
	}
	var names []string
	for _, img := range images {
		names = append(names, cmp.Or(strings.Join(img.names, " = "), "one without a name"))
	}
	return nil, api.Errorf(api.CodeImageUnavailable, "the archive holds %d images: %.1000s", len(images), strings.Join(names, ", ")).
		WithHint("Choose one by its name, with `ramet image load --name`.")
}

// hasPlainerVariant reports whether an image is a build for newer CPUs, such as amd64/v3, of an image
// that is also there for every CPU.
func (l *listing) hasPlainerVariant(img *savedImage) bool {
	return slices.ContainsFunc(l.images, func(other *savedImage) bool {
		return other.config.Variant < img.config.Variant && img.sharesName(other)
	})
}

func isReference(name string) bool { return strings.ContainsAny(name, ":/") && Canonical(name) != "" }

func unreadable(cause error) error {
	return api.Errorf(api.CodeImageUnavailable, "cannot read the image: %.1000v", cause).
		WithHint("Give an OCI layout or archive, or a file from `docker save` or `podman save`. What `docker export` writes is no image.")
}

func damaged(cause error) error {
	return api.Errorf(api.CodeImageUnavailable, "cannot read the image, which is damaged or cut short: %.1000v", cause).
		WithHint("Save or download it again.")
}

// savedImage is one image of a listing.
type savedImage struct {
	files     Files
	rawConfig []byte
	config    v1.ConfigFile
	layers    []string // The path of each layer.
	names     []string // References, and tags that stand alone.
	// nameKeys has each of names: a reference in its canonical form, and a tag as it is.
	nameKeys map[string]bool
}

// addName reports whether the image did not have the name yet, in any form.
func (img *savedImage) addName(name string) bool {
	key := name
	if isReference(name) {
		key = Canonical(name)
	}
	if name == "" || img.nameKeys[key] {
		return false
	}
	img.nameKeys[key] = true
	img.names = append(img.names, name)
	return true
}

func (img *savedImage) isNamed(name string) bool {
	return img.nameKeys[name] || img.nameKeys[Canonical(name)]
}

// sharesName reports whether two images have a name in common, or both have none.
func (img *savedImage) sharesName(other *savedImage) bool {
	for key := range img.nameKeys {
		if other.nameKeys[key] {
			return true
		}
	}
	return len(img.names) == 0 && len(other.names) == 0
}

// open fails unless every layer is there, so that no long unpacking fails for lack of the last.
func (img *savedImage) open() (Image, error) {
	var layers []opener
	for _, name := range img.layers {
		file, err := img.files(name)
		if err != nil {
			return Image{}, damaged(err)
		}
		_ = file.Close()
		layers = append(layers, func() (io.ReadCloser, error) { return openLayer(img.files, name) })
	}
	id, _, err := v1.SHA256(bytes.NewReader(img.rawConfig))
	if err != nil {
		return Image{}, err
	}
	return newImage(id, &img.config, layers)
}

// openLayer returns a layer's tar file, however that is compressed.
func openLayer(files Files, name string) (io.ReadCloser, error) {
	file, err := files(name)
	if err != nil {
		return nil, err
	}
	plain, err := Decompress(file)
	if err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return layerReader{plain, file}, nil
}

// layerReader closes a layer's file along with its decoder.
type layerReader struct {
	io.ReadCloser
	file io.Closer
}

func (r layerReader) Close() error { return errors.Join(r.ReadCloser.Close(), r.file.Close()) }
