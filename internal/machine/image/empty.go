package image

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"

	"github.com/ramet-vm/ramet/api"
)

// WithEmptyDisk calls use with the path of a sparse file that holds an empty file system, made with
// the same settings as the default image's. It removes the file afterwards.
func WithEmptyDisk(ctx context.Context, use func(path string) error) error {
	return withFileSystem(ctx, "2G", []string{"-E", "root_owner=0:0"}, use)
}

// WithEmptyVolume is WithEmptyDisk for the file system of a volume, which has a given size for good.
func WithEmptyVolume(ctx context.Context, bytes int64, use func(path string) error) error {
	// It never grows, and the store guards it from damage, so it needs no spare copies of its tables.
	options := []string{"-O", "^meta_bg,sparse_super2", "-E", "root_owner=0:0,num_backup_sb=0,lazy_journal_init=1"}
	return withFileSystem(ctx, fmt.Sprint(bytes>>10, "K"), options, func(path string) error {
		// Programs such as initdb refuse a folder that is not empty.
		if err := runE2fsTool(ctx, nil, "debugfs", "-w", "-R", "rmdir lost+found", path); err != nil {
			return err
		}
		return use(path)
	})
}

func withFileSystem(ctx context.Context, size string, options []string, use func(path string) error) (err error) {
	dir, err := os.MkdirTemp(thisHost().tempDir, "ramet-disk-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	if err := os.CopyFS(dir, recipe); err != nil {
		return err
	}
	path := filepath.Join(dir, rootFSName)
	env := []string{"MKE2FS_CONFIG=" + filepath.Join(dir, "recipe", "mke2fs.conf")}
	args := slices.Concat([]string{"-q", "-F", "-t", "ext4", "-T", "ramet", "-m", "0", "-J", "size=64"}, options, []string{path, size})
	if err := runE2fsTool(ctx, env, "mke2fs", args...); err != nil {
		return err
	}
	return use(path)
}

// runE2fsTool runs a program of e2fsprogs, with only the given environment.
func runE2fsTool(ctx context.Context, env []string, name string, args ...string) error {
	program := thisHost().find(name)
	if program == "" {
		return api.Errorf(api.CodeMissingTool, "making a file system needs %s", name).
			WithHint("On Debian or Ubuntu, run `sudo apt-get install e2fsprogs`.")
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env = append([]string{}, env...)
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, out)
	}
	return nil
}
