package job

import (
	"crypto/sha256"
	"encoding/hex"
	"path/filepath"
	"runtime/debug"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/ramet-vm/ramet/internal/folder"
	"github.com/ramet-vm/ramet/internal/guest/guestproto"
)

// lend carries out OpLend.
func (j job) lend(path string) error {
	// Every page that the listings' garbage reaches is stored with the next commit.
	const smallHeap = 35
	debug.SetGCPercent(smallHeap)
	resolved, err := realPath(path)
	if err != nil {
		return err
	}
	if err := j.Send(&guestproto.Entry{Path: resolved}); err != nil {
		return err
	}
	lender := folder.Lender{Path: path, Writable: true, Owner: &folder.Owner{UID: int(j.uid), GID: int(j.gid)}}
	defer lender.Close()
	return j.ServeFolder(lender.Serve)
}

// lendRecord carries out OpLendRecord. Every spelling of a path leads to the same record.
func (j job) lendRecord(path, peer string) error {
	path, err := realPath(path)
	if err != nil {
		return err
	}
	// A clone of the root's mount has none of the mounts that are on top of it.
	disk, err := unix.OpenTree(unix.AT_FDCWD, "/", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC)
	if err != nil {
		return pathError("open the disk beneath", "/", err)
	}
	defer unix.Close(disk)
	name := sha256.Sum256([]byte(path + "\x00" + peer))
	lender := folder.Lender{
		Path:     filepath.Join("/proc/self/fd", strconv.Itoa(disk), guestproto.RecordFolder, hex.EncodeToString(name[:16])),
		Writable: true,
	}
	defer lender.Close()
	return j.ServeFolder(lender.Serve)
}

// realPath returns the same path for every spelling of it, even if it does not exist yet.
func realPath(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return withoutLinks(path), nil
}

// withoutLinks resolves the symlinks in as much of an absolute path as exists.
func withoutLinks(path string) string {
	if resolved, err := filepath.EvalSymlinks(path); err == nil {
		return resolved
	}
	if path == "/" {
		return path
	}
	return filepath.Join(withoutLinks(filepath.Dir(path)), filepath.Base(path))
}
