package oci

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// This file finds the images in an archive. The library's readers do not serve: one wants a folder, and
// the other wants a single image, exact paths, and no zstd.

const (
	// These files list an archive's images, in Docker's way and in OCI's. An archive may have both.
	dockerList = "manifest.json"
	ociList    = "index.json"

	// maxListingBytes bounds the JSON that is read from one archive. Each file counts as at least
	// minFileBytes, which also ends an index that lists itself.
	maxListingBytes = 64 << 20
	minFileBytes    = 16 << 10
	// maxNames bounds the names in one archive, each of which may become a stored image.
	maxNames = 1000
)

// nameAnnotations are where tools put an image's name in an index, with the fullest first.
var nameAnnotations = []string{"io.containerd.image.name", "org.opencontainers.image.ref.name"}

// listing is what an archive holds for Ramet's platform.
type listing struct {
	files     Files
	bytesLeft int64
	// read has the paths of the files that the listing was made from.
	read []string

	images    []*savedImage
	nameCount int
	// passedOver says why some image is not among images, or is nil.
	passedOver error
}

// list reads an archive's lists of images. An image that is listed several times is found once.
func list(files Files) (*listing, error) {
	l := &listing{files: files, bytesLeft: maxListingBytes}
	var saved tarball.Manifest
	_, dockerErr := l.readJSON(dockerList, &saved)
	var index v1.IndexManifest
	_, ociErr := l.readJSON(ociList, &index)
	if dockerErr != nil && ociErr != nil {
		for _, err := range []error{dockerErr, ociErr} {
			if !errors.Is(err, fs.ErrNotExist) {
				return nil, err
			}
		}
		return nil, fmt.Errorf("it has neither %s nor %s", dockerList, ociList)
	}
	for _, entry := range saved {
		if err := l.addImage(entry.Config, entry.Layers, entry.RepoTags); err != nil {
			return nil, err
		}
	}
	return l, l.addIndex(index, nil)
}

func (l *listing) readJSON(name string, value any) (raw []byte, err error) {
	file, err := l.files(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	if raw, err = io.ReadAll(io.LimitReader(file, l.bytesLeft)); err != nil {
		return nil, err
	}
	l.bytesLeft -= max(int64(len(raw)), minFileBytes)
	if l.bytesLeft <= 0 {
		return nil, errors.New("its lists of images are too long")
	}
	l.read = append(l.read, name)
	if err := json.Unmarshal(raw, value); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return raw, nil
}

// addIndex adds the images of an index, and of the indexes inside it. They get the given names, unless
// there are none and the index has its own.
func (l *listing) addIndex(index v1.IndexManifest, names []string) error {
	for _, entry := range index.Manifests {
		// BuildKit's attestations are for the platform unknown/unknown.
		if p := entry.Platform; p != nil && !p.Satisfies(platform) {
			if p.OS != "unknown" {
				l.passOver(fmt.Errorf("it is for %s", p))
			}
			continue
		}
		err := l.addEntry(entry, namesOf(entry, names))
		if errors.Is(err, fs.ErrNotExist) {
			// Docker saves a whole index, with only those of its images that it had pulled.
			l.passOver(err)
		} else if err != nil {
			return err
		}
	}
	return nil
}

func namesOf(entry v1.Descriptor, inherited []string) []string {
	for _, key := range nameAnnotations {
		if name := entry.Annotations[key]; name != "" && len(inherited) == 0 {
			return []string{name}
		}
	}
	return inherited
}

func (l *listing) addEntry(entry v1.Descriptor, names []string) error {
	if entry.MediaType.IsIndex() {
		var inner v1.IndexManifest
		if _, err := l.readJSON(blobPath(entry), &inner); err != nil {
			return err
		}
		return l.addIndex(inner, names)
	}
	if !entry.MediaType.IsImage() {
		return nil
	}
	var manifest v1.Manifest
	if _, err := l.readJSON(blobPath(entry), &manifest); err != nil {
		return err
	}
	var layers []string
	for _, layer := range manifest.Layers {
		if !strings.Contains(string(layer.MediaType), "tar") {
			// This is a signature or another artifact.
			return nil
		}
		layers = append(layers, blobPath(layer))
	}
	if !manifest.Config.MediaType.IsConfig() {
		return nil
	}
	return l.addImage(blobPath(manifest.Config), layers, names)
}

func blobPath(d v1.Descriptor) string { return path.Join("blobs", d.Digest.Algorithm, d.Digest.Hex) }

// addImage adds the image whose configuration and layers are at the given paths.
func (l *listing) addImage(configPath string, layers, names []string) (err error) {
	img := &savedImage{files: l.files, layers: layers, nameKeys: map[string]bool{}}
	if img.rawConfig, err = l.readJSON(configPath, &img.config); err != nil {
		return err
	}
	if err := checkPlatform(&img.config); err != nil {
		l.passOver(err)
		return nil
	}
	i := slices.IndexFunc(l.images, func(other *savedImage) bool { return slices.Equal(other.rawConfig, img.rawConfig) })
	if i < 0 {
		l.images = append(l.images, img)
	} else {
		img = l.images[i]
	}
	for _, name := range names {
		if img.addName(name) {
			l.nameCount++
		}
		if l.nameCount > maxNames {
			return fmt.Errorf("it has more than %d names of images", maxNames)
		}
	}
	return nil
}

func (l *listing) passOver(why error) { l.passedOver = cmp.Or(l.passedOver, why) }
