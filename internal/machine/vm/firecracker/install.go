package firecracker

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/mod/semver"

	"github.com/ramet-vm/ramet/api"
)

const (
	// Releases is where the official releases are published.
	Releases = "https://github.com/firecracker-microvm/firecracker/releases/download"
	// release is the version that Install fetches.
	release     = "v1.16.1"
	maxDownload = 256 << 20
)

// Installed returns the paths of the Firecrackers on this host: first the program on PATH, if there
// is any, and then the releases that Install has put in cache, newest first.
func Installed(cache string) (programs []string) {
	// The folder does not exist until a release is installed.
	entries, _ := os.ReadDir(filepath.Join(cache, Name))
	slices.SortFunc(entries, func(a, b os.DirEntry) int { return semver.Compare(b.Name(), a.Name()) })
	if found, err := exec.LookPath(Name); err == nil {
		programs = append(programs, found)
	}
	for _, entry := range entries {
		if semver.IsValid(entry.Name()) {
			programs = append(programs, filepath.Join(cache, Name, entry.Name(), Name))
		}
	}
	return programs
}

// Install fetches a release and its jailer into cache, and returns the program's path. releases is
// the URL to fetch from: Releases, or a mirror of it. If Install fails, nothing is installed.
func Install(ctx context.Context, releases, cache string) (string, error) {
	url := fmt.Sprintf("%s/%s/%s-%[2]s-x86_64.tgz", strings.TrimRight(releases, "/"), release, Name)
	archive, err := download(ctx, url)
	var published []byte
	if err == nil {
		published, err = download(ctx, url+".sha256.txt")
	}
	if err != nil {
		return "", api.Errorf(api.CodeMissingTool, "cannot fetch Firecracker: %v", err).
			WithHint("Check the network, or set RAMET_FIRECRACKER_RELEASES to a mirror of %s.", Releases)
	}
	sum := fmt.Sprintf("%x", sha256.Sum256(archive))
	want, _, _ := strings.Cut(strings.TrimSpace(string(published)), " ")
	if !strings.EqualFold(want, sum) {
		return "", api.Errorf(api.CodeMissingTool, "%s has the checksum %s, and the published one is %.64q",
			path.Base(url), sum, want).
			WithHint("Nothing was installed. Try again, and distrust the source if it stays so.")
	}
	dir := filepath.Join(cache, Name, release)
	if err := unpack(archive, dir); err != nil {
		return "", api.Errorf(api.CodeMissingTool, "cannot install Firecracker in %s: %v", dir, err).
			WithHint("Nothing was installed. RAMET_CACHE names another folder, and RAMET_FIRECRACKER_RELEASES another source.")
	}
	return filepath.Join(dir, Name), nil
}

func download(ctx context.Context, url string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("%s: %s", req.URL.Redacted(), resp.Status)
	}
	// A download that is cut off at the limit fails its checksum.
	return io.ReadAll(io.LimitReader(resp.Body, maxDownload))
}

// unpack extracts Firecracker and its jailer into a temporary folder, and then renames that folder
// to dir.
func unpack(archive []byte, dir string) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return err
	}
	partial, err := os.MkdirTemp(filepath.Dir(dir), "partial-")
	if err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(partial) }()
	for _, program := range []string{Name, "jailer"} {
		if err := extract(archive, program+"-"+release+"-x86_64", filepath.Join(partial, program)); err != nil {
			return err
		}
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

// extract writes the archive's file with the given base name to the path to, as a program.
func extract(archive []byte, name, to string) error {
	unzipped, err := gzip.NewReader(bytes.NewReader(archive))
	if err != nil {
		return err
	}
	for files := tar.NewReader(unzipped); ; {
		header, err := files.Next()
		if err != nil {
			return fmt.Errorf("find %s in the archive: %w", name, err)
		}
		if path.Base(header.Name) != name {
			continue
		}
		f, err := os.Create(to)
		if err != nil {
			return err
		}
		_, err = io.Copy(f, files)
		return errors.Join(err, f.Chmod(0o755), f.Sync(), f.Close())
	}
}
