package oci

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/ramet-vm/ramet/api"
)

// tree is the files of an archive. A content that starts with linkMark is a symbolic link.
type tree map[string]string

const linkMark = "-> "

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func toJSON(value any) string { return string(must(json.Marshal(value))) }

func digestOf(data string) v1.Hash {
	return v1.Hash{Algorithm: "sha256", Hex: fmt.Sprintf("%x", sha256.Sum256([]byte(data)))}
}

func plain(data string) string { return data }

func compressor[W io.WriteCloser](open func(io.Writer) W) func(string) string {
	return func(data string) string {
		var out bytes.Buffer
		w := open(&out)
		must(io.WriteString(w, data))
		must(0, w.Close())
		return out.String()
	}
}

var (
	withGzip = compressor(gzip.NewWriter)
	withZstd = compressor(func(w io.Writer) *zstd.Encoder { return must(zstd.NewWriter(w)) })
	withXz   = compressor(func(w io.Writer) *xz.Writer { return must(xz.NewWriter(w)) })
)

func (files tree) blob(kind types.MediaType, data string) v1.Descriptor {
	d := v1.Descriptor{MediaType: kind, Digest: digestOf(data), Size: int64(len(data))}
	files[blobPath(d)] = data
	return d
}

// configFor returns the configuration of an image for a platform, such as linux/amd64.
func configFor(platform string, layers ...string) string {
	p := must(v1.ParsePlatform(platform))
	file := v1.ConfigFile{OS: p.OS, Architecture: p.Architecture, Variant: p.Variant}
	for _, layer := range layers {
		file.RootFS.DiffIDs = append(file.RootFS.DiffIDs, digestOf(layer))
	}
	return toJSON(file)
}

// image adds the blobs of an image with one layer, and returns its entry for an index.
func (files tree) image(platform, layer string, compress func(string) string) v1.Descriptor {
	d := files.blob(types.OCIManifestSchema1, toJSON(v1.Manifest{
		Config: files.blob(types.OCIConfigJSON, configFor(platform, layer)),
		Layers: []v1.Descriptor{files.blob(types.OCILayer, compress(layer))},
	}))
	d.Platform = must(v1.ParsePlatform(platform))
	return d
}

func (files tree) index(entries ...v1.Descriptor) v1.Descriptor {
	return files.blob(types.OCIImageIndex, toJSON(v1.IndexManifest{Manifests: entries}))
}

func named(d v1.Descriptor, name string) v1.Descriptor {
	d.Annotations = map[string]string{"org.opencontainers.image.ref.name": name}
	return d
}

// layoutOf returns an OCI layout whose index has the entries that fill returns.
func layoutOf(fill func(tree) []v1.Descriptor) tree {
	files := tree{}
	files[ociList] = toJSON(v1.IndexManifest{Manifests: fill(files)})
	return files
}

func (files tree) tar(prefix string) string {
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(files)) {
		if target, isLink := strings.CutPrefix(files[name], linkMark); isLink {
			must(0, w.WriteHeader(&tar.Header{Name: prefix + name, Typeflag: tar.TypeSymlink, Linkname: target}))
			continue
		}
		must(0, w.WriteHeader(&tar.Header{Name: prefix + name, Size: int64(len(files[name]))}))
		must(io.WriteString(w, files[name]))
	}
	must(0, w.Close())
	return out.String()
}

// load returns the names and then the layers of the image in an archive, with spaces between them.
func load(archive, wanted string) (string, error) {
	r, err := Decompress(strings.NewReader(archive))
	if err != nil {
		return "", err
	}
	defer r.Close()
	data, err := io.ReadAll(r)
	if err != nil {
		return "", err
	}
	files, err := TarFiles(bytes.NewReader(data), int64(len(data)))
	if err != nil {
		return "", err
	}
	saved, err := Open(files, wanted)
	if err != nil {
		return "", err
	}
	return readLayers(saved.Image, saved.Names)
}

// readLayers returns some words and then the content of each layer, with spaces between them.
func readLayers(img Image, words []string) (string, error) {
	for _, layer := range img.Layers {
		content := must(layer.Open())
		data, err := io.ReadAll(content)
		must(0, content.Close())
		if err != nil {
			return "", err
		}
		words = append(words, string(data))
	}
	return strings.Join(words, " "), nil
}

const amd64 = "linux/amd64"

var (
	oldDockerSave = tree{
		"c.json": configFor(amd64, "one", "one"), "a/layer.tar": "one", "b/layer.tar": linkMark + "../a/layer.tar",
		dockerList: toJSON(tarball.Manifest{
			{Config: "c.json", Layers: []string{"a/layer.tar", "b/layer.tar"}, RepoTags: []string{"app:v1", "app:latest"}},
		}),
	}
	twoImages = layoutOf(func(f tree) []v1.Descriptor {
		return []v1.Descriptor{named(f.image(amd64, "first", plain), "app:v1"), named(f.image(amd64, "second", plain), "v2")}
	})
)

func TestAnArchiveIsReadAsToolsWriteIt(t *testing.T) {
	buildx := layoutOf(func(f tree) []v1.Descriptor {
		all := f.index(f.image("linux/arm64", "arm", withGzip), f.image("linux/amd64/v3", "fast", withGzip),
			f.image(amd64, "one", withGzip), f.image("unknown/unknown", "attestation", plain))
		all.Annotations = map[string]string{"io.containerd.image.name": "docker.io/library/app:v1", "org.opencontainers.image.ref.name": "v1"}
		return []v1.Descriptor{all}
	})
	newDockerSave := maps.Clone(buildx)
	newDockerSave[dockerList] = toJSON(tarball.Manifest{{
		Config:   blobPath(v1.Descriptor{Digest: digestOf(configFor(amd64, "one"))}),
		Layers:   []string{blobPath(v1.Descriptor{Digest: digestOf(withGzip("one"))})},
		RepoTags: []string{"app:v1"},
	}})
	for name, c := range map[string]struct{ archive, wanted, want string }{
		"old docker save": {archive: oldDockerSave.tar(""), want: "app:v1 app:latest one one"},
		"with ./":         {archive: oldDockerSave.tar("./"), want: "app:v1 app:latest one one"},
		"gzip":            {archive: withGzip(oldDockerSave.tar("")), want: "app:v1 app:latest one one"},
		"zstd":            {archive: withZstd(oldDockerSave.tar("")), want: "app:v1 app:latest one one"},
		"xz":              {archive: withXz(oldDockerSave.tar("")), want: "app:v1 app:latest one one"},
		"buildx":          {archive: buildx.tar(""), want: "docker.io/library/app:v1 one"},
		"new docker save": {archive: newDockerSave.tar(""), want: "app:v1 one"},
		"chosen by name":  {archive: twoImages.tar(""), wanted: "docker.io/library/app:v1", want: "app:v1 first"},
		"chosen by tag":   {archive: twoImages.tar(""), wanted: "mine:v2", want: "second"},
		"two bare tags, and a zstd layer": {want: "one", archive: layoutOf(func(f tree) []v1.Descriptor {
			img := f.image(amd64, "one", withZstd)
			return []v1.Descriptor{named(img, "v1"), named(img, "latest")}
		}).tar("./")},
		"an index that lists what was not saved": {want: "one", archive: layoutOf(func(f tree) []v1.Descriptor {
			return []v1.Descriptor{f.index(tree{}.image("linux/amd64/v2", "absent", plain), f.image(amd64, "one", plain))}
		}).tar("")},
	} {
		if got, err := load(c.archive, c.wanted); err != nil || got != c.want {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestBzip2IsDecompressed(t *testing.T) {
	// Go cannot write bzip2. This is from `printf one | bzip2`.
	const one = "\x42\x5a\x68\x39\x31\x41\x59\x26\x53\x59\xbb\x70\x1b\x10\x00\x00\x01\x01\x00\x02" +
		"\x01\xa0\x00\x21\x98\x19\x81\x61\x77\x24\x53\x85\x09\x0b\xb7\x01\xb1\x00"
	if got := string(must(io.ReadAll(must(Decompress(strings.NewReader(one)))))); got != "one" {
		t.Errorf("got %q", got)
	}
}

func TestAnArchiveThatCannotBeUsedSaysWhy(t *testing.T) {
	whole := oldDockerSave.tar("")
	lacksLayer := maps.Clone(oldDockerSave)
	delete(lacksLayer, "a/layer.tar")
	onlyArm := layoutOf(func(f tree) []v1.Descriptor { return []v1.Descriptor{f.image("linux/arm64", "arm", plain)} })
	loop := v1.Descriptor{MediaType: types.OCIImageIndex, Digest: digestOf("")}
	listsItself := toJSON(v1.IndexManifest{Manifests: []v1.Descriptor{loop, loop}})
	manyNames := tarball.Descriptor{Config: "c.json"}
	for i := range 1001 {
		manyNames.RepoTags = append(manyNames.RepoTags, fmt.Sprint("app:", i))
	}
	for _, c := range []struct{ archive, want string }{
		{tree{"c.json": configFor(amd64), dockerList: toJSON(tarball.Manifest{manyNames})}.tar(""), "more than 1000 names"},
		{strings.Repeat("text", 200), "no tar file"},
		{"", "neither manifest.json nor index.json"},
		{tree{"bin/sh": "a container's files"}.tar(""), "neither manifest.json nor index.json"},
		{whole[:514], "cut short"},
		{withGzip(whole)[:100], "cut short"},
		{lacksLayer.tar(""), "a/layer.tar"},
		{tree{dockerList: "{"}.tar(""), "manifest.json: unexpected end"},
		{twoImages.tar(""), "2 images: app:v1, v2"},
		{onlyArm.tar(""), "it is for linux/arm64"},
		{tree{ociList: listsItself, blobPath(loop): listsItself}.tar(""), "too long"},
	} {
		if _, err := load(c.archive, ""); api.CodeOf(err) != api.CodeImageUnavailable || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

func TestAFolderIsPackedWithoutTheLayersOfOtherImages(t *testing.T) {
	folder := fstest.MapFS{}
	for name, data := range twoImages {
		folder[name] = &fstest.MapFile{Data: []byte(data)}
	}
	var packed strings.Builder
	must(0, must(Open(FolderFiles(folder), "v2")).WriteTar(&packed, folder))
	if got, err := load(packed.String(), "v2"); err != nil || got != "second" || strings.Contains(packed.String(), "first") {
		t.Errorf("got %q, %v, or the other image's layer", got, err)
	}
}
