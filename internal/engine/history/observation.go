package history

import (
	"path"
	"slices"
	"syscall"
)

// sighting is a path at one commit, with the evidence of what has happened to it. It must be closed.
type sighting struct {
	// trail has what is at the root, at each folder on the way, and at the path itself. What is missing is nil.
	trail  []*file
	mounts string // as in guestproto.Surveyed
	// unstamped is set if the file's content can change with no change of its stamp.
	unstamped bool
	warnings  []string
	close     func()
}

// sight returns a sighting of a clean, absolute path, whose close closes the view.
func (v *view) sight(name string) (sighting, error) {
	if err := v.completeWithin(name); err != nil {
		return sighting{}, err
	}
	s := sighting{mounts: v.Mounts, warnings: v.warningsWithin(name), close: v.close}
	for at := name; ; at = path.Dir(at) {
		f, err := v.find(at)
		if err != nil {
			return sighting{}, err
		}
		s.trail = append(s.trail, f)
		if at == "/" {
			break
		}
	}
	slices.Reverse(s.trail)
	// On the disk, the first write through a new mapping sets the times. On tmpfs none has to.
	if f := s.file(); f != nil && f.HasContent() {
		s.unstamped = f.inode == nil || slices.Contains(v.mapped, f.stamp.Number)
	}
	return s, nil
}

// file returns what is at the path, or nil.
func (s sighting) file() *file {
	if len(s.trail) == 0 {
		return nil
	}
	return s.trail[len(s.trail)-1]
}

func (f *file) isFolder() bool { return f != nil && f.Mode&syscall.S_IFMT == syscall.S_IFDIR }

// lastChange returns the ctime of the file or, if it is missing, of the nearest folder above it.
func (s sighting) lastChange() int64 {
	for _, f := range slices.Backward(s.trail) {
		if f != nil {
			return f.stamp.Changed
		}
	}
	return 0
}

// untouchedBetween reports whether two sightings of a path prove that it was the same at every
// commit between them. A ctime never goes back. It moves when a file is written or renamed,
// and a folder's moves when a name is added to it or removed.
func untouchedBetween(older, newer sighting) bool {
	if older.mounts != newer.mounts || older.unstamped || newer.unstamped {
		return false
	}
	for i := 1; i < len(newer.trail); i++ {
		folderUnchanged := sameStamp(older.trail[i-1], newer.trail[i-1])
		neverMoved := newer.trail[i] != nil && sameStamp(older.trail[i], newer.trail[i])
		if !folderUnchanged && !neverMoved {
			return false // for a while, this part of the path may have named something else
		}
	}
	return sameStamp(older.file(), newer.file())
}

// sameStamp is also true of two files that are missing.
func sameStamp(a, b *file) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.stamp == b.stamp
}
