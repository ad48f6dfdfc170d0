package foldersync

import (
	"crypto/sha256"

	"github.com/cespare/xxhash/v2"

	"github.com/ramet-vm/ramet/internal/folder"
)

// side is one of the two folders of a sync. Records hold its values.
type side uint8

const (
	client side = iota
	machine
)

func (s side) other() side { return 1 - s }

// where is how messages name the side.
func (s side) where() string { return [...]string{"on this computer", "in the machine"}[s] }

// kind is what is at a path. Records hold its values.
type kind uint8

const (
	absent kind = iota
	file
	subfolder
	symlink
	// special is a device, a pipe or a socket, which a sync leaves alone.
	special
)

// digest is the start of a SHA-256.
type digest [16]byte

func digestOf(sum [sha256.Size]byte) digest { return digest(sum[:]) }

// content is all that a sync compares of an entry, but for its mode. The zero value is no entry.
type content struct {
	kind kind
	// digest is that of a file's bytes or of a link's target.
	digest digest
}

// version is one state of a path.
type version struct {
	content
	// mode has the nine permission bits of a file or a folder.
	mode uint32
}

// versionOf returns an entry's version, which for a file still lacks its digest.
func versionOf(e folder.Entry) version {
	mode := e.Mode & 0o777
	switch e.Type {
	case folder.File:
		return version{content{kind: file}, mode}
	case folder.Folder:
		return version{content{kind: subfolder}, mode}
	case folder.Symlink:
		return version{content: content{symlink, digestOf(sha256.Sum256([]byte(e.Target)))}}
	default:
		return version{content: content{kind: special}}
	}
}

// stamp is a hash of a file's folder.Entry.Stamp. Zero stands for none.
type stamp uint64

func stampOf(text string) stamp {
	if text == "" {
		return 0
	}
	return stamp(xxhash.Sum64String(text) | 1)
}
