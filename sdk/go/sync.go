package ramet

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/ramet-vm/ramet/api"
)

// SyncOptions are the settings of a sync. The zero value makes one pass.
type SyncOptions struct {
	// Overwrite has paths inside the folder, at and under which the sender's version replaces the
	// receiver's changes. "." stands for the whole folder.
	Overwrite []string
	// Watch makes another pass whenever the sender's folder changes. The call then ends only with an
	// error, such as that of its context, and gives each pass's result to Progress.
	Watch bool
	// FolderID names the local folder in the machine's record of the sync. By default it is made from
	// the computer's name and id, and the folder's path. Set it where those change, as in a container.
	FolderID string
	// Progress is called between the daemon's requests, unless it is nil.
	Progress func(api.SyncProgress)
}

// SyncTo carries the changes of a local folder into a folder of a branch's machine, as one commit. It
// follows .gitignore files. A conflict is no error: the result names it, and the rest is carried.
func (c *Client) SyncTo(ctx context.Context, branch Ref, local, remote string, opts SyncOptions) (api.SyncResult, error) {
	return c.sync(ctx, branch, local, api.SyncRequest{Direction: api.SyncToMachine, Path: remote}, opts)
}

// SyncFrom is SyncTo in the other direction. It makes no commit.
func (c *Client) SyncFrom(ctx context.Context, branch Ref, remote, local string, opts SyncOptions) (api.SyncResult, error) {
	return c.sync(ctx, branch, local, api.SyncRequest{Direction: api.SyncFromMachine, Path: remote}, opts)
}

func (c *Client) sync(ctx context.Context, branch Ref, local string, req api.SyncRequest, opts SyncOptions) (api.SyncResult, error) {
	switch {
	case idOf(branch) == "":
		return api.SyncResult{}, errEmptyRef()
	case !utf8.ValidString(req.Path):
		return api.SyncResult{}, api.Errorf(api.CodeInvalidRequest, "the path %q is not UTF-8", req.Path).
			WithHint("Give the folder another name, or sync the folder above it.")
	}
	receives := req.Direction == api.SyncFromMachine
	local, err := checkLocalFolder(local, receives)
	if err != nil {
		return api.SyncResult{}, err
	}
	req.FolderID = opts.FolderID
	if req.FolderID == "" {
		req.FolderID = folderID(local)
	}
	if req.OuterIgnores, err = outerIgnores(local); err != nil {
		return api.SyncResult{}, api.Errorf(api.CodeFileFailed, "%v", err).WithHint("A sync must read it to know what to leave out.")
	}
	req.Overwrite = opts.Overwrite
	req.Watch = opts.Watch
	req.Metadata, _ = ctx.Value(metadataKey{}).(map[string]string)
	return lend[api.SyncResult](ctx, c, loan[api.SyncProgress]{
		path:     route("branches", branch, "sync"),
		request:  req,
		folder:   local,
		writable: receives,
		endless:  opts.Watch,
		progress: opts.Progress,
	})
}

// checkLocalFolder returns a folder's absolute path, without symlinks.
func checkLocalFolder(path string, mayBeMissing bool) (string, error) {
	info, err := os.Stat(path)
	isMissing := errors.Is(err, fs.ErrNotExist)
	switch {
	case isMissing && (!mayBeMissing || path == ""):
		return "", api.Errorf(api.CodeNotFound, "there is no folder %q on this computer", path).WithHint("Check the path.")
	case err != nil && !isMissing:
		return "", api.Errorf(api.CodeFileFailed, "%v", err).WithHint("Check the path.")
	case err == nil && !info.IsDir():
		return "", api.Errorf(api.CodeInvalidRequest, "%s is not a folder", path).
			WithHint("Give the folder that holds it. `ramet cp` copies a single file.")
	}
	return realPath(path)
}

// realPath makes a path absolute, and resolves the symlinks in as much of it as exists.
func realPath(path string) (string, error) {
	// The links come first, since a ".." may follow one.
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		path = resolved
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved, nil
	}
	above, err := realPath(filepath.Dir(path))
	return filepath.Join(above, filepath.Base(path)), err
}

// folderID is made in the same way by every SDK, so that they share a folder's record.
func folderID(realPath string) string {
	// A computer may lack either of these.
	name, _ := os.Hostname()
	machineID, _ := os.ReadFile("/etc/machine-id")
	sum := sha256.Sum256([]byte(name + "\x00" + strings.TrimSpace(string(machineID)) + "\x00" + realPath))
	return hex.EncodeToString(sum[:])
}
