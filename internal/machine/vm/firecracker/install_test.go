package firecracker

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/ramet-vm/ramet/api"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// published lays out a release as the official ones are. Each program holds its own name.
func published(t *testing.T, programs ...string) fstest.MapFS {
	inside := fstest.MapFS{}
	for _, name := range programs {
		inside["release-v1.16.1-x86_64/"+name+"-v1.16.1-x86_64"] = &fstest.MapFile{Data: []byte(name)}
		inside["release-v1.16.1-x86_64/"+name+"-v1.16.1-x86_64.debug"] = &fstest.MapFile{Data: []byte("symbols")}
	}
	var archive bytes.Buffer
	zipped := gzip.NewWriter(&archive)
	files := tar.NewWriter(zipped)
	check(t, files.AddFS(inside))
	check(t, files.Close())
	check(t, zipped.Close())
	return fstest.MapFS{
		archivePath:                 {Data: archive.Bytes()},
		archivePath + ".sha256.txt": {Data: fmt.Appendf(nil, "%x  %s\n", sha256.Sum256(archive.Bytes()), filepath.Base(archivePath))},
	}
}

const archivePath = "v1.16.1/firecracker-v1.16.1-x86_64.tgz"

func install(t *testing.T, site fs.FS, cache string) (string, error) {
	server := httptest.NewServer(http.FileServerFS(site))
	defer server.Close()
	return Install(t.Context(), server.URL+"/", cache)
}

func TestInstall(t *testing.T) {
	t.Setenv("PATH", "")
	cache := t.TempDir()
	older, newer := filepath.Join(cache, Name, "v1.9.0", Name), filepath.Join(cache, Name, "v1.20.0", Name)
	check(t, os.MkdirAll(older, 0o700))
	check(t, os.MkdirAll(newer, 0o700))
	program, err := install(t, published(t, Name, "jailer"), cache)
	check(t, err)
	for _, name := range []string{Name, "jailer"} {
		path := filepath.Join(filepath.Dir(program), name)
		data, err := os.ReadFile(path)
		if info, _ := os.Stat(path); string(data) != name || info.Mode() != 0o755 {
			t.Errorf("%s holds %q, %v", name, data, err)
		}
	}
	if got := Installed(cache); !slices.Equal(got, []string{newer, program, older}) {
		t.Errorf("installed: %v", got)
	}
}

func TestABadReleaseInstallsNothing(t *testing.T) {
	altered, unsigned := published(t, Name, "jailer"), published(t, Name, "jailer")
	altered[archivePath] = published(t, Name, "jailer", "extra")[archivePath]
	delete(unsigned, archivePath+".sha256.txt")
	for cause, site := range map[string]fs.FS{"checksum": altered, "sha256.txt: 404": unsigned, "find jailer": published(t, Name)} {
		cache := t.TempDir()
		if _, err := install(t, site, cache); api.CodeOf(err) != api.CodeMissingTool || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: got %v", cause, err)
		}
		if left, _ := os.ReadDir(filepath.Join(cache, Name)); len(left) > 0 {
			t.Errorf("%s: left %v", cause, left)
		}
	}
}
