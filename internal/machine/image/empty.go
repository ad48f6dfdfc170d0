package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/ramet-vm/ramet/api"
)

// WithEmptyDisk calls use with the path of a sparse file that holds an empty file system, made with
// the same settings as the default image's. It removes the file afterwards.
func WithEmptyDisk(ctx context.Context, use func(path string) error) (err error) {
	h := thisHost()
	mke2fs := h.find("mke2fs")
	if mke2fs == "" {
		return api.Errorf(api.CodeMissingTool, "storing an image needs mke2fs").
			WithHint("On Debian or Ubuntu, run `sudo apt-get install e2fsprogs`.")
	}
	dir, err := os.MkdirTemp(h.tempDir, "ramet-disk-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := os.CopyFS(dir, recipe); err != nil {
		return err
	}
	path := filepath.Join(dir, rootFSName)
	cmd := exec.CommandContext(ctx, mke2fs,
		"-q", "-F", "-t", "ext4", "-T", "ramet", "-m", "0", "-J", "size=64", "-E", "root_owner=0:0", path, "2G")
	cmd.Env = []string{"MKE2FS_CONFIG=" + filepath.Join(dir, "recipe", "mke2fs.conf")}
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("mke2fs: %w: %s", err, out)
	}
	return use(path)
}
