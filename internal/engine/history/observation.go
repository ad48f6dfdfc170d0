package history

import (
	"path"
	"slices"
)

// observation is the state of one path at one commit, with the evidence that shows whether the
// path was touched between two commits. It must be closed.
type observation struct {
	// chain holds the root, each folder on the way, and the file at the path itself.
	// An element is nil if nothing is there.
	chain []*file
	// mounts is the field Mounts of guestproto.Surveyed, which differs if anything was mounted.
	mounts string
	// changesUnseen says that the file's content can change without any change to its stamp.
	changesUnseen bool
	warnings      []string
	close         func()
}

// observe returns an observation of a clean, absolute path. Closing it closes the view.
func (v *view) observe(name string) (observation, error) {
	if err := v.completeWithin(name); err != nil {
		return observation{}, err
	}
	obs := observation{mounts: v.Mounts, warnings: v.warningsWithin(name), close: v.close}
	for at := name; ; at = path.Dir(at) {
		f, err := v.find(at)
		if err != nil {
			return observation{}, err
		}
		obs.chain = append(obs.chain, f)
		if at == "/" {
			break
		}
	}
	slices.Reverse(obs.chain)
	// A write through a mapping need not change a file's times. On the disk the first such write
	// does, so only a file that is mapped already is in doubt. On tmpfs, every file is.
	if f := obs.file(); f.isRegular() {
		obs.changesUnseen = f.inode == nil || slices.Contains(v.mappedInodes, f.stamp.Number)
	}
	booted, err := v.afterFirstBoot(name, obs.file())
	if err != nil {
		return observation{}, err
	}
	own, err := withoutAgentWrites(booted)
	obs.chain[len(obs.chain)-1] = own
	return obs, err
}

// file returns what is at the path, or nil if nothing is.
func (obs observation) file() *file {
	if len(obs.chain) == 0 {
		return nil
	}
	return obs.chain[len(obs.chain)-1]
}

// lastChange returns the ctime of the file or, if it is missing, of the nearest folder above it.
func (obs observation) lastChange() int64 {
	for _, f := range slices.Backward(obs.chain) {
		if f != nil {
			return f.stamp.Changed
		}
	}
	return 0
}

// untouchedBetween reports whether two observations of a path prove that it was the same at every
// commit between them. A ctime never goes back. It moves when a file is written or renamed,
// and a folder's moves when a name is added to it or removed.
func untouchedBetween(older, newer observation) bool {
	if older.mounts != newer.mounts || older.changesUnseen || newer.changesUnseen {
		return false
	}
	for i := 1; i < len(newer.chain); i++ {
		folderUnchanged := sameStamp(older.chain[i-1], newer.chain[i-1])
		neverMoved := newer.chain[i] != nil && sameStamp(older.chain[i], newer.chain[i])
		if !folderUnchanged && !neverMoved {
			// This element of the path may have named something else for a while.
			return false
		}
	}
	return sameStamp(older.file(), newer.file())
}

// sameStamp reports whether two files have the same stamp, or are both missing.
func sameStamp(a, b *file) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.stamp == b.stamp
}
