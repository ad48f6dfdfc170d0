package history

import (
	"maps"

	"github.com/ramet-vm/ramet/internal/storage/ext4"
)

// The survey of a whole commit has limits on the names and the content of tmpfs. If they
// leave out something at the path that a caller asks about, a second survey of that path
// alone fills it in. Files elsewhere on tmpfs therefore never limit an answer.

// gapWithin returns the reason why files on tmpfs may be missing at a path or below it.
// It returns nil if the view has them all.
func (v *view) gapWithin(name string) error {
	if gap, surveyed := v.surveyed[name]; surveyed {
		return gap
	}
	for mountPoint, mount := range v.mounts {
		if mount.InMemory && (ext4.Under(mountPoint, name) || ext4.Under(name, mountPoint)) {
			return v.gap
		}
	}
	return nil
}

// lacksWithin reports whether a survey of one path would say more about it than the view has.
func (v *view) lacksWithin(name string) bool {
	if _, surveyed := v.surveyed[name]; surveyed || !v.hasMemory() {
		return false
	}
	// A second survey of the root would run into the same limits as the first.
	narrower := name != "/"
	if narrower && v.gapWithin(name) != nil {
		return true
	}
	for _, f := range v.tmpfs {
		if !ext4.Under(f.Path, name) || !f.isRegular() || f.contentKnown {
			continue
		}
		// The survey had no room for this file's content. A survey of the path always gives a digest,
		// and if it covers less than all of tmpfs, it may have room for the text of a patch too.
		if f.digest == 0 || (narrower && f.Size <= maxTextBytes) {
			return true
		}
	}
	return false
}

// completeWithin surveys a path by itself, if the view lacks something there.
func (v *view) completeWithin(name string) error {
	if !v.lacksWithin(name) {
		return nil
	}
	narrow, err := v.surveyWithin(name)
	if err != nil {
		return err
	}
	maps.Copy(v.tmpfs, narrow.tmpfs)
	v.surveyed[name] = narrow.gap
	return nil
}
