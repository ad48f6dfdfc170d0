// Package tree decides which files a COPY or an ADD takes, and where they go. It works on the host, on
// any Tree, and its result is a tar file that a guest only has to unpack.
//
// A View looks into a Tree. View.Select picks a step's files, Selection.Digest identifies them for the
// cache, and a Layer places them. disk.go has the Tree of a stage's disk.
package tree

import (
	"archive/tar"
	"context"
	"crypto/sha256"
	"io"
)

// Tree is a file system that does not change, or whose changes are noticed by their digests. Its
// methods take many paths at once, since a tree may be far away.
type Tree interface {
	// List returns the files in each folder, in any order. No path has a symlink in it.
	List(ctx context.Context, folders []string) ([][]File, error)
	// Digests returns the SHA-256 of each regular file.
	Digests(ctx context.Context, files []File) ([]Digest, error)
	// Read calls use with the content of each regular file, in order.
	Read(ctx context.Context, files []File, use func(content io.Reader) error) error
}

// Digest is a SHA-256.
type Digest = [sha256.Size]byte

// File is a name in a Tree. Its Name is its clean, absolute path there.
type File struct {
	tar.Header
	// LinkGroup is the same for all hard links to one file. It is zero if the file has one name.
	LinkGroup uint64
}

// IsFolder reports whether the file is a folder, and not a symlink to one.
func (f File) IsFolder() bool { return f.Typeflag == tar.TypeDir }

func (f File) isRegular() bool { return f.Typeflag == tar.TypeReg }
func (f File) isSymlink() bool { return f.Typeflag == tar.TypeSymlink }

const defaultFolderMode = 0o755

func folderAt(path string) File {
	return File{Header: tar.Header{Name: path, Typeflag: tar.TypeDir, Mode: defaultFolderMode}}
}
